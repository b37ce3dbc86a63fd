"""Durations, shares and dates, as people write them."""

from datetime import datetime, timezone

from ..settings import MINUTE_MS
from ..settings.durations import UNITS


def duration(ms: int) -> str:
    """In the largest unit that says it exactly."""
    unit = next(unit for unit, size in UNITS.items() if ms % size == 0)
    return f"{ms // UNITS[unit]}{unit}" if ms else "0s"


def window(fresh_ms: int, max_fresh_ms: int | None, growth: float | None = None) -> str:
    if max_fresh_ms is None:
        return duration(fresh_ms)
    rate = "" if growth is None else f" by {duration(round(growth * 24 * 60) * MINUTE_MS)} a day"
    return f"{duration(fresh_ms)} growing{rate} to {duration(max_fresh_ms)}"


def percent(part: int, whole: int) -> str:
    """Never rounds some down to none, or most up to all."""
    if not whole:
        return "-"
    text = f"{part / whole:.1%}"
    if part not in (0, whole):
        return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text)
    return text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def period(first_ms: int, last_ms: int) -> str:
    first, last = (datetime.fromtimestamp(ms / 1000, timezone.utc) for ms in (first_ms, last_ms))
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
