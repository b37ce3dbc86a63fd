"""The guard is wide: no spelling of a listed URL is stored or answered."""

import json
import unicodedata
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from negative_cache_wsgi import SitemapError

from ..support.site import SHOP, urlset
from ..support.spellings import RAW_KEYS, SERVICE, SHAPES, crawl, is_cached, spellings, texts

IGNORING = [{"prefix": "/", "negative_cache": True, "ignore_params": ["utm_*"]}]


@pytest.fixture
def site(make_site):
    return make_site(routes=IGNORING)


def assert_guarded(site, listed, target, **options):
    """The request is cached until its page is listed. Then it is neither answered nor stored."""
    site.clock.advance(hours=2)  # Listed pages that 404 in quick succession open the breaker.
    site.lists(f"{SHOP}/", "https://other.example/")
    assert is_cached(site, target, **options)
    site.lists(f"{SHOP}/", "https://other.example/", listed)
    skipped = site.outcomes.get("skipped-listed", 0)

    assert not crawl(site, target, **options).from_storage
    assert not crawl(site, target, **options).from_storage
    assert site.outcomes["skipped-listed"] == skipped + 2


@st.composite
def two_spellings(draw, escaped=False):
    """One page's path and query twice, differing in every way that the guard ignores."""
    segments = ["p" + text for text in draw(st.lists(texts, min_size=1, max_size=2))]
    params = draw(st.dictionaries(st.sampled_from("xyz"), texts, max_size=3))

    def spell(text, literal):
        if "%" not in text:  # Decomposed, "%1é" would begin with the escape %1e.
            text = unicodedata.normalize(draw(st.sampled_from(["NFC", "NFD"])), text)
        spelt = draw(spellings(text, literal))
        return quote(spelt, safe="%/+;=&:@") if escaped else spelt

    def resource():
        path = "".join("/" + spell(segment, "+;=&:@") for segment in segments)
        query = [f"{name}={spell(value, '/:@')}" for name, value in params.items()]
        query += draw(st.sampled_from([[], ["utm_source=a"], ["utm_id=b", "utm_x"]]))
        query = "&".join(draw(st.permutations(query)))
        return path + draw(st.sampled_from(["", "/"])) + ("?" + query if query else "")

    return resource(), resource()


@settings(max_examples=100)
@given(
    resources=two_spellings(),
    raw_key=st.sampled_from(RAW_KEYS),
    base=st.sampled_from([SHOP, "http://shop.example", "http://10.0.0.7:8000"]),
)
@example(resources=("/why%3F/?x=1&y=2", "/why%3F?y=2&x=1"), raw_key="RAW_URI", base=SHOP)
@example(resources=("/why%3F/", "/why%3F"), raw_key="RAW_URI", base=SHOP)
def test_every_spelling_of_a_listed_url_is_guarded(site, resources, raw_key, base):
    assert_guarded(site, *resources, raw_key=raw_key, base=base)


@pytest.mark.parametrize(
    ("listed", "target"),
    [
        ("/café", "/caf%c3%a9"),
        ("/caf%C3%A9", "/café"),
        ("/café", "/cafe%CC%81"),
        ("/café", "/caf%E9"),
        ("/caf%E9", "/caf%C3%A9"),
        ("/red hat", "/red%20hat"),
        ("/a%2Fb", "/a/b"),
        ("/a/b", "/a%2fb"),
        ("/100%", "/100%25"),
        ("/hat/", "/hat"),
        ("/hat", "/hat/"),
        ("/hat/?x=1", "/hat?x=1"),
        ("/hat#top", "/hat"),
        ("/hat?", "/hat"),
        ("/hat?x=1&y=2", "/hat?y=2&x=1"),
        ("/hat?q=a+b", "/hat?q=a%20b"),
        ("/hat?utm_source=map", "/hat"),
        ("/hat", "/hat?utm_source=mail"),
        ("/hat?utm_a=1&x=1", "/hat?x=1&utm_b=2"),
        ("/x/../hat", "/hat"),
        ("/shop#!/p/1", "/shop?_escaped_fragment_=/p/1"),
        ("/shop#!/p/1", "/shop?_escaped_fragment_=%2Fp%2F1"),
        ("/shop#!/p/1", "/shop"),
        ("/shop?x=1#!a=b+é&c=%20", "/shop?x=1&_escaped_fragment_=a=b%2B%C3%A9%26c=%2520"),
        ("/shop#!/p/1", f"/{SHOP}/shop%23!/p/1"),
        ("/shop?_escaped_fragment_=/p/1", "/render/" + quote(f"{SHOP}/shop#!/p/1", safe="")),
        ("/hat?x=1", f"/render/{SHOP}/hat?x=1&mobile"),
    ],
)
def test_spellings_of_a_path_and_query(site, listed, target):
    assert_guarded(site, listed, target)


