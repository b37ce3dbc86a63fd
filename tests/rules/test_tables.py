"""The rules, as tables: each row changes one thing, or sets two reasons against each other."""

import pytest
from msgspec.structs import replace

from negative_cache_wsgi.request.crawlers import Crawler
from negative_cache_wsgi.request.page import Page
from negative_cache_wsgi.request.routes import NO_ROUTE
from negative_cache_wsgi.request.senders import Sender
from negative_cache_wsgi.rules import decisions as d
from negative_cache_wsgi.rules import leases
from negative_cache_wsgi.rules.clients import bypass, is_crawl
from negative_cache_wsgi.rules.effects import effect_of
from negative_cache_wsgi.rules.entry import Entry, Epoch
from negative_cache_wsgi.rules.headers import ResponseHead
from negative_cache_wsgi.rules.refusals import head_refusal
from negative_cache_wsgi.settings import HOUR_MS, Route, Settings

ARMED = Settings(enabled=True, dry_run=False)
CRAWLER = Crawler("googlebot", mobile=False, excluded=False, discovers=True)
EXCLUDED = replace(CRAWLER, excluded=True)
EPOCH = Epoch(b"now")
ENTRY = Entry(404, EPOCH.token, checked_at=0, stored_at=0, dead_since=0)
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
    page = Page("https://shop.example", "shop.example", "/", route, sender=Sender(staging=staging))

    assert bypass(Settings(enabled=enabled), page) is expected


def decide(hours=0, guard="clear", crawler=CRAWLER, epoch=EPOCH, settings=(), **entry):
    now = round(hours * HOUR_MS)
    rules = replace(ARMED, **dict(settings))
    return d.decide(rules, replace(ENTRY, **entry), epoch, guard, crawler, now)


DRY = {"dry_run": True}
LATER = Epoch(b"later")


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, d.FRESH),
        ({"hours": 0.999}, d.FRESH),
        ({"hours": 1}, d.STALE),
        ({"hours": 5.999}, d.STALE),
        ({"hours": 6}, d.EXPIRED),
        ({"hours": -1}, d.EXPIRED),
        ({"stored_at": -12 * HOUR_MS}, d.EXPIRED),
        ({"status": 403}, d.MISS),
        ({"dry_only": True}, d.MISS),
        ({"dry_only": True, "settings": DRY}, d.WOULD_SERVE),
        ({"hours": 1, "settings": DRY}, d.WOULD_REVALIDATE),
        ({"crawler": EXCLUDED, "settings": DRY}, d.EXCLUDED),
        ({"guard": "error", "crawler": EXCLUDED}, d.GUARD_ERROR),
        ({"guard": "target"}, d.GUARDED_TARGET),
        ({"guard": "listed"}, d.GUARDED_LISTED),
        ({"epoch": LATER, "guard": "listed"}, d.INVALIDATED),
        ({"hours": 6, "epoch": LATER}, d.MISS),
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
        (d.MISS, "HEAD", 200, "keep"),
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
    assert effect_of(ARMED, decision, ENTRY, method, status, False, HOUR_MS) == expected


def test_the_order_of_refusals():
    headers = {
        "has-cookie": ("Set-Cookie", "a=1"),
        "private": ("Cache-Control", "private"),
        "no-store": ("Cache-Control", "no-store"),
        "vary-all": ("Vary", "*"),
        "oversize": ("Content-Length", "9999999"),
    }
    order = [*list(headers)[:-1], "skipped-listed", "capture-busy", "oversize", None]
    for first, expected in enumerate(order):
        left = order[first:]
        head = ResponseHead("404 Not Found", [headers[name] for name in left if name in headers])
        guard = "listed" if "skipped-listed" in left else "clear"

        assert head_refusal(ARMED, head, guard, "capture-busy" not in left) == expected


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
