"""PURGE, as a CMS that is not written in Python sends it."""

import logging
from urllib.parse import quote

import pytest

from negative_cache_wsgi import NegativeCache, SettingsError

from ..support.asgi import AsgiSite
from ..support.servers import Memcached
from ..support.site import GOOGLEBOT_MOBILE, SHOP, Site

TOKEN = "correct-horse-battery-staple-0123456789"
CACHE = "http://10.0.0.7:8080"


def purge(site, target, authorization=f"Bearer {TOKEN}", **options):
    headers = {"Authorization": authorization} if authorization else {}
    reply = site.request(target, method="PURGE", agent="curl/8", headers=headers, **options)
    assert TOKEN not in repr(reply)
    return reply


def stored(site, *targets, **options):
    return [site.crawl(target, **options).from_storage for target in targets]


@pytest.fixture(params=[Site, AsgiSite], ids=["wsgi", "asgi"])
def protocol(request):
    return request.param


@pytest.fixture
def site_class(protocol):
    return protocol


@pytest.fixture
def site(make_site, store):
    return make_site(purge_token=TOKEN, **store)


def test_a_page_is_purged_for_every_device_without_the_origin(site):
    pages = ["/hat", "/hat/", "/hat?page=2", "/caf%C3%A9%2A"]
    stored(site, *pages, "/hats", "/hat/red")
    stored(site, "/hat", agent=GOOGLEBOT_MOBILE)

    reply = purge(site, "/hat")

    assert (reply.status, reply.body) == (200, b"Purged /hat with any query, on every host.\n")
    assert purge(site, "/caf%c3%a9%2a", authorization=f"bearer  {TOKEN}").status == 200
    assert "PURGE /hat" not in site.origin.requests
    assert stored(site, *pages, "/hats", "/hat/red") == [False] * 4 + [True] * 2
    assert stored(site, "/hat", agent=GOOGLEBOT_MOBILE) == [False]


# Unless told otherwise, nginx puts the name of its upstream in the Host.
@pytest.mark.parametrize("crawled_at, purged_at", [(SHOP, CACHE), ("http://backend", SHOP)])
def test_a_purge_need_not_come_the_way_that_crawls_do(site, crawled_at, purged_at):
    site.lists("/about")
    stored(site, "/hat", "/cap?page=2", base=crawled_at)

    purge(site, "/hat", base=purged_at)
    purge(site, "/cap?*", base=purged_at)

    assert stored(site, "/hat", "/cap?page=2", base=crawled_at) == [False, False]


@pytest.mark.parametrize("prefix", ["/hats/*", "/hats/.*", "/hats*"])
def test_a_last_star_purges_a_prefix_even_above_the_routes(make_site, prefix):
    site = make_site(purge_token=TOKEN, routes=[{"contains": "red", "negative_cache": True}])
    stored(site, "/hats/red", "/boots/red")

    assert purge(site, prefix, base=CACHE).status == 200

    assert stored(site, "/hats/red", "/boots/red") == [False, True]


SERVICES = [
    ("path", lambda url: f"/{url}"),
    ("path", lambda url: f"/render/{quote(url, safe='')}"),
    ("query:url", lambda url: f"/render?url={quote(url, safe='')}"),
]


@pytest.mark.parametrize("page_url, carrying", SERVICES, ids=["plain", "escaped", "query"])
def test_a_prerender_service_takes_the_url_as_its_crawls_have_it(make_site, page_url, carrying):
    site = make_site(purge_token=TOKEN, page_url=page_url)
    targets = [carrying(SHOP + page) for page in ("/hat?a=1", "/boots/red", "/hat?a=2")]
    stored(site, *targets, base=CACHE)

    assert purge(site, targets[0], base=CACHE).body.decode() == f"Purged {SHOP}/hat?a=1\n"
    assert purge(site, carrying(f"{SHOP}/boots/*"), base=CACHE).status == 200
    refused = purge(site, "/cap")

    assert (refused.status, b"'page_url'" in refused.body) == (400, True)
    assert stored(site, *targets, base=CACHE) == [False, False, True]


def test_a_wrong_token_or_a_bad_url_purges_nothing(site, caplog):
    stored(site, "/hat")
    wrong = [None, "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}é", f"Basic {TOKEN}", TOKEN]

    for authorization in wrong:
        reply = purge(site, "/hat", authorization)
        assert (reply.status, reply.headers["WWW-Authenticate"].lower()) == (401, "bearer")
    for target in ("/*/hat", "/hat" + "x" * 9000):
        assert purge(site, target).status == 400

    assert stored(site, "/hat") == [True]
    assert caplog.text.count("Could not accept a PURGE") == 1 and TOKEN[:9] not in caplog.text


def test_a_store_that_fails_gives_503(make_site, caplog):
    caplog.set_level(logging.DEBUG)
    with Memcached() as memcached:
        site = make_site(purge_token=TOKEN, memcached=memcached.address)
        stored(site, "/hat")

    for target in ("/hat", "/hats/*"):
        reply = purge(site, target)
        assert (reply.status, memcached.address in reply.body.decode()) == (503, True)
    assert TOKEN not in caplog.text


def test_without_the_setting_the_origin_gets_it(make_site):
    site = make_site(purge_token="")
    site.origin.answers(405)

    assert purge(site, "/hat").status == 405


def test_the_token_is_long_and_is_not_kept():
    assert TOKEN not in repr(NegativeCache(None, {"purge_token": TOKEN}).settings)
    for bad in (TOKEN[:31], f"{TOKEN} {TOKEN}", TOKEN + "é", 10**40, [TOKEN]):
        with pytest.raises(SettingsError, match="32 or more") as refusal:
            NegativeCache(None, {"purge_token": bad})
        assert TOKEN[:9] not in str(refusal.value)
