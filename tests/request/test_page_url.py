"""A prerender service: routes, purge, re-checks and reopening follow the page, not the request."""

from urllib.parse import quote

import pytest
from werkzeug.wrappers import Request

from ..support.site import SHOP
from ..support.spellings import RAW_KEYS, SERVICE, SHAPES, crawl, is_cached

ROUTES = [{"prefix": "/p/", "negative_cache": True, "ignore_params": ["utm_*"]}]
HAT = f"{SHOP}/p/hat"


def from_the_query(environ):
    return Request(environ, populate_request=False).args.get("url")


FORMS = {**SHAPES, "callable": (from_the_query, SHAPES["in-the-query"][1])}


class Service:
    def __init__(self, site, send):
        self.site, self.send = site, send

    def crawl(self, url, **options):
        return crawl(self.site, self.send(url), base=SERVICE, **options)

    def caches(self, url, **options):
        return is_cached(self.site, self.send(url), base=SERVICE, **options)


@pytest.fixture(params=FORMS)
def service(request, make_site):
    page_url, send = FORMS[request.param]
    return Service(make_site(routes=ROUTES, page_url=page_url, reopen={"dry_run": False}), send)


def test_routes_match_the_pages_path(service):
    assert service.caches(HAT)
    assert not service.caches(f"{SHOP}/blog/p/hat")
    assert not service.caches(f"{SHOP}/blog?from=/p/hat")
    assert not is_cached(service.site, "/p/hat", base=SERVICE)


@pytest.mark.parametrize("raw_key", RAW_KEYS)
def test_each_page_has_its_own_entry(service, raw_key):
    ends = ["", "/", "s", "?x=1", "?x=2", "?x=1&y=2", "?x=1%26y=2", "%C3%A9", "%25", "%23", "%20"]
    pages = [HAT + end for end in ends] + ["https://other.example/p/hat"]
    for url in pages:
        service.site.origin.answers(404, url.encode())
        service.crawl(url, raw_key=raw_key)

    replies = [service.crawl(url, raw_key=raw_key) for url in pages]

    assert [reply.body.decode() for reply in replies if reply.from_storage] == pages


def test_the_pages_ignored_parameters_share_its_entry(service):
    service.crawl(f"{HAT}?x=1&utm_source=mail")

    assert service.crawl(f"{HAT}?utm_source=feed&x=1").from_storage


@pytest.mark.parametrize("raw_key", RAW_KEYS)
def test_purge_takes_the_pages_url(service, raw_key):
    ends = ["", "/", "?x=1&y=a%26b", "%C3%A9", "%2Fb", "%20b", "%25", "%23", "%2Bb", "?q=a+b"]
    for url in (HAT + end for end in ends):
        assert service.caches(url, raw_key=raw_key), url

        service.site.cache.purge(url)

        assert not service.crawl(url, raw_key=raw_key).from_storage, url


@pytest.mark.parametrize("end", ["%3F", "%3Fb", "%2520b"])
def test_purge_finds_a_page_whose_own_escapes_look_like_a_senders(service, end):
    assert service.caches(HAT + end)

    service.site.cache.purge(HAT + end)

    assert not service.crawl(HAT + end).from_storage


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("/render/" + quote(HAT, safe=""), "?mobile"),
        ("/render/" + quote(HAT, safe=""), "?unheard-of=1"),
        (f"/render/{HAT}", "?wc-inject-shadydom=true"),
    ],
)
def test_a_services_own_parameters_make_another_entry_of_the_same_page(make_site, target, options):
    site = make_site(routes=ROUTES, page_url="path")
    assert is_cached(site, target + options, base=SERVICE)
    assert not crawl(site, target, base=SERVICE).from_storage

    site.cache.purge(HAT)

    assert not crawl(site, target + options, base=SERVICE).from_storage


@pytest.mark.parametrize("sent", ["?_escaped_fragment_=/red", "?_escaped_fragment_=%2Fred"])
def test_purge_takes_a_hashbang_url(service, sent):
    assert service.caches(HAT + sent)

    service.site.cache.purge(f"{HAT}#!/red")

    assert not service.crawl(HAT + sent).from_storage


def test_purge_finds_a_hashbang_that_the_sender_escaped(make_site):
    service = Service(make_site(routes=ROUTES, page_url="path"), SHAPES["escaped"][1])
    assert service.caches(f"{HAT}?x=1#!/red")

    service.site.cache.purge(f"{HAT}?x=1&_escaped_fragment_=/red")

    assert not service.crawl(f"{HAT}?x=1#!/red").from_storage


def test_a_listing_drops_the_pages_entry(service):
    assert service.caches(HAT)
    service.site.lists(HAT)

    assert not service.caches(HAT)
    assert service.site.outcomes == {"stored": 1, "guarded-listed": 1, "skipped-listed": 2}


