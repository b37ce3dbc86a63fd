"""The rules, as tables: each row changes one thing, or sets two reasons against each other."""

import pytest
from msgspec.structs import replace

from negative_cache_wsgi.request.crawlers import Crawler
from negative_cache_wsgi.request.header_facts import HeaderFacts
from negative_cache_wsgi.request.page import Page
from negative_cache_wsgi.request.routes import NO_ROUTE
from negative_cache_wsgi.rules import decisions as d
from negative_cache_wsgi.rules import leases
from negative_cache_wsgi.rules.clients import Scope, is_crawl
from negative_cache_wsgi.rules.effects import effect_of
from negative_cache_wsgi.rules.entry import Ban, Bans, Blindness, Entry, Epoch, Lifetime, Record
from negative_cache_wsgi.rules.headers import ResponseHead
from negative_cache_wsgi.rules.refusals import head_refusal
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS, Route, Settings

ARMED = Settings(enabled=True, dry_run=False, audit_share=0)
CRAWLER = Crawler("googlebot", mobile=False, excluded=False, discovers=True)
EXCLUDED = replace(CRAWLER, excluded=True)
EPOCH = Epoch(b"now")
T = 1000 * DAY_MS
ENTRY = Entry(404, EPOCH.token, T, stored_at=T, dead_since=T, witnesses={"googlebot": T})
CACHED = Route(prefix="/", negative_cache=True)


@pytest.mark.parametrize(
    ("crawler", "method", "anonymous", "expected"),
    [
        (CRAWLER, "GET", True, True),
        (CRAWLER, "HEAD", True, True),
        (EXCLUDED, "GET", True, True),
        (None, "GET", True, False),
        (CRAWLER, "POST", True, False),
        (CRAWLER, "GET", False, False),
    ],
)
def test_what_is_a_crawl(crawler, method, anonymous, expected):
    assert is_crawl(crawler, method, anonymous) is expected


@pytest.mark.parametrize(
    ("enabled", "route", "staging", "expected"),
    [
        (True, CACHED, False, None),
        (True, CACHED, True, d.STAGING),
        (True, Route(prefix="/"), True, d.ROUTE_NOT_CACHED),
        (False, Route(prefix="/"), True, d.DISABLED),
        (False, NO_ROUTE, True, d.NO_ROUTE_MATCHES),
    ],
)
def test_which_crawls_bypass_the_store(enabled, route, staging, expected):
    page = Page(
        "https://shop.example", "shop.example", "/", route, facts=HeaderFacts(staging=staging)
    )

    assert Scope(Settings(enabled=enabled)).bypass(page) is expected


def decide(hours=0, guard="clear", crawler=CRAWLER, epoch=(), settings=(), record=(), **entry):
    return d.decide(
        replace(ARMED, **dict(settings)),
        Record(b"", **dict(record)),
        replace(ENTRY, **entry),
        replace(EPOCH, **dict(epoch)),
        guard,
        crawler,
        Page("https://shop.example", "shop.example", "/hats/red", CACHED),
        T + round(hours * HOUR_MS),
    )


