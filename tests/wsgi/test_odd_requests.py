"""However odd a request or a response, the client gets what the app would have sent."""

import gzip
import logging

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ..support.responders import WHOLE, App, as_a_list, serve
from ..support.site import SHOP

ROUTES = [
    {"contains": "/é/", "negative_cache": True, "ignore_params": ["*a*b*"]},
    {"prefix": "/", "negative_cache": True, "discover_targets": True, "ignore_params": ["utm_*"]},
]
# WSGI gives any bytes, as latin-1. The fragments lead into the code that parses them.
FRAGMENTS = ["/", "//", "%", "%25", "%2F", "%3F", "%00", "%FF", "%ED%A0%80", "?", "&", "=", "#"]
FRAGMENTS += [":", "@", "[", "]", "..", "\xc3\xa9", "\xff", "\x00", "\n", " ", '"', "\\", ",", ";"]
FRAGMENTS += ["https://", "http:/", "https%3A%2F%2F", "shop.example", "xn--", "url=", "utm_", "99"]
FRAGMENTS += ["gzip", "*", ";q=", "0", "nan", "1e999", "\xb2", "-"]
octets = st.lists(st.sampled_from(FRAGMENTS) | st.characters(max_codepoint=255), max_size=8).map(
    "".join
)
starts = st.sampled_from(["", "/", "/https://", f"/{SHOP}/", "url=https://", f"url={SHOP}/"])

KEYS = ["PATH_INFO", "QUERY_STRING", "RAW_URI", "REQUEST_URI", "SCRIPT_NAME", "HTTP_HOST"]
KEYS += ["HTTP_USER_AGENT", "HTTP_ACCEPT_ENCODING", "HTTP_X_FORWARDED_HOST", "HTTP_X_API_KEY"]
KEYS += ["HTTP_X_FORWARDED_PREFIX", "HTTP_X_ORIGINAL_URL", "HTTP_X_REWRITE_URL", "CONTENT_LENGTH"]
odd_values = st.none() | st.tuples(starts, octets).map("".join)

TARGETS = {None: "/hat", "path": f"/{SHOP}/hat", "query:url": f"/render?url={SHOP}/hat"}


@pytest.fixture(params=TARGETS)
def site(request, make_site):
    site = make_site(routes=ROUTES, page_url=request.param, all_clients=True)
    site.lists("/listed")
    return site