@pytest.mark.parametrize(
    ("origin", "host"),
    [
        ("http://shop.example", "shop.example"),
        ("HTTPS://SHOP.EXAMPLE:443", "Shop.Example."),
        ("https://shop.example:8443", "shop.example"),
        (SHOP, "shop.example:8000"),
        ("https://bücher.example", "xn--bcher-kva.example"),
        ("https://straße.example", "xn--strae-oqa.example"),
        ("https://i❤.example", "xn--i-7iq.example"),
        ("https://my_shop.bücher.example", "my_shop.xn--bcher-kva.example"),
        ("https://xn--bcher-kva.example", "XN--BCHER-KVA.example"),
        # No sitemap names these hosts.
        (SHOP, "www.shop.example"),
        (SHOP, "web_1:8000"),
        (SHOP, "[::1]:8000"),
    ],
)
def test_spellings_of_a_host(site, origin, host):
    assert_guarded(site, f"{origin}/hat", "/hat", HTTP_HOST=host)


@pytest.mark.parametrize(
    "listed",
    [
        *("http://localhost:3000/hat", "http://10.0.0.7/hat", "http://[::1]/hat", "http://web/hat"),
        *("https://shop.internal/hat", "https://undefined/hat", "https://www.shop.example/hat"),
        *("https://https://shop.example/hat", "http://https//shop.example/hat"),
        *("https:/shop.example/hat", "https//shop.example/hat"),
        *("https:///hat", "https://{{ host }}/hat", "http://:80/hat", "https://shop.example:x/hat"),
    ],
)
def test_a_url_on_a_local_malformed_or_www_host_guards_its_path(make_site, database, listed):
    assert_guarded(make_site(**database), listed, "/hat")


@pytest.mark.parametrize("host", ["www.shop.example", "localhost"])
def test_a_request_on_such_a_host_is_guarded_though_a_sitemap_names_it(site, host):
    site.lists("/hat", f"http://{host}/cap")

    assert not is_cached(site, "/hat", HTTP_HOST=host)
    assert is_cached(site, "/boot", HTTP_HOST=host)


def test_a_remote_files_url_without_a_scheme_guards_its_path(make_site, web):
    web["/sitemap.xml"] = urlset([f"{SHOP}/", "shop.example/hat"])

    assert not is_cached(make_site(sitemaps=[f"{web.url}/sitemap.xml"]), "/hat")


def test_a_url_whose_host_cannot_be_read_is_not_rendered(site):
    site.lists("/cap", "https://{{ host }}/hat")

    assert site.targets.due() == [f"{SHOP}/cap"]


def test_every_shared_case_guards_its_urls(make_site, shared_data):
    cases = shared_data.parent / "cases" / "sitemaps"
    for name, guarded in json.loads((cases / "expected.json").read_text()).items():
        site = make_site(sitemaps=[cases / name], namespace=name)
        assert {site.cache.explain(url)["outcome"] for url in guarded} == {"guarded-listed"}, name


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("/en/hat", {"HTTP_HOST": "other.example", "HTTP_X_FORWARDED_HOST": "shop.example"}),
        ("/hat", {"HTTP_X_FORWARDED_PREFIX": "/en/"}),
        ("/index", {"HTTP_X_ORIGINAL_URL": "/en/hat?utm_source=a"}),
        ("/index", {"HTTP_X_ORIGINAL_URL": f"{SHOP}/en/hat"}),
        ("/index", {"HTTP_X_REWRITE_URL": "/en/h%61t/"}),
        ("/index", {"RAW_URI": "/en/hat"}),
        ("/en/hat", {"SCRIPT_NAME": "/en", "PATH_INFO": "/hat"}),
        ("/en/hat", {"RAW_URI": f"{SHOP}/en/hat"}),
    ],
    ids=str,
)
def test_a_url_that_a_proxy_rewrote_is_guarded(site, target, options):
    assert_guarded(site, "/en/hat", target, **options)


@pytest.mark.parametrize(("listed", "target"), [("/p", "/p/?sid=1"), ("/p?sid=1", "/p/")])
def test_ignored_parameters_hold_across_a_routes_trailing_slash(make_site, listed, target):
    site = make_site(routes=[{"prefix": "/p/", "negative_cache": True, "ignore_params": ["sid"]}])

    assert_guarded(site, listed, target)


