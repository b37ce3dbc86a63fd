"""The three windows, who is answered, and what a hit looks like. Each runs on every store."""

import gzip

import pytest

from ..support.site import BINGBOT, BODY, BROWSER, GOOGLEBOT_MOBILE, SHOP

GZIP = {"Accept-Encoding": "gzip, br"}


def test_a_fresh_entry_answers_without_the_origin(site):
    assert not site.crawl("/old-hat").from_storage
    site.clock.advance(minutes=10)

    reply = site.crawl("/old-hat")

    assert (reply.status, reply.body) == (404, BODY)
    assert reply.headers["Age"] == "600"
    assert reply.headers["Cache-Status"] == "negative-cache; hit; ttl=3000"
    assert site.origin.requests == ["GET /old-hat"]
    assert site.counted() == {
        "bot_serve.origin.miss.googlebot": 1,
        "origin_fetch.miss": 1,
        "prerender_ops.negative_cache.stored": 1,
        "bot_serve.negative.negative.googlebot": 1,
    }
    assert site.tally.timings == [600_000]


@pytest.mark.parametrize("hours", [6, -1])
def test_an_entry_past_its_life_or_from_the_future_is_stored_again(site, hours):
    site.crawl("/old-hat")
    site.clock.advance(hours=hours)

    assert not site.crawl("/old-hat").from_storage
    assert site.crawl("/old-hat").from_storage
    assert site.outcomes == {"stored": 2}


def test_the_fresh_window_grows_by_an_hour_for_each_day_dead(make_site, store):
    site = make_site(max_fresh_ms=4 * 3_600_000, **store)
    site.crawl("/old-hat")
    for days_later, hours in [(2, 3), (8, 4)]:
        site.clock.advance(days=days_later)
        site.crawl("/old-hat")
        assert site.crawl("/old-hat").headers["Cache-Status"].endswith(f"ttl={hours * 3600}")

    site.cache.purge(f"{SHOP}/old-hat")
    site.crawl("/old-hat")
    assert site.crawl("/old-hat").headers["Cache-Status"].endswith("ttl=3600")


@pytest.mark.parametrize(
    "request_",
    [
        {"agent": BROWSER},
        {"agent": ""},
        {"method": "POST"},
        {"headers": {"Cookie": "id=1"}},
        {"headers": {"Authorization": "Bearer x"}},
        {"REMOTE_USER": "admin"},
    ],
)
def test_other_requests_go_to_the_origin_untouched(make_site, request_):
    site = make_site()
    site.crawl("/old-hat")
    before = site.counted()

    assert not site.crawl("/old-hat", **request_).from_storage
    assert site.counted() == before


def test_all_clients_answers_a_request_without_a_user_agent(make_site):
    site = make_site(all_clients=True)
    site.crawl("/old-hat", agent="")

    assert site.crawl("/old-hat", agent=BROWSER).from_storage
    assert site.counted("bot_serve.negative.negative.") == {"other": 1}


def test_the_first_route_that_matches_decides(make_site):
    site = make_site(
        routes=[
            {"exact": "/p/keep"},
            {"prefix": "/p/", "negative_cache": True},
            {"contains": "/café/", "negative_cache": True},
        ]
    )
    paths = ["/p/keep", "/p/keeper", "/x/caf%C3%A9/1", "/other", "/other?/p/"]
    for path in paths:
        site.crawl(path)

    assert [p for p in paths if site.crawl(p).from_storage] == ["/p/keeper", "/x/caf%C3%A9/1"]


def test_when_off_nothing_is_stored_or_opened(make_site, tmp_path):
    site = make_site(enabled=False, sync=False)
    site.crawl("/old-hat")

    assert not site.crawl("/old-hat").from_storage
    assert site.counted() == {}
    assert not (tmp_path / "cache.sqlite3").exists()


def test_each_device_has_its_entry_and_a_live_page_loses_both(site):
    site.crawl("/old-hat")
    assert not site.crawl("/old-hat", agent=GOOGLEBOT_MOBILE).from_storage
    assert site.crawl("/old-hat", agent=GOOGLEBOT_MOBILE).from_storage
    assert site.crawl("/old-hat").from_storage

    site.clock.advance(hours=2)
    site.origin.answers(200)
    site.crawl("/old-hat")

    assert site.crawl("/old-hat", agent=GOOGLEBOT_MOBILE).status == 200


def test_device_independent_shares_one_entry(make_site):
    site = make_site(device_independent=True)
    site.crawl("/old-hat")

    assert site.crawl("/old-hat", agent=GOOGLEBOT_MOBILE).from_storage


def test_an_excluded_crawler_stores_confirms_and_drops_for_the_others(make_site, store):
    site = make_site(exclude_bots=["GOOGLEBOT"], **store)
    site.crawl("/old-hat")
    site.clock.advance(minutes=50)
    assert not site.crawl("/old-hat", agent="Googlebot-Image/1.0").from_storage
    assert site.crawl("/old-hat", agent=BINGBOT).headers["Age"] == "0"

    site.origin.answers(200)
    site.crawl("/old-hat")

    assert site.crawl("/old-hat", agent=BINGBOT).status == 200
    assert site.outcomes == {"stored": 1, "bot-excluded": 2, "excluded-live": 1}


