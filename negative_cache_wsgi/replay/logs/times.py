"""The times that logs write, as milliseconds since 1970."""

import re
from datetime import datetime, timezone
from functools import lru_cache

import msgspec

from ...settings import HOUR_MS, MINUTE_MS

# Not strptime's %b, which follows the locale.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_AND_ZONE = re.compile(r"(\d\d)/(\w{3})/(\d{4}):(?:\.\d+)?(?: ([+-]\d\d):?(\d\d))?", re.ASCII)
_MINUTES = {f"{h:02}:{m:02}:": h * HOUR_MS + m * MINUTE_MS for h in range(24) for m in range(60)}
_SECONDS = {f"{second:02}": second * 1000 for second in range(61)}
# The years 1973 to 5138. The range is a thousandfold, so a number fits it in one unit only.
_EARLIEST_MS, _LATEST_MS = 10**11, 10**14


@lru_cache(maxsize=256)
def to_ms(time: str | float) -> int:
    """Takes the common log format, ISO 8601 or a number. Raises ValueError for anything else.

    A time without a zone is UTC.
    """
    if not isinstance(time, str):
        return _from_number(time)
    if time[2:3] == "/":
        try:
            midnight = _midnight(time[:12] + time[20:])
            ms = midnight + _MINUTES[time[12:18]] + _SECONDS[time[18:20]]
        except KeyError:
            raise ValueError("no such time of day") from None
    elif time[4:5] == "-":
        try:
            moment = msgspec.convert(time, datetime)
        except msgspec.ValidationError:
            raise ValueError("not in ISO 8601") from None
        ms = _moment_ms(moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc))
    elif time[:1] == "[":  # Apache's %t
        return to_ms(time.strip("[]"))
    else:
        return _from_number(float(time))
    if not 0 <= ms < _LATEST_MS:
        raise ValueError("no log is from that year")
    return ms


@lru_cache(maxsize=1024)
def _midnight(day_and_zone: str) -> int:
    match = _DAY_AND_ZONE.fullmatch(day_and_zone)
    if match is None:
        raise ValueError("not a date")
    day, month, year, hours, minutes = match.groups("00")
    iso = f"{year}-{_MONTHS.index(month.lower()) + 1:02}-{day}T00:00{hours:+>3}:{minutes}"
    return _moment_ms(datetime.fromisoformat(iso))


def _moment_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _from_number(number: float) -> int:
    """Seconds, milliseconds, microseconds or nanoseconds."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if _EARLIEST_MS * per_second <= number * 1000 < _LATEST_MS * per_second:
            return round(number * 1000 / per_second)
    raise ValueError("not a time since 1970")
