"""Durations, shares and dates, as people write them."""

from datetime import datetime, timezone

from ..settings.loading import UNITS

_DAY_S = 86_400


def duration(ms: int) -> str:
    """In the largest unit that says it exactly."""
    unit = next(unit for unit, size in UNITS.items() if ms % size == 0)
    return f"{ms // UNITS[unit]}{unit}" if ms else "0s"


def window(fresh_ms: int, max_fresh_ms: int | None, growth: float | None = None) -> str:
    if max_fresh_ms is None:
        return duration(fresh_ms)
    rate = "" if growth is None else f" by {duration(round(growth * _DAY_S) * 1000)} a day"
    return f"{duration(fresh_ms)} growing{rate} to {duration(max_fresh_ms)}"


def percent(part: int, whole: int, places: int = 1) -> str:
    """Never rounds some down to none, or most up to all."""
    if not whole:
        return "-"
    share, least = part / whole, 10.0 ** -(places + 2)
    if 0 < share < least / 2:
        return f"<{least:.{places}%}"
    if 1 - least / 2 <= share < 1:
        return f">{1 - least:.{places}%}"
    return f"{share:.{places}%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def period(first_ms: int, last_ms: int) -> str:
    first, last = (datetime.fromtimestamp(ms / 1000, timezone.utc) for ms in (first_ms, last_ms))
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
