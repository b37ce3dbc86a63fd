"""The verdict that a status, headers and a body give."""

import gzip
import tracemalloc
from datetime import datetime, timezone
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from negative_cache_wsgi.request.routes import Routes
from negative_cache_wsgi.rules.verdicts import VERDICTS
from negative_cache_wsgi.settings import Route
from negative_cache_wsgi.targets.reading import MAX_BODY_BYTES, read_verdict

HAT = "https://shop.example/p/hat"
NOINDEX = '<meta name="robots" content="noindex">'
ELSEWHERE = '<link rel="canonical" href="/p/cap">'


def page(head="", body="<h1>Hat</h1>"):
    return f"<!doctype html><html><head><title>Hat</title>{head}</head><body>{body}</body></html>"


def verdict(head="", body="<h1>Hat</h1>", headers=(), url=HAT, **options):
    headers = [("Content-Type", "text/html; charset=utf-8"), *headers]
    return read_verdict(url, 200, headers, page(head, body).encode(), **options)


def canonical(href):
    return f'<link rel="canonical" href="{href}">'


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ((200,), "indexable"),
        ((404, 410), "http-gone"),
        ((301, 302, 303, 307, 308), "redirect"),
        ((202, 204, 206, 304, 400, 401, 403, 405, 408, 429, 451, 500, 503), "error"),
    ],
)
def test_a_status_and_a_declared_status_give_the_same_verdict(statuses, expected):
    for status in statuses:
        assert read_verdict(HAT, status, {}, page()) == expected
        assert verdict(f'<meta name="prerender-status-code" content="{status}">') == expected
        assert verdict(f'<meta name="render:status_code" content="{status}" />') == expected


def test_a_declared_status_overrides_only_a_200_and_comes_before_noindex():
    declaring = "<meta name=prerender-status-code content={}>".format
    assert read_verdict(HAT, 503, {}, page(declaring(200))) == "error"
    assert read_verdict(HAT, 404, {}, page(declaring(200))) == "http-gone"
    assert verdict(NOINDEX, declaring(404)) == "http-gone"
    assert verdict(declaring("soon") + declaring(4040)) == "indexable"


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        (NOINDEX, "noindex"),
        ("<META CONTENT='nofollow,NoIndex' NAME=Googlebot />", "noindex"),
        ('<meta\r\n name=" robots " content="none">', "noindex"),
        ('<meta name="robots" content="no&#105;ndex nofollow">', "noindex"),
        ('<meta name="robots" content="index">' + NOINDEX, "noindex"),
        (ELSEWHERE + NOINDEX, "noindex"),
        ("<![if !IE]><![odd]>" + NOINDEX, "noindex"),
        ('<meta name="robots" content="index" content="noindex">', "indexable"),
        ('<meta name="robots" content="max-image-preview: none, nofollow">', "indexable"),
        ('<meta name="robots" content="noimageindex">', "indexable"),
        ('<meta name="robots" content><meta name>', "indexable"),
        ('<meta name="bingbot" content="noindex">', "indexable"),
        ('<meta name="googlebot-news" content="noindex">', "indexable"),
        ('<meta name="description" content="robots, noindex">', "indexable"),
    ],
)
def test_robots_meta_tags(tag, expected):
    assert verdict(tag) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["noindex"], "noindex"),
        (["nofollow, NONE"], "noindex"),
        (["Googlebot: noindex"], "noindex"),
        (["bingbot: nofollow", "noindex"], "noindex"),
        (["bingbot: nofollow, googlebot: noarchive, noindex"], "noindex"),
        (["max-snippet: 20, noindex"], "noindex"),
        (["unavailable_after: Friday, 25-Jun-49 15:00:00 GMT, noindex"], "noindex"),
        (["bingbot: noindex"], "indexable"),
        (["bingbot: nofollow, noindex"], "indexable"),
        (["googlebot-news: noindex"], "indexable"),
        (["max-image-preview: none"], "indexable"),
        (["googlebot: max-image-preview:none"], "indexable"),
    ],
)
def test_robots_headers(values, expected):
    assert verdict(headers=[("x-robots-tag", value) for value in values]) == expected


def at(*moment):
    return datetime(*moment, tzinfo=timezone.utc).timestamp


