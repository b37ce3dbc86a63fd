"""Reads a duration as people write it, for settings and commands alike."""

import re
from fractions import Fraction

from . import DAY_MS, HOUR_MS, MINUTE_MS

UNITS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": 1000, "ms": 1}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?(ms|[dhms]) ?"
_MOST_DAYS = 3650


def parse_duration(text: str) -> int:
    spelt = text.strip().lower()
    if spelt != "0" and not re.fullmatch(f"(?:{_PART})+", spelt):
        raise ValueError(f"{text!r} is not a duration. Write one such as 90s, 30m, 1h30m or 7d.")
    total = int(sum(Fraction(amount) * UNITS[unit] for amount, unit in re.findall(_PART, spelt)))
    if total > _MOST_DAYS * DAY_MS:
        raise ValueError(f"{text!r} is too long. The most is {_MOST_DAYS}d.")
    return total
