"""The origin's own cache headers shorten the windows, and a hit's headers keep CDNs out."""

import gzip

import pytest

from ..support.site import BODY

CONTROL = "Cache-Control"
NOW, IN_A_MINUTE = "Fri, 15 Jan 2027 08:00:00 GMT", "Fri, 15 Jan 2027 08:01:00 GMT"
GZIP = {"Accept-Encoding": "gzip"}
REFUSED = [
    ("no-cache", {CONTROL: "No-Cache"}),
    ("no-cache", {CONTROL: 'public, no-cache="X-User"'}),
    ("no-store", {"CDN-Cache-Control": "no-store", CONTROL: "max-age=600"}),
    ("no-store", {"Cloudflare-CDN-Cache-Control": "no-store"}),
    ("no-store", {"Surrogate-Control": 'content="ESI/1.0", no-store;edge'}),
    ("no-lifetime", {CONTROL: "max-age=0"}),
    ("no-lifetime", {CONTROL: "max-age=600, s-maxage=0"}),
    ("no-lifetime", {CONTROL: "max-age=-1"}),
    ("no-lifetime", {CONTROL: "max-age=60", "Age": "60"}),
    ("no-lifetime", {"Expires": "Thu, 19 Nov 1981 08:52:00 GMT"}),
    ("no-lifetime", {"Expires": "-1"}),
    ("no-lifetime", {"Expires": IN_A_MINUTE, "Date": IN_A_MINUTE}),
]


@pytest.mark.parametrize(("refusal", "headers"), REFUSED, ids=str)
def test_a_refusal_has_a_name_and_ignore_no_store_waives_it(make_site, refusal, headers):
    site, lax = make_site(), make_site(ignore_no_store=True)
    site.origin.answers(404, headers=headers)

    assert [site.crawl("/hat").from_storage for _ in "12"] == [False, False]
    assert site.outcomes == {refusal: 2}
    assert [lax.crawl("/hat").from_storage for _ in "12"] == [False, True]


@pytest.mark.parametrize(
    ("headers", "fresh_s", "life_s"),
    [
        ({CONTROL: "s-maxage=10"}, 10, 10),
        ({CONTROL: 'max-age="600"', "CDN-Cache-Control": "max-age=20"}, 20, 20),
        ({"Surrogate-Control": "max-age=30+600"}, 30, 30),
        ({CONTROL: "max-age=100", "Age": "40"}, 60, 60),
        ({"Expires": IN_A_MINUTE}, 60, 60),
        ({"Expires": IN_A_MINUTE, "Date": NOW, CONTROL: "max-age=600"}, 60, 60),
        ({CONTROL: "max-age=60, stale-while-revalidate=30"}, 60, 90),
        ({CONTROL: "max-age=7200"}, 3600, 7200),
        ({CONTROL: "max-age=31536000, immutable"}, 3600, 21_600),
        ({CONTROL: "must-revalidate"}, 3600, 3600),
        ({CONTROL: "proxy-revalidate"}, 3600, 3600),
        ({CONTROL: "s-maxage=86400, stale-while-revalidate=30"}, 3600, 3600),
    ],
    ids=str,
)
def test_the_strictest_word_shortens_the_windows(make_site, headers, fresh_s, life_s):
    site = make_site()
    site.origin.answers(404, headers=headers)
    site.crawl("/hat")
    assert site.crawl("/hat").headers["Cache-Status"].endswith(f"ttl={fresh_s}")

    site.origin.answers(503)
    site.clock.advance(seconds=life_s - 1)
    assert site.crawl("/hat").from_storage
    site.clock.advance(seconds=1)
    assert not site.crawl("/hat").from_storage


@pytest.mark.parametrize("word", ["no-cache", "max-age=10"])
def test_the_word_on_a_rechecks_head_counts_too(make_site, word):
    site = make_site()
    site.crawl("/hat")
    site.clock.advance(hours=2)
    site.origin.answers(404, headers={CONTROL: word})
    site.crawl("/hat")
    site.clock.advance(seconds=10)

    assert not site.crawl("/hat").from_storage


def test_a_hit_has_no_header_that_lets_a_shared_cache_keep_it(make_site):
    site = make_site()
    keeping = ["CDN-Cache-Control", "Surrogate-Control", "Edge-Control", "Akamai-Cache-Control"]
    headers = dict.fromkeys(keeping, "max-age=9999") | {"X-Accel-Expires": "9999"}
    headers["Expires"] = "Fri, 15 Jan 2100 08:00:00 GMT"
    site.origin.answers(404, headers={**headers, CONTROL: "public, s-maxage=9999"})
    site.crawl("/hat")

    hit = site.crawl("/hat").headers

    assert hit.getlist(CONTROL) == ["private"]
    assert [name for name in headers if name in hit] == []


def test_a_body_that_may_be_encoded_anew_has_a_weak_etag(make_site):
    site = make_site()
    site.origin.answers(404, headers={"ETag": '"v1"'})
    site.crawl("/hat")

    assert site.crawl("/hat", headers=GZIP).headers["ETag"] == 'W/"v1"'


@pytest.mark.parametrize("encoding", [{}, {"Content-Encoding": "gzip"}])
def test_no_transform_keeps_the_origins_bytes_and_etag(make_site, encoding):
    site, sent = make_site(), gzip.compress(BODY, 1) if encoding else BODY
    site.origin.answers(404, sent, {CONTROL: "no-transform", "ETag": '"v1"', **encoding})
    site.crawl("/hat", headers=GZIP)

    hit = site.crawl("/hat", headers=GZIP)

    assert (hit.from_storage, hit.body, hit.headers["ETag"]) == (True, sent, '"v1"')
    assert hit.headers[CONTROL] == "private, no-transform"
    assert hit.headers.get("Content-Encoding") == encoding.get("Content-Encoding")