def faults(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def live_through_a_miss_a_hit_and_a_recheck(site, changes):
    """`changes` holds environ values, and None for keys that the server leaves out."""
    environ = {**site.environ(TARGETS[site.settings["page_url"]]), **changes}
    environ = {key: value for key, value in environ.items() if value is not None}
    site.cache.invalidate()
    for status, hours_later in [(404, 0), (404, 0), (200, 2), (200, 0)]:
        site.clock.advance(hours=hours_later)
        site.origin.app = app = App(as_a_list, status)
        site.origin.environs.clear()

        served = serve(site.cache, {"PATH_INFO": "", **environ})
        site.settle()

        if served.from_storage:
            gzipped = dict(served.headers).get("Content-Encoding") == "gzip"
            content = gzip.decompress(served.chunks[0]) if gzipped else served.chunks[0]
            assert (served.status, content) == ("404 Not Found", WHOLE)
        else:
            assert served == serve(app, environ)
            assert site.origin.environs == [{"PATH_INFO": "", **environ}]
    assert served.status == "200 OK"


@settings(max_examples=200)
@given(changes=st.dictionaries(st.sampled_from(KEYS), odd_values, max_size=4))
@example(changes=dict.fromkeys(KEYS))
@example(changes={"HTTP_HOST": None, "SERVER_NAME": "::1"})
@example(changes={"HTTP_HOST": None, "SERVER_NAME": "/run/app.sock", "SERVER_PORT": ""})
@example(changes={"PATH_INFO": "*", "RAW_URI": "*"})
@example(changes={"HTTP_ACCEPT_ENCODING": "gzip;q=nan, *;q=\xb2"})
def test_any_request_gets_the_apps_response(site, caplog, changes):
    live_through_a_miss_a_hit_and_a_recheck(site, changes)

    assert faults(caplog) == []


@settings(max_examples=100)
@given(start=starts, rest=octets)
def test_any_target_gets_the_apps_response(site, caplog, start, rest):
    target = "/render?" + start if start.startswith("url=") else "/" + start.lstrip("/")
    sent = site.environ(target + rest)
    keys = ["PATH_INFO", "QUERY_STRING", "RAW_URI", "REQUEST_URI"]

    live_through_a_miss_a_hit_and_a_recheck(site, {key: sent[key] for key in keys})

    assert faults(caplog) == []


@pytest.mark.parametrize("size", [1_000, 8_000, 200_000])
def test_huge_values_get_the_apps_response(site, caplog, size):
    for key in KEYS:
        start = {"PATH_INFO": f"/{SHOP}/", "QUERY_STRING": f"url={SHOP}/?"}.get(key, "")
        for unit in ("/", "9", "%25", "/http:/", "a&"):
            value = start + unit * (size // len(unit))
            live_through_a_miss_a_hit_and_a_recheck(site, {key: value})

    assert faults(caplog) == []


NAMES = ["Content-Length", "content-length", "Content-Encoding", "Vary", "Cache-Control", "Age"]
NAMES += ["Connection", "Set-Cookie", "Transfer-Encoding", "ETag", "X-Anything"]
WORDS = ["21", "21, 21", "+21", "-1", "identity", "br", "private", "no-store", "Cookie", "close"]
header_values = st.sampled_from(WORDS) | octets.filter(lambda value: "\n" not in value)


@settings(max_examples=300)
@given(headers=st.lists(st.tuples(st.sampled_from(NAMES), header_values), max_size=4))
@example(headers=[("Content-Length", "9" * 5000)])
@example(headers=[("Content-Encoding", "gzip")])
@example(headers=[("Vary", "wsgi.input, Content-Length, \xdf")])
def test_any_response_headers_pass_unchanged_and_make_a_sound_hit(plain_site, caplog, headers):
    site = plain_site
    site.cache.invalidate()
    site.origin.app = app = App(as_a_list, headers=headers)
    environ = site.environ("/hat")
    assert serve(site.cache, environ.copy()) == serve(app, environ)

    second = serve(site.cache, environ.copy())

    if second.from_storage:
        names = [name.lower() for name, _ in second.headers]
        assert second.chunks == [WHOLE]
        assert names.count("content-length") == names.count("age") == 1
        assert not {"set-cookie", "connection", "transfer-encoding", "content-encoding"} & {*names}
    else:
        assert second == serve(app, environ)
    assert faults(caplog) == []


@pytest.fixture
def plain_site(make_site):
    return make_site()


@pytest.mark.parametrize(
    "headers",
    [
        [("cache-control", "max-age=60"), ("CACHE-CONTROL", "PRIVATE")],
        [("Cache-Control", 'private="X-User, X-Cart"')],
        [("Cache-Control", "max-age=0,no-store ,")],
        [("Vary", "Cookie"), ("vary", " * ")],
        [("set-cookie", "")],
    ],
    ids=str,
)
def test_a_refusal_holds_however_it_is_spelt(plain_site, headers):
    plain_site.origin.app = App(as_a_list, headers=headers)
    plain_site.crawl("/hat")

    assert not plain_site.crawl("/hat").from_storage


def test_two_encodings_go_only_to_a_client_that_accepts_both(plain_site):
    plain_site.origin.answers(404, b"packed twice", {"Content-Encoding": "gzip, br"})
    plain_site.crawl("/hat", headers={"Accept-Encoding": "gzip, br"})

    assert not plain_site.crawl("/hat", headers={"Accept-Encoding": "*, br;q=0"}).from_storage


def test_headers_too_large_for_the_store_cost_no_other_entry(make_site, store, caplog):
    site = make_site(**store)
    site.crawl("/hat")
    site.origin.answers(404, headers={"Link": "x" * 1_100_000})

    assert site.crawl("/cap").status == 404

    site.tend()
    assert site.crawl("/hat").from_storage
    assert faults(caplog) == []
