"""Durations, shares and dates, as people write them."""

import re
from datetime import datetime, timezone
from fractions import Fraction

from ..settings import DAY_MS, HOUR_MS, MINUTE_MS

_UNITS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": 1000, "ms": 1}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?(ms|[dhms]) ?"
_LONGEST_MS = 3650 * DAY_MS


def parse_duration(text: str) -> int:
    spelt = text.strip().lower()
    if spelt != "0" and not re.fullmatch(f"(?:{_PART})+", spelt):
        raise ValueError(f"{text!r} is not a duration. Write one such as 90s, 30m, 1h30m or 7d.")
    total = int(sum(Fraction(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, spelt)))
    if total > _LONGEST_MS:
        raise ValueError(f"{text!r} is too long. The most is {duration(_LONGEST_MS)}.")
    return total


def duration(ms: int) -> str:
    """In the largest unit that says it exactly."""
    unit = next(unit for unit, size in _UNITS.items() if ms % size == 0)
    return f"{ms // _UNITS[unit]}{unit}" if ms else "0s"


def window(fresh_ms: int, max_fresh_ms: int | None) -> str:
    growth = "" if max_fresh_ms is None else f" growing to {duration(max_fresh_ms)}"
    return duration(fresh_ms) + growth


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
