"""`purge` and `explain` find the page that a public URL means."""

from urllib.parse import quote

import pytest
from werkzeug.middleware.proxy_fix import ProxyFix

from ..support.site import SHOP
from ..support.spellings import SERVICE, SHAPES, crawl, is_cached

INTERNAL = "http://app:8000"
TWINS = [hat + end for hat in ("/hat", "/hat/") for end in ("", "?_escaped_fragment_=")]


@pytest.fixture
def site(make_site):
    return make_site()


def forwarded(host, base=INTERNAL):
    return {"base": base, "headers": {"X-Forwarded-Host": host}}


@pytest.mark.parametrize(
    "twins",
    [
        [*TWINS, "/hat?_escaped_fragment_"],
        ["/", "/?_escaped_fragment_="],
        ["/hat?x=1", "/hat/?x=1", "/hat/?x=1&_escaped_fragment_="],
        ["/hat?_escaped_fragment_=/red", "/hat/?_escaped_fragment_=%2Fred"],
    ],
    ids=str,
)
def test_a_purge_of_one_twin_drops_them_all(site, twins):
    for purged in twins:
        assert all(is_cached(site, twin) for twin in twins)

        site.cache.purge(SHOP + purged)

        assert not any(site.crawl(twin).from_storage for twin in twins), purged


def test_a_verdict_speaks_of_its_own_url_alone(site):
    assert is_cached(site, "/hat") and is_cached(site, "/hat/")

    site.targets.record(f"{SHOP}/hat", "indexable")

    assert [site.crawl(path).from_storage for path in ("/hat", "/hat/")] == [False, True]


def test_a_prerender_services_twins_are_purged_too(make_site):
    site, send = make_site(page_url="path"), SHAPES["escaped"][1]
    targets = [send(SHOP + twin) for twin in TWINS]
    assert all(is_cached(site, target, base=SERVICE) for target in targets)

    site.cache.purge(f"{SHOP}/hat")

    assert not any(crawl(site, target, base=SERVICE).from_storage for target in targets)


@pytest.mark.parametrize(
    "value", ["shop.example", "Shop.Example.", "shop.example:8080", " shop.example , lb.internal"]
)
def test_purge_and_explain_take_the_host_that_a_proxy_moved(site, value):
    assert is_cached(site, "/hat", **forwarded(value))
    assert site.cache.explain(f"{SHOP}/hat")["answered_by"] == "storage"

    assert site.cache.purge(f"{SHOP}/hat")

    assert site.cache.explain(f"{SHOP}/hat")["answered_by"] == "origin"
    assert not site.crawl("/hat", **forwarded(value)).from_storage


def test_a_public_port_is_found_with_or_without_proxy_fix(site):
    proxied = forwarded("shop.example:8443")
    assert is_cached(site, "/hat", **proxied)
    site.cache, cache = ProxyFix(site.cache, x_host=1), site.cache
    fixed = [site.request("/cap", **proxied).from_storage for _ in "12"]
    site.cache = cache

    assert fixed == [False, True]
    assert cache.purge(f"{SHOP}:8443/hat") and cache.purge(f"{SHOP}:8443/cap")


@pytest.mark.parametrize("value", ["", "shop.example/x", "a b", ", shop.example", "é", "x" * 9000])
def test_a_malformed_forwarded_host_leaves_the_entry_under_the_host(site, value):
    assert is_cached(site, "/hat", **forwarded(value))

    assert site.cache.purge(f"{INTERNAL}/hat")


@pytest.mark.parametrize("vary", [{}, {"Vary": "X-Country"}], ids=str)
def test_a_forged_forwarded_host_shares_no_entry(site, vary):
    requests = [
        forwarded("shop.example", "http://other.example"),
        forwarded("shop.example"),
        forwarded("shop.example", "http://shop.example"),
        forwarded("other.example"),
        {"base": "http://shop.example"},
    ]
    for number, request in enumerate(requests):
        site.origin.answers(404, b"%d" % number, vary)
        assert not site.crawl("/hat", **request).from_storage

    assert [site.crawl("/hat", **request).body for request in requests] == b"0 1 2 3 4".split()


def test_a_forwarded_host_does_not_narrow_the_guard(site):
    site.lists("/hat", "https://other.example/cap")

    assert not is_cached(site, "/hat", **forwarded("other.example", SHOP))


def test_a_forwarded_host_makes_no_target(make_site):
    site = make_site(routes=[{"prefix": "/", "negative_cache": True, "discover_targets": True}])
    site.origin.answers(200)

    site.crawl("/hat", **forwarded("other.example", SHOP))
    site.crawl("/cap", **forwarded("shop.example", SHOP))

    assert [target.url for target in site.targets.all()] == [f"{SHOP}/cap"]


def test_explain_takes_no_other_schemes_entry_unless_a_proxy_made_it(site):
    site.crawl("/hat", base="http://shop.example")
    site.crawl("/cap", base="http://shop.example", headers={"X-Forwarded-Proto": "https"})

    hat, cap = (site.cache.explain(SHOP + path) for path in ("/hat", "/cap"))

    assert (hat["outcome"], cap["outcome"]) == ("miss", "fresh")
    assert "There is an entry for http://shop.example/hat" in hat["reason"]


@pytest.mark.parametrize("path", ["/hat", "/h%C3%A9t"])
def test_a_404_for_a_bare_question_mark_does_not_answer_for_the_page(site, path):
    assert is_cached(site, path + "?")
    site.origin.answers(200)

    assert site.crawl(path).status == 200


@pytest.mark.parametrize("shape", ["nginx-rewrite", "escaped", "in-the-query"])
@pytest.mark.parametrize(
    ("respelt", "plain"),
    [("/h%61t", "/hat"), ("/hat?q=%c3%a9", "/hat?q=%C3%A9"), ("/hat?q=|", "/hat?q=%7C")],
)
def test_a_404_for_a_respelt_inner_url_does_not_answer_for_the_page(
    make_site, shape, respelt, plain
):
    page_url, send = SHAPES[shape]
    site = make_site(page_url=page_url)
    assert is_cached(site, send(SHOP + respelt), base=SERVICE)
    site.origin.answers(200)

    assert crawl(site, send(SHOP + plain), base=SERVICE).status == 200


@pytest.mark.parametrize(("end", "altered"), [("?", True), ("é", False), (" s", False)])
def test_an_inner_url_is_altered_only_if_a_browser_would_pass_that_on(make_site, end, altered):
    site = make_site(page_url="query:url")
    request = site.environ("/render?url=" + quote(f"{SHOP}/hat{end}", safe=""), base=SERVICE)

    assert site.cache.runtime.pages.of_request(request).altered is altered