@pytest.mark.parametrize("knows_page_url", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_prerender_service_is_guarded_with_or_without_page_url(make_site, shape, knows_page_url):
    page_url, send = SHAPES[shape]
    site = make_site(routes=IGNORING, page_url=page_url if knows_page_url else None)

    @settings(max_examples=12)
    @given(resources=two_spellings(escaped=True), raw_key=st.sampled_from(RAW_KEYS))
    @example(resources=("/café?x=1&y=2", "/caf%C3%A9/?y=2&utm_source=a&x=1"), raw_key="RAW_URI")
    @example(resources=("/c%23?q=a%26b", "/c%23?q=a%26b"), raw_key=None)
    @example(resources=("/why%3F", "/why%3F?utm_source=a&utm_id=b"), raw_key="RAW_URI")
    @example(resources=("/hat%20", "/hat%20"), raw_key="RAW_URI")
    @example(resources=("/hat?q=a%C2%A0", "/hat?q=a%C2%A0"), raw_key="RAW_URI")
    def check(resources, raw_key):
        assert_guarded(site, resources[0], send(SHOP + resources[1]), raw_key=raw_key, base=SERVICE)

    check()


@pytest.mark.parametrize(
    "target",
    [
        f"/render?url={SHOP}/hat?x=1&y=2",
        "/render?wait=1&url=https%3A%2F%2Fshop.example%2Fhat%3Fx%3D1%26y%3D2&mobile=1",
        "/render/https%253A%252F%252Fshop.example%252Fhat%253Fx=1&y=2",
        "/HTTPS://SHOP.EXAMPLE/hat?x=1&y=2",
        "/http://internal:8000/hat?x=1&y=2",
    ],
)
def test_other_ways_of_carrying_a_url_are_guarded(site, target):
    assert_guarded(site, "/hat?x=1&y=2", target, base=SERVICE)


@pytest.mark.parametrize(
    ("listed", "target"),
    [
        ("/hat", "/render/https%3A%2F%2Fshop.example%2Fhat?mobile"),
        ("/hat?x=1", "/render/https%3A%2F%2Fshop.example%2Fhat%3Fx%3D1?unheard-of=1"),
        ("/hat?x=1", "/render/https%3A%2F%2Fshop.example%2Fhat?x=1"),
        ("/hat", "/render/http://shop.example:80/hat?wc-inject-shadydom=true&mobile"),
        ("/hat?x=1", f"/render/{SHOP}/hat%3Fx=1?unheard-of=1"),
        ("/hat?mobile=1", f"/{SHOP}/hat?mobile=1"),
        ("/shop#!/p/1", f"/{SHOP}/shop%23!/p/1"),
    ],
)
def test_a_services_own_parameters_do_not_open_the_guard(make_site, listed, target):
    assert_guarded(make_site(page_url="path"), listed, target, base=SERVICE)


def test_a_request_with_too_many_urls_to_check_is_not_stored(site):
    site.lists("/hat")
    decoys = "".join(f"u={SHOP}/{number}&" for number in range(100))

    assert not is_cached(site, f"/render?{decoys}url={SHOP}/hat")


def test_unlisted_neighbours_are_still_cached(site):
    site.lists("/hat", "/cap?x=1", "https://other.example/boot")
    neighbours = ["/", "/hats", "/ha", "/Hat", "/hat/1", "/x/hat", "/hat?x=1", "/hat.html"]
    neighbours += ["/cap", "/cap?x=2", "/cap?x=1&y=2", "/boot", f"/{SHOP}/hats", f"/{SHOP}/boot"]

    assert [target for target in neighbours if not is_cached(site, target)] == []
    assert is_cached(site, "/hat", base="https://other.example")


def test_listing_drops_the_entry_so_unlisting_does_not_bring_it_back(make_site, store):
    site = make_site(**store)
    site.crawl("/hat")
    site.lists("/hat")
    site.crawl("/hat")
    site.lists("/cap")

    assert not site.crawl("/hat").from_storage
    assert site.outcomes == {"stored": 2, "guarded-listed": 1, "skipped-listed": 1}


def test_nothing_is_stored_until_the_sitemaps_are_loaded(make_site):
    site = make_site(sync=False)
    site.sitemap.write_text("<urlset><url>")
    with pytest.raises(SitemapError):
        site.cache.sync_sitemaps()

    assert not is_cached(site, "/hat")
    assert site.outcomes == {"guard-error": 2}
    site.lists("/cap")
    assert is_cached(site, "/hat")


def test_an_unread_sitemap_shuts_the_guard_for_a_path_listed_on_another_host(make_site, store):
    site = make_site(**store)
    site.lists("/", "https://other.example/hat")
    assert is_cached(site, "/hat")

    changed = make_site(
        sitemaps=[site.sitemap, site.sitemap.with_name("new.xml")], sync=False, **store
    )

    assert not changed.crawl("/hat").from_storage


@pytest.mark.parametrize("before", ["/other-dead-hat", "/never-seen"])
def test_the_guard_is_read_whatever_the_request_before_found(make_site, store, before):
    site = make_site(**store)
    assert is_cached(site, "/hat") and is_cached(site, "/other-dead-hat")
    site.lists("/hat")
    site.crawl(before)

    assert not site.crawl("/hat").from_storage
    assert site.outcomes["guarded-listed"] == 1