@pytest.mark.parametrize(
    ("date", "hour"),
    [
        ("2027-06-25T15:00:00Z", 15),
        ("2027-06-25T17:00:00.000+02:00", 15),
        ("2027-06-25 15:00", 15),
        ("2027-06-25", 0),
        ("Fri, 25 Jun 2027 15:00:00 GMT", 15),
        ("Friday, 25-Jun-27 15:00:00 GMT", 15),
        ("25-Jun-2027 10:00:00 EST", 15),
        ("25 Jun 2027 07:00:00 PST", 15),
        ("25 Jun 2027", 0),
    ],
)
def test_a_page_is_noindex_once_its_unavailable_after_has_passed(date, hour):
    rules, expiry = f"noarchive, unavailable_after: {date}, nofollow", at(2027, 6, 25, hour)()
    for now, expected in [(expiry - 1, "indexable"), (expiry + 1, "noindex")]:
        clock = partial(float, now)
        assert verdict(f'<meta name="googlebot" content="{rules}">', clock=clock) == expected
        assert verdict(headers=[("X-Robots-Tag", f"googlebot: {rules}")], clock=clock) == expected
        assert verdict(headers=[("X-Robots-Tag", f"bingbot: {rules}")], clock=clock) == "indexable"


@pytest.mark.parametrize(
    "date", ["", "soon", "01/02/2020", "2020-13-01", "0", f"1 Jan {'9' * 30} 00:00:00 GMT"]
)
def test_an_unavailable_after_that_is_no_date_is_ignored(date):
    assert verdict(headers=[("X-Robots-Tag", f"unavailable_after: {date}")]) == "indexable"


@pytest.mark.parametrize(
    "wrapper",
    [
        "<!-- {} -->",
        "<!--[if IE]>{}<![endif]-->",
        "<script>document.write('{}')</script>",
        "<template><template></template><p>{}</template>",
        "<meta name=example content='{}'>",
        *(f"<{tag}>{{}}</{tag}>" for tag in ("style", "title", "noscript", "textarea", "iframe")),
    ],
)
def test_tags_that_a_browser_does_not_act_on_do_not_count(wrapper):
    gone = '<meta name="prerender-status-code" content="404">'
    hidden = wrapper.format(gone + NOINDEX + ELSEWHERE)

    assert verdict(hidden) == "indexable"
    assert verdict(hidden + NOINDEX) == "noindex"


def test_noindex_counts_in_the_body_but_a_canonical_link_does_not():
    assert verdict(body="<p>Hat</p>" + NOINDEX) == "noindex"
    assert verdict(body=ELSEWHERE) == "indexable"
    assert read_verdict(HAT, 200, {}, ELSEWHERE + "<p>Hat") == "canonical-mismatch"
    assert read_verdict(HAT, 200, {}, "<p>Hat" + ELSEWHERE) == "indexable"


@pytest.mark.parametrize(
    ("url", "href"),
    [
        *((HAT, href) for href in (HAT, "hat", "./hat", "/p/hat", "", "#top", " /p/%68at\n")),
        (HAT, "//SHOP.example/p/hat"),
        (HAT, "https://shop.example:443/p/hat#reviews"),
        (HAT, "http://shop.example/p/hat"),
        ("http://shop.example:443/p/hat", HAT),
        ("https://shop.example/", "https://shop.example"),
        ("https://xn--bcher-kva.example/caf%c3%a9", "https://bücher.example/café"),
        (f"{HAT}?a=1+2&b=%2C", "?b=,&amp;a=1%202"),
        *((HAT, href) for href in ("javascript:void(0)", "https://[", "https://a b/")),
    ],
)
def test_another_spelling_or_a_broken_link_is_no_mismatch(url, href):
    assert verdict(canonical(href), url=url) == "indexable"


@pytest.mark.parametrize(
    "href",
    ["cap", "/p/hat/", "/p/Hat", "?page=2", "//www.shop.example/p/hat", "//shop.example:81/p/hat"],
)
def test_another_page_is_a_mismatch(href):
    assert verdict(canonical(href)) == "canonical-mismatch"
    assert verdict(headers=[("Link", f'<{href}>; rel="canonical"')]) == "canonical-mismatch"


def test_a_canonical_link_is_relative_to_the_first_base():
    bases = '<base target="_top"><base href="/q/"><base href="/p/">'
    assert verdict(canonical("hat") + bases) == "canonical-mismatch"
    assert verdict('<base href="/">' + canonical("p/hat")) == "indexable"
    assert verdict(bases, headers=[("Link", "<hat>; rel=canonical")]) == "indexable"


def test_ignored_parameters_are_no_mismatch():
    routes = Routes([Route(prefix="/p/", ignore_params=("utm_*",))])
    assert verdict(canonical("?utm_source=a"), routes=routes) == "indexable"
    assert verdict(canonical(HAT), url=f"{HAT}?utm_source=a", routes=routes) == "indexable"
    assert verdict(canonical(HAT), url=f"{HAT}?size=9", routes=routes) == "canonical-mismatch"


