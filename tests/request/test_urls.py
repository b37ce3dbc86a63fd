"""The key is narrow: which requests share an entry, and what `purge` finds."""

from urllib.parse import unquote_to_bytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from negative_cache_wsgi.request.urls import split_url

from ..support.site import GOOGLEBOT_MOBILE, SHOP
from ..support.spellings import RAW_KEYS, crawl, is_cached, spellings, texts

on_every_server = pytest.mark.parametrize("raw_key", RAW_KEYS)
IGNORING = [{"prefix": "/", "negative_cache": True, "ignore_params": ["utm_*"]}]

PIECES = ["a", "A", "%61", "/", "%2F", "%2f", "%252F", "%", "%25", "2F", ".", "%2E", "?", "%3F"]
PIECES += ["&", "%26", "=", "%3D", "+", "%2B", "%20", ";", "%23", "é", "%C3%A9", "%E9", "e%CC%81"]
pieces = st.lists(st.sampled_from(PIECES), max_size=5)


@pytest.fixture
def site(make_site):
    return make_site()


def share_an_entry(site, first, second, **common):
    """Each request is a target, or the arguments of `crawl`."""
    first, second = ({"target": r} if isinstance(r, str) else r for r in (first, second))
    site.cache.invalidate()
    assert is_cached(site, **first, **common)
    return crawl(site, **second, **common).from_storage


def meaning(target, raw_key):
    """All that an app can tell about a target, once each escape is undone."""
    path, _, query = target.partition("?")
    segments = path.split("/") if raw_key else [path]
    params = [param.replace("+", " ").split("=") for param in query.split("&")]
    return [[unquote_to_bytes(part) for part in parts] for parts in (segments, *params)]


@on_every_server
@settings(max_examples=200)
@given(before=pieces, after=pieces, one=st.sampled_from(PIECES), other=st.sampled_from(PIECES))
def test_targets_that_share_an_entry_mean_the_same(site, raw_key, before, after, one, other):
    first, second = ("".join(["/", *before, piece, *after]) for piece in (one, other))

    if share_an_entry(site, first, second, raw_key=raw_key):
        assert meaning(first, raw_key) == meaning(second, raw_key)


@on_every_server
def test_near_neighbours_are_all_different_pages(site, raw_key):
    targets = ["/a", "/a/", "/A", "//a", "/a.", "/./a", "/x/../a", "/a%20", "/a%00", "/a;", "/a%23"]
    targets += ["/a?x", "/a?x=", "/a?x=1", "/a?X=1", "/a%3Fx=1", "/a?x=1&", "/a?x=1&x=1"]
    targets += ["/a?x=1&y=2", "/a?y=2&x=1", "/a?x=1%26y=2", "/a?x=+", "/a?x=%2B", "/a?x=%20"]
    targets += ["/%C3%A9", "/%E9", "/e%CC%81", "/%25C3%25A9", "/%FF", "/%FE", "/a/b", "/a%252Fb"]
    if raw_key:
        targets.append("/a%2Fb")
    for target in targets:
        site.origin.answers(404, target.encode())
        crawl(site, target, raw_key)

    replies = [crawl(site, target, raw_key) for target in targets]

    assert [reply.body.decode() for reply in replies if reply.from_storage] == targets


@pytest.mark.parametrize(
    "other",
    [
        {"base": "http://shop.example"},
        {"HTTP_HOST": "www.shop.example"},
        {"HTTP_HOST": "shop.example."},
        {"HTTP_HOST": "shop.example:80"},
        {"HTTP_HOST": "shop.example:8443"},
        {"HTTP_HOST": "x@shop.example"},
        {"HTTP_HOST": "shop.example/p", "PATH_INFO": "/hat", "RAW_URI": "/hat"},
        {"HTTP_HOST": "shop.example/p/hat?"},
        {"HTTP_HOST": "shop.example,evil.example"},
        {"HTTP_HOST": "", "SERVER_NAME": "internal"},
        {"agent": GOOGLEBOT_MOBILE},
        # A rewrite in front of the app, seen from either side.
        {"RAW_URI": "/old/hat"},
        {"PATH_INFO": "/index.php"},
        # The app routes on PATH_INFO, and gunicorn can take SCRIPT_NAME from a request header.
        {"SCRIPT_NAME": "/p", "PATH_INFO": "/hat"},
    ],
    ids=str,
)
def test_a_request_that_may_mean_another_page_neither_reads_nor_writes_the_entry(site, other):
    crawl(site, "/p/hat", **other)
    assert not crawl(site, "/p/hat").from_storage

    assert not share_an_entry(site, "/p/hat", {"target": "/p/hat", **other})


@pytest.mark.parametrize(
    "header",
    [
        *("X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Prefix", "X-Original-URL"),
        *("X-Rewrite-URL", "X-HTTP-Method-Override", "X-Prerender-Token", "X-Api-Key"),
        *("X-Tenant", "Accept-Language", "X-Country"),
    ],
)
def test_an_entry_answers_only_requests_that_agree_on_a_header(make_site, tmp_path, header):
    site = make_site(vary_headers=["x-tenant"])
    if header in ("Accept-Language", "X-Country"):
        site.origin.answers(404, headers={"Vary": "accept-LANGUAGE , X-Country"})
    requests = [{}, {header: ""}, {header: "None"}, {header: "s3cret"}, {header: "S3CRET"}]

    assert not any(site.crawl("/hat", headers=headers).from_storage for headers in requests)
    assert all(site.crawl("/hat", headers=headers).from_storage for headers in requests)
    assert not any(b"s3cret" in file.read_bytes() for file in tmp_path.glob("cache.sqlite3*"))