def test_a_recheck_asks_the_service_as_the_sender_did(service):
    site, url, token = service.site, f"{HAT}%C3%A9?x=1", {"X-Prerender-Token": "t"}
    service.crawl(url, headers=token)
    site.clock.advance(hours=2)
    site.origin.answers(200)

    assert service.crawl(url, headers=token).from_storage

    first, recheck = site.origin.environs
    keys = ["HTTP_HOST", "PATH_INFO", "QUERY_STRING", "RAW_URI", "HTTP_X_PRERENDER_TOKEN"]
    assert [recheck[key] for key in keys] == [first[key] for key in keys]
    assert service.crawl(url, headers=token).status == 200


@pytest.mark.parametrize("via", ["traffic", "recheck"])
def test_a_200_reopens_the_pages_target(service, via):
    site = service.site
    site.targets.record(HAT, "indexable")
    site.targets.record(HAT, "http-gone")
    if via == "recheck":
        service.crawl(HAT)
        site.clock.advance(hours=2)
    site.origin.answers(200)

    service.crawl(HAT)

    assert list(site.targets.due()) == [HAT]
    assert site.reopenings == {f"filed.{via}": 1}


def test_an_indexable_verdict_drops_the_pages_entry(service):
    assert service.caches(HAT)

    service.site.targets.record(HAT, "indexable")

    assert not service.crawl(HAT).from_storage


def test_a_404_from_another_endpoint_or_host_does_not_answer_for_the_page(service):
    site, target = service.site, service.send(HAT)
    crawl(site, "/nowhere" + target, base=SERVICE)
    crawl(site, target.replace("/render", "/screenshot") + "x", base=SERVICE)
    crawl(site, target, base="http://admin.internal:3000")
    site.origin.answers(200)

    assert service.crawl(HAT).status == 200


@pytest.mark.parametrize(
    "lookalike",
    [
        f"/{HAT}%3F",
        f"/{HAT}%3Futm_source=a",
        f"/{HAT}%23x",
        f"/{HAT}%C2%A0",
        f"/{SHOP}/p/h%2561t",
        f"/{SHOP}/p%2Fhat",
        "/https:/shop.example/p/hat",
        "/https%3A//shop.example/p/hat",
        "/https://evil.example%5C@shop.example/p/hat",
    ],
)
def test_a_path_that_the_service_may_read_otherwise_does_not_poison_the_page(make_site, lookalike):
    site = make_site(routes=ROUTES, page_url="path")
    crawl(site, lookalike, base=SERVICE)
    site.origin.answers(200)

    assert crawl(site, f"/{HAT}", base=SERVICE).status == 200


@pytest.mark.parametrize("page_url", ["query:url", from_the_query], ids=["query", "callable"])
@pytest.mark.parametrize(
    "query",
    [
        f"url={HAT}&action=nothing",
        f"url={HAT}&url={SHOP}/p/dead",
        f"url={SHOP}/p/dead&url={HAT}",
        f"url={HAT}%23!/dead",
        f"url={HAT}%C2%A0",
        # A browser takes the backslash for a slash, and so asks the first host.
        "url=" + quote("https://evil.example\\@shop.example/p/hat"),
        "url=https://guest:wrong@shop.example/p/hat",
    ],
)
def test_a_query_that_the_service_may_read_otherwise_does_not_poison_the_page(
    make_site, page_url, query
):
    site = make_site(routes=ROUTES, page_url=page_url)
    crawl(site, f"/render?{query}", base=SERVICE)
    site.origin.answers(200)

    assert crawl(site, f"/render?url={HAT}", base=SERVICE).status == 200


@pytest.mark.parametrize("page_url", ["path", "query:url", from_the_query])
def test_a_request_that_names_no_page_is_not_touched(make_site, page_url):
    site = make_site(page_url=page_url)
    targets = ["/", "/health", "/render?url=", "/render?url=/p/hat", "/https://", "/ftp://a/b"]

    assert not any(is_cached(site, target, base=SERVICE) for target in targets)
    assert site.counted() == {}


@pytest.mark.parametrize(
    "page_url",
    [lambda environ: environ.get("pages", [None])[0], lambda environ: environ["pages"][0]],
    ids=["gives-none", "raises"],
)
def test_a_stale_entry_does_not_answer_if_its_recheck_would_lose_the_page(make_site, page_url):
    site = make_site(routes=ROUTES, page_url=page_url)
    assert is_cached(site, "/render", pages=[HAT])
    site.clock.advance(hours=2)

    assert not crawl(site, "/render", pages=[HAT]).from_storage
    assert crawl(site, "/render", pages=[HAT]).from_storage
    assert site.origin.requests == ["GET /render"] * 2


def test_a_recheck_carries_the_header_that_names_the_page_if_entries_vary_on_it(make_site):
    site = make_site(page_url=lambda environ: environ["HTTP_X_PAGE"], vary_headers=["X-Page"])
    crawl(site, "/render", HTTP_X_PAGE=HAT)
    site.clock.advance(hours=2)

    assert crawl(site, "/render", HTTP_X_PAGE=HAT).from_storage
    assert site.origin.environs[-1]["HTTP_X_PAGE"] == HAT
    assert site.outcomes == {"stored": 1, "recheck-gone": 1}