def test_links_that_disagree_are_no_mismatch_if_one_names_the_page():
    assert verdict(ELSEWHERE + canonical(HAT)) == "indexable"
    assert verdict(ELSEWHERE, headers=[("Link", f"<{HAT}>; rel=canonical")]) == "indexable"


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ('</a,b.css>; rel=preload, </p/cap>; title="a, b"; REL="Canonical"', "canonical-mismatch"),
        ('</p/cap>; rel=next; title="rel=canonical", </p/hat>; rel=canonical', "indexable"),
        ('</p/cap>; rel=canonical; anchor="/p/other"', "indexable"),
    ],
)
def test_link_headers(link, expected):
    assert verdict(headers=[("Link", link)]) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_a_page_reads_the_same_in_each_encoding(encoding):
    url, link = "https://shop.example/caf%C3%A9", canonical("/café")
    assert read_verdict(url, 200, {}, page(link).encode(encoding)) == "indexable"
    assert read_verdict(url, 200, {}, page(link + NOINDEX).encode(encoding)) == "noindex"


def test_only_the_headers_of_other_types_count():
    text = {"content-type": "text/plain"}
    assert read_verdict(HAT, 200, text, NOINDEX) == "indexable"
    assert read_verdict(HAT, 200, {**text, "X-Robots-Tag": "none"}, "Hat") == "noindex"


def test_gzip_is_undone_unless_a_client_has_done_so():
    content = page(NOINDEX).encode()
    headers = {"Content-Encoding": "gzip", "Content-Length": len(gzip.compress(content))}
    assert read_verdict(HAT, 200, headers, gzip.compress(content)) == "noindex"
    assert read_verdict(HAT, 200, headers, content) == "noindex"


@pytest.mark.parametrize(
    ("headers", "body", "cause"),
    [
        ({}, b"", "no body"),
        ({}, " \n", "no body"),
        ({"Content-Encoding": "gzip"}, gzip.compress(b"", mtime=0), "no body"),
        ({"Content-Length": "900"}, b"<html>", "ends after 6 of 900 bytes"),
        ({"Content-Encoding": "gzip"}, gzip.compress(b"<html>", mtime=0)[:-6], "cut short"),
    ],
)
def test_an_empty_or_cut_short_200_is_an_error(headers, body, cause, caplog):
    assert read_verdict(HAT, 200, headers, body) == "error"
    assert cause in caplog.text


def test_a_huge_page_is_judged_by_its_beginning():
    filler = "x" * MAX_BODY_BYTES
    assert verdict(NOINDEX, filler) == "noindex"
    assert verdict(body=filler + NOINDEX) == "indexable"


@pytest.mark.parametrize(
    ("start", "piece", "end"),
    [
        ("<div ", "a ", ">"),
        ("<meta ", "a='>' ", ">"),
        ("</div ", "a=b ", ">"),
        ("<div", " /", ">"),
        ("<img src='data:", "<a", "'>"),
        ("<meta name=robots content='", "a,", "'>"),
        ("<link href=/ rel='", "&lt ", "'>"),
    ],
)
def test_a_huge_tag_takes_little_memory_and_hides_nothing(start, piece, end):
    body = (start + piece * (100_000 // len(piece)) + end + NOINDEX).encode()
    tracemalloc.start()
    try:
        assert read_verdict(HAT, 200, {}, body) == "noindex"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * len(body)


def test_huge_headers_are_an_error(caplog):
    assert verdict(headers=[("Link", '<a>;b="c"' * 30_000)]) == "error"
    assert "headers are longer than 256 KiB" in caplog.text


@pytest.mark.parametrize("piece", ["<a ", "<!--", "</", "<?", "<![", "<a b='", "<script>", "&#"])
def test_unfinished_markup_does_not_hide_what_came_before(piece):
    assert read_verdict(HAT, 200, {}, NOINDEX + piece * 100_000 + ELSEWHERE) == "noindex"


def test_a_url_that_is_not_absolute_is_refused():
    with pytest.raises(ValueError, match="not an absolute http"):
        read_verdict("/p/hat", 200, {}, page())


PIECES = [*"<>\"'=/&#;[]:, \0é", "<!", "--", "<base href=", "<link rel=canonical href=", NOINDEX]
mangled = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)


@given(body=mangled, link=mangled, robots=mangled)
def test_any_response_has_a_verdict(body, link, robots):
    headers = {"Link": f"<{link}>; rel=canonical{link}", "X-Robots-Tag": robots}
    assert read_verdict(HAT, 200, headers, body) in VERDICTS