def test_a_clients_head_is_answered_and_can_confirm_or_raise_a_doubt(make_site):
    site = make_site(exclude_bots=["bingbot"])
    site.crawl("/old-hat", method="HEAD")
    assert not site.crawl("/old-hat").from_storage

    site.clock.advance(minutes=50)
    site.crawl("/old-hat", method="HEAD", agent=BINGBOT)

    reply = site.crawl("/old-hat", method="HEAD")
    assert (reply.status, reply.body, reply.headers["Age"]) == (404, b"", "0")
    assert reply.headers["Content-Length"] == str(len(BODY))

    site.origin.answers(200)
    site.crawl("/old-hat", method="HEAD", agent=BINGBOT)
    assert site.crawl("/old-hat").status == 200


def test_confirmations_alone_never_keep_a_body_past_twice_its_life(make_site):
    site = make_site(exclude_bots=["bingbot"])
    site.crawl("/old-hat")
    for _ in range(3):
        site.clock.advance(hours=4)
        site.crawl("/old-hat", method="HEAD", agent=BINGBOT)

    assert not site.crawl("/old-hat").from_storage


def test_a_hit_keeps_end_to_end_headers_only(make_site):
    site = make_site()
    sent = {"X-Robots-Tag": "noindex", "Connection": "X-Hop", "X-Hop": "1", "Date": "x", "Age": "9"}
    site.origin.answers(410, headers=sent)
    site.crawl("/old-hat")

    reply = site.crawl("/old-hat")

    assert reply.status == 410
    assert dict(reply.headers) == {
        "Content-Type": "text/html",
        "X-Robots-Tag": "noindex",
        "Vary": "Accept-Encoding",
        "Content-Length": str(len(BODY)),
        "Cache-Control": "private",
        "Age": "9",
        "Cache-Status": "negative-cache; hit; ttl=3600",
    }


@pytest.mark.parametrize("origin_gzips", [False, True])
@pytest.mark.parametrize(
    ("accepted", "encoding"),
    [
        ("gzip", "gzip"),
        ("br, GZIP;q=0.5", "gzip"),
        ("*", "gzip"),
        ("gzip;q=0, *", None),
        ("br", None),
        ("", None),
    ],
)
def test_a_hit_is_encoded_for_its_own_client(make_site, origin_gzips, accepted, encoding):
    site = make_site()
    if origin_gzips:
        site.origin.answers(404, gzip.compress(BODY), {"Content-Encoding": "gzip"})
    site.crawl("/old-hat", headers=GZIP)

    reply = site.crawl("/old-hat", headers={"Accept-Encoding": accepted})

    assert reply.from_storage
    assert (reply.headers.get("Content-Encoding"), reply.content) == (encoding, BODY)
    assert reply.headers["Content-Length"] == str(len(reply.body))


def test_an_encoding_that_cannot_be_undone_goes_only_to_clients_that_accept_it(make_site):
    site = make_site()
    site.origin.answers(404, b"brotli bytes", {"Content-Encoding": "br"})
    site.crawl("/old-hat", headers=GZIP)

    reply = site.crawl("/old-hat", headers=GZIP)

    assert reply.from_storage
    assert (reply.headers["Content-Encoding"], reply.body) == ("br", b"brotli bytes")
    assert not site.crawl("/old-hat", headers={"Accept-Encoding": "gzip"}).from_storage


def test_explain_says_what_would_happen_and_changes_nothing(make_site):
    site = make_site(routes=[{"prefix": "/p/", "negative_cache": True}], exclude_bots=["bingbot"])

    def outcome(path, *agent):
        return site.cache.explain(SHOP + path, *agent)["outcome"]

    site.lists("/p/listed")
    assert [outcome(p) for p in ("/x", "/p/1", "/p/listed")] == [
        "no-route",
        "miss",
        "guarded-listed",
    ]
    site.crawl("/p/1", headers={"X-Forwarded-Proto": "https"})
    before = site.counted()
    assert [outcome("/p/1", agent) for agent in (BROWSER, BINGBOT)] == [
        "not-a-crawler",
        "bot-excluded",
    ]
    site.clock.advance(hours=2)

    explained = site.cache.explain(f"{SHOP}/p/1")

    assert (explained["answered_by"], explained["outcome"]) == ("storage", "stale")
    assert (explained["status"], explained["age_ms"]) == (404, 7_200_000)
    assert (site.counted(), len(site.origin.requests)) == (before, 1)


def test_explain_points_to_an_entry_that_a_tls_proxy_put_under_http(make_site):
    site = make_site()
    site.crawl("/old-hat", base="http://shop.example")

    assert (
        "entry for http://shop.example/old-hat" in site.cache.explain(f"{SHOP}/old-hat")["reason"]
    )
