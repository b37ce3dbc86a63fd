"""What the origin's own headers say about keeping its response. The strictest word counts."""

import re
from collections.abc import Iterator

from werkzeug.http import parse_date

from .entry import Lifetime
from .headers import ResponseHead

_UNLIMITED_MS = 2**53
_FORBID_STALE = ("must-revalidate", "proxy-revalidate", "s-maxage")


def lifetime_of(head: ResponseHead, now: int) -> Lifetime | None:
    limit_ms = min(_limits_ms(head, now), default=None)
    no_stale = not head.directives.keys().isdisjoint(_FORBID_STALE)
    if limit_ms is None:
        return Lifetime(_UNLIMITED_MS, _UNLIMITED_MS, no_stale) if no_stale else None
    fresh_ms = max(0, limit_ms - head.age_s * 1000)
    stale_ms = min(map(_ms, head.directives.get("stale-while-revalidate", ())), default=0)
    return Lifetime(fresh_ms, fresh_ms + stale_ms, no_stale)


def stricter(one: Lifetime | None, other: Lifetime | None) -> Lifetime | None:
    if one is None or other is None:
        return one or other
    fresh_ms, life_ms = min(one.fresh_ms, other.fresh_ms), min(one.life_ms, other.life_ms)
    return Lifetime(fresh_ms, life_ms, one.no_stale or other.no_stale)


def _limits_ms(head: ResponseHead, now: int) -> Iterator[int]:
    for name in ("max-age", "s-maxage"):
        yield from map(_ms, head.directives.get(name, ()))
    sent = next(filter(None, map(parse_date, head.values("date"))), None)
    for expires in map(parse_date, head.values("expires")):
        # One that is no date, such as "0", lies in the past (RFC 9111, 5.3).
        start = sent.timestamp() if sent else now / 1000
        yield round((expires.timestamp() - start) * 1000) if expires else 0


def _ms(seconds: str) -> int:
    """0 for what is no number. Surrogate-Control may add to one, as in "30+600"."""
    digits = re.match(r"[0-9]{1,12}", seconds.strip('" '))
    return int(digits[0]) * 1000 if digits else 0