DRY = {"dry_run": True}
GROWING = {"max_fresh_ms": 90 * DAY_MS, "fresh_growth": 1}
LATER = {"token": b"later"}
OUTAGE = {"bans": Bans(1, (Ban("outage", T + 1, since=T, number=1),))}
SUSPICION = {"bans": Bans(1, (Ban("suspicion", T + 1, since=T, number=1),))}
HATS, CAPS = ({"bans": Bans(1, (Ban("invalidation", T, 0, it, 1),))} for it in ("/hats/", "/caps/"))
OLD = {"dead_since": T - DAY_MS}
AUDITING = {**GROWING, "audit_share": 1}
BLIND = {"blindness": {"/": Blindness(2**62, 2**62)}}
BING = replace(CRAWLER, name="bingbot")


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, d.FRESH),
        ({"hours": 0.999}, d.FRESH),
        ({"hours": 1}, d.STALE),
        ({"hours": 5.999}, d.STALE),
        ({"hours": 6}, d.EXPIRED),
        ({"hours": -1}, d.EXPIRED),
        ({"stored_at": T - 12 * HOUR_MS}, d.EXPIRED),
        ({"status": 403}, d.MISS),
        ({"dry_only": True}, d.MISS),
        ({"dry_only": True, "settings": DRY}, d.WOULD_SERVE),
        ({"hours": 1, "settings": DRY}, d.WOULD_REVALIDATE),
        ({"crawler": EXCLUDED, "settings": DRY}, d.EXCLUDED),
        ({"guard": "error", "crawler": EXCLUDED}, d.GUARD_ERROR),
        ({"guard": "target"}, d.GUARDED_TARGET),
        ({"guard": "listed"}, d.GUARDED_LISTED),
        ({"epoch": LATER, "guard": "listed"}, d.STORE_LOST),
        ({"hours": 6, "epoch": LATER}, d.MISS),
        ({"epoch": HATS}, d.INVALIDATED),
        ({"epoch": CAPS}, d.FRESH),
        ({"epoch": HATS, "bans_seen": 1}, d.FRESH),
        ({"release": "1", **OLD}, d.FRESH),
        ({"epoch": OUTAGE, **OLD}, d.IN_OUTAGE),
        ({"epoch": OUTAGE, "checked_at": T - 1}, d.FRESH),
        ({"epoch": SUSPICION}, d.IN_OUTAGE),
        ({"epoch": SUSPICION, **OLD}, d.FRESH),
        ({"hours": 6, "settings": AUDITING, **OLD}, d.FRESH),
        ({"hours": 6.001, "settings": AUDITING, **OLD}, d.AUDIT),
        ({"hours": 7, "settings": {**AUDITING, **DRY}, **OLD}, d.AUDIT),
        ({"doubted_from": T + HOUR_MS}, d.FRESH),
        ({"doubted_from": T + HOUR_MS, "hours": 1}, d.DOUBTED),
        ({"doubted_from": T + DAY_MS}, d.DOUBTED),
        ({"release": "1", "epoch": OUTAGE}, d.OTHER_RELEASE),
        ({"epoch": OUTAGE, "guard": "listed"}, d.IN_OUTAGE),
        ({"epoch": BLIND}, d.FRESH),
        ({"epoch": BLIND, "hours": 1}, d.BLIND),
        ({"epoch": BLIND, "checked_by": "HEAD"}, d.BLIND),
        ({"doubted_from": T, "record": {"disputed_at": T}}, d.DOUBTED),
        ({"record": {"disputed_at": T}, "settings": DRY}, d.DISPUTED),
        ({"record": {"disputed_at": T - DAY_MS}, "dead_since": T - DAY_MS}, d.FRESH),
        ({"record": {"disputed_at": T - 14 * DAY_MS}}, d.FRESH),
        ({"crawler": BING, "hours": 0.999}, d.FRESH),
        ({"crawler": BING, "hours": 1}, d.NEW_CRAWLER),
        ({"crawler": BING, "record": {"fell_at": T}}, d.NEW_CRAWLER),
        ({"crawler": BING, "hours": 1, "witnesses": {"bingbot": T - 22 * HOUR_MS}}, d.STALE),
        ({"crawler": BING, "hours": 1, "witnesses": {"bingbot": T - 23 * HOUR_MS}}, d.NEW_CRAWLER),
        ({"hours": 0.5, "lifetime": Lifetime(1000, HOUR_MS)}, d.STALE),
        ({"hours": 0.5, "lifetime": Lifetime(1000, 1000)}, d.EXPIRED),
        ({"hours": 1, "lifetime": Lifetime(DAY_MS, DAY_MS, no_stale=True)}, d.EXPIRED),
        ({"hours": 240, "settings": GROWING, "dead_since": T - 10 * DAY_MS}, d.FRESH),
        ({"hours": 241, "settings": GROWING, "dead_since": T - 10 * DAY_MS}, d.EXPIRED),
    ],
    ids=str,
)
def test_whether_an_entry_answers(case, expected):
    assert decide(**case) is expected


