"""What the origin's own headers say about keeping its response. The strictest word counts."""

import re
from collections.abc import Iterator

from werkzeug.http import parse_date

from .entry import Lifetime
from .headers import ResponseHead

_UNLIMITED_MS = 2**53
_FORBID_STALE = ("must-revalidate", "proxy-revalidate", "s-maxage")
# HTTP's three forms (RFC 9110, 5.6.7). `parse_date` alone makes a date of much else.
_HTTP_DATE = re.compile(
    r"[a-z]{3}, \d\d [a-z]{3} \d{4} \d\d:\d\d:\d\d GMT"
    r"|[a-z]{3,6}day, \d\d-[a-z]{3}-\d\d \d\d:\d\d:\d\d GMT"
    r"|[a-z]{3} [a-z]{3} [ \d]\d \d\d:\d\d:\d\d \d{4}",
    re.IGNORECASE | re.ASCII,
)


def lifetime_of(head: ResponseHead, now: int) -> Lifetime | None:
    limit_ms = min(_limits_ms(head, now), default=None)
    no_stale = not head.directives.keys().isdisjoint(_FORBID_STALE)
    if limit_ms is None:
        return Lifetime(_UNLIMITED_MS, _UNLIMITED_MS, no_stale) if no_stale else None
    fresh_ms = max(0, limit_ms - age_s_of(head, now) * 1000)
    stale_ms = min(map(_ms, head.directives.get("stale-while-revalidate", ())), default=0)
    return Lifetime(fresh_ms, fresh_ms + stale_ms, no_stale)


def stricter(one: Lifetime | None, other: Lifetime | None) -> Lifetime | None:
    if one is None or other is None:
        return one or other
    fresh_ms, life_ms = min(one.fresh_ms, other.fresh_ms), min(one.life_ms, other.life_ms)
    return Lifetime(fresh_ms, life_ms, one.no_stale or other.no_stale)


def age_s_of(head: ResponseHead, now: int) -> int:
    """How old the response is as it arrives, by its Age or by its Date (RFC 9111, 4.2.3)."""
    return max(head.age_s, now // 1000 - _sent_ms(head, now) // 1000)


def _limits_ms(head: ResponseHead, now: int) -> Iterator[int]:
    for name in ("max-age", "s-maxage"):
        yield from map(_ms, head.directives.get(name, ()))
    for expires in map(str.strip, head.values("expires")):
        # One that is malformed, such as "0", lies in the past (RFC 9111, 5.3).
        yield _date_ms(expires) - _sent_ms(head, now) if _HTTP_DATE.fullmatch(expires) else 0
    # nginx's own: seconds, or "@" and the time in seconds since 1970.
    for expires in map(str.strip, head.values("x-accel-expires")):
        yield _ms(expires[1:]) - _sent_ms(head, now) if expires.startswith("@") else _ms(expires)


def _sent_ms(head: ResponseHead, now: int) -> int:
    return min(filter(None, map(_date_ms, head.values("date"))), default=now)


def _date_ms(text: str) -> int:
    """0 for what is no date."""
    try:
        date = parse_date(text)
    except OverflowError:
        return 0
    return round(date.timestamp() * 1000) if date else 0


def _ms(seconds: str) -> int:
    """0 for what is no number. Surrogate-Control may add to one, as in "30+600"."""
    digits = re.match(r"[0-9]{1,12}", seconds.strip('" '))
    return int(digits[0]) * 1000 if digits else 0