def test_a_responses_own_vary_adds_to_the_headers_that_always_count(site):
    site.origin.answers(404, headers={"Vary": "X-Country"})

    assert not share_an_entry(site, "/hat", {"target": "/hat", "headers": {"X-Api-Key": "a"}})


def test_a_value_cannot_move_from_one_header_to_another(site):
    first = {"target": "/hat", "headers": {"X-Forwarded-Host": "a", "X-Forwarded-Prefix": "b"}}
    second = {"target": "/hat", "headers": {"X-Forwarded-Host": "ab", "X-Forwarded-Prefix": ""}}

    assert not share_an_entry(site, first, second)


def test_other_headers_do_not_split_an_entry(site):
    headers = {"Accept-Language": "de", "X-Forwarded-For": "192.0.2.1", "Referer": SHOP}

    assert share_an_entry(site, "/hat", {"target": "/hat", "headers": headers})


@st.composite
def equal_targets(draw):
    segments, value = draw(st.lists(texts, min_size=1, max_size=2)), draw(st.none() | texts)

    def spell():
        path = "".join("/" + draw(spellings(segment)) for segment in segments)
        return path if value is None else f"{path}?q={draw(spellings(value))}"

    return spell(), spell()


@on_every_server
@settings(max_examples=60)
@given(targets=equal_targets())
def test_targets_that_rfc_3986_calls_equal_share_the_plain_ones_entry(site, raw_key, targets):
    plain = split_url(SHOP + targets[0])[2]

    assert share_an_entry(site, plain, targets[1], raw_key=raw_key)


@pytest.mark.parametrize(
    "other",
    [
        {"HTTP_HOST": "SHOP.Example"},
        {"HTTP_HOST": "shop.example:443"},
        {"HTTP_HOST": "shop.example:"},
        {"HTTP_HOST": "", "SERVER_NAME": "shop.example", "SERVER_PORT": "443"},
        {"PATH_INFO": ""},
    ],
    ids=str,
)
def test_hosts_and_roots_that_rfc_3986_calls_equal_share_an_entry(site, other):
    assert share_an_entry(site, "/", {"target": "/", **other})


@pytest.mark.parametrize(
    ("target", "shared"),
    [
        ("/hat?x=1&utm_source=a", True),
        ("/hat?utm%5Fa&x=1&utm_b=%26", True),
        ("/hat?x=1&UTM_source=a", False),
        ("/hat?x=1&not_utm_source=a", False),
        ("/hat?x=1%26utm_source=a", False),
        ("/hat?utm_source=a%26x=1", False),
    ],
)
def test_only_whole_ignored_parameters_leave_the_key(make_site, target, shared):
    assert share_an_entry(make_site(routes=IGNORING), "/hat?x=1", target) is shared


@on_every_server
@settings(max_examples=100)
@given(target=pieces.map(lambda some: "/" + "".join(some)))
def test_purge_finds_what_a_request_stored(site, raw_key, target):
    assert is_cached(site, target, raw_key=raw_key)

    site.cache.purge(SHOP + target)

    assert not crawl(site, target, raw_key).from_storage


@on_every_server
@settings(max_examples=40)
@given(targets=equal_targets())
def test_purge_takes_any_equal_spelling(site, raw_key, targets):
    assert is_cached(site, targets[0], raw_key=raw_key)

    site.cache.purge(f"HTTPS://Shop.Example:443{targets[1]}#top")

    assert not crawl(site, targets[0], raw_key).from_storage


@pytest.mark.parametrize(
    ("url", "stored_by"),
    [
        (f"{SHOP}/hat", {"agent": GOOGLEBOT_MOBILE}),
        (f"{SHOP}/hat", {"base": "http://shop.example", "HTTP_X_FORWARDED_PROTO": "https"}),
        (f"{SHOP}/hat", {"base": "http://shop.example:443", "HTTP_X_FORWARDED_PROTO": "https"}),
        (f"{SHOP}/hat?utm_source=mail", {}),
        (f"{SHOP}/hat", {"QUERY_STRING": "utm_source=mail"}),
        (f"{SHOP}/shop/hat", {"SCRIPT_NAME": "/shop", "RAW_URI": "/shop/hat"}),
        (f"{SHOP}/hat", {"RAW_URI": f"{SHOP}/hat"}),
        ("https://bücher.example/hat", {"HTTP_HOST": "xn--bcher-kva.example"}),
        ("https://straße.example/hat", {"HTTP_HOST": "xn--strae-oqa.example"}),
        ("https://[2001:DB8::1]:8443/hat", {"HTTP_HOST": "[2001:db8::1]:8443"}),
    ],
    ids=str,
)
def test_purge_takes_the_url_as_an_operator_knows_it(make_site, url, stored_by):
    site = make_site(routes=IGNORING)
    assert is_cached(site, "/hat", **stored_by)

    site.cache.purge(url)

    assert not crawl(site, "/hat", **stored_by).from_storage


def test_purge_leaves_the_neighbours(site):
    neighbours = ["/hat/red", "/Hat", "/hat?x=1", "/hats", "/"]
    for target in neighbours:
        site.crawl(target)

    site.cache.purge(f"{SHOP}/hat")
    site.cache.purge("https://other.example/hats")

    assert all(site.crawl(target).from_storage for target in neighbours)


@pytest.mark.parametrize("url", ["", "/hat", "shop.example/hat", "ftp://shop.example/", "https://"])
def test_purge_refuses_what_is_not_an_absolute_url(site, url):
    with pytest.raises(ValueError, match="not an absolute http"):
        site.cache.purge(url)