@pytest.mark.parametrize(
    ("decision", "method", "status", "expected"),
    [
        (d.MISS, "GET", 404, "store"),
        (d.MISS, "HEAD", 404, "keep"),
        (d.MISS, "GET", 200, "drop"),
        (d.MISS, "GET", 301, "drop"),
        (d.MISS, "HEAD", 200, "doubt"),
        (d.MISS, "GET", 503, "keep"),
        (d.EXPIRED, "HEAD", 404, "confirm"),
        (d.GUARD_ERROR, "GET", 404, "keep"),
        (d.STALE, "HEAD", 410, "confirm"),
        (d.STALE, "HEAD", 200, "drop"),
        (d.STALE, "GET", 404, "store"),
        (d.WOULD_SERVE, "GET", 404, "keep"),
        (d.WOULD_SERVE, "GET", 200, "mark-alive"),
        (d.WOULD_REVALIDATE, "GET", 404, "confirm"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_what_a_response_does(decision, method, status, expected):
    assert (
        effect_of(ARMED, decision, ENTRY, EPOCH, Blindness(), method, status, False, T) == expected
    )


@pytest.mark.parametrize(
    ("own", "plain", "expected"),
    [
        (None, None, (None, d.MISS)),
        ("fresh", None, ("own", d.FRESH)),
        (None, "fresh", ("plain", d.FRESH)),
        ("stale", "fresh", ("plain", d.FRESH)),
        (None, "stale", (None, d.MISS)),
        ("stale", "stale", ("own", d.STALE)),
    ],
)
def test_which_entry_an_altered_request_goes_by(own, plain, expected):
    checked = {"fresh": T, "stale": T - 2 * HOUR_MS}
    own = own and replace(ENTRY, checked_at=checked[own], variant=b"own")
    plain = plain and replace(ENTRY, checked_at=checked[plain], variant=b"plain")
    page = Page("https://shop.example", "shop.example", "/", CACHED, altered=True)

    entry, decision = d.choose(ARMED, Record(b""), own, plain, EPOCH, "clear", CRAWLER, page, T)

    assert (entry and entry.variant.decode(), decision) == expected


@pytest.mark.parametrize(
    ("left_ms", "held"), [(-1, False), (0, False), (1, True), (2000, True), (2001, False)]
)
def test_how_long_any_lease_holds(left_ms, held):
    assert leases.is_held(left_ms, 1000) is held


def test_the_order_of_refusals():
    headers = {
        "has-cookie": ("Set-Cookie", "a=1"),
        "private": ("Cache-Control", "private"),
        "no-store": ("Cache-Control", "no-store"),
        "no-cache": ("Cache-Control", "no-cache"),
        "no-lifetime": ("Expires", "0"),
        "vary-all": ("Vary", "*"),
        "oversize": ("Content-Length", "9999999"),
    }
    order = [*list(headers)[:-1], "skipped-listed", "capture-busy", "oversize", None]
    for first, expected in enumerate(order):
        left = order[first:]
        head = ResponseHead("404 Not Found", [headers[name] for name in left if name in headers])
        guard = "listed" if "skipped-listed" in left else "clear"

        assert head_refusal(ARMED, head, guard, "capture-busy" not in left, T) == expected


@pytest.mark.parametrize(
    ("entry", "taken"),
    [
        ({}, True),
        ({"checking_until": 1000}, True),
        ({"checking_until": 1001}, False),
        ({"checking_until": HOUR_MS}, True),  # from a clock that was wrong
        ({"checked_at": 500}, False),
    ],
    ids=str,
)
def test_who_gets_the_lease(entry, taken):
    leased = leases.leased(ARMED, replace(ENTRY, **entry), seen=ENTRY, now=1000)

    assert (leased and leased.checking_until) == (31_000 if taken else None)
