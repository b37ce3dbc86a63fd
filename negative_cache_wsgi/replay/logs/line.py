"""What replay needs from one line of a log, and the spellings that the formats share."""

import re
from collections.abc import Callable
from datetime import datetime, timezone
from functools import lru_cache

import msgspec

MAX_LINE_LENGTH = 65_536
_ESCAPE = re.compile(r'\\(?:x([0-9A-Fa-f]{2})|(["\\]))')
# Not strptime's %b, which follows the locale.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_common_time = re.compile(r"(\d\d)/(\w{3})/(\d{4}):([\d:.]+) ?(.*)").fullmatch
# The years 1973 to 5138. The range is a thousandfold, so a number fits it in one unit only.
_EARLIEST_MS, _LATEST_MS = 10**11, 10**14


class Line(msgspec.Struct, gc=False):
    at: int
    method: str
    target: str
    status: int
    agent: str
    host: str = ""  # with the scheme before it, if the log has one
    anonymous: bool = True
    from_edge: bool = False  # a CDN or proxy answered by itself, so the origin never saw it
    from_shield: bool = False  # a CDN's inner tier wrote it, and the outer tier may have too
    request_id: str = ""


Parse = Callable[[str], Line]  # raises ValueError for a line in another format


def split_request(request: str) -> tuple[str, str]:
    """The method and the target of "GET /hat HTTP/1.1"."""
    method, _, rest = request.partition(" ")
    return method, rest.rpartition(" HTTP/")[0] or rest


@lru_cache(maxsize=1)  # Each format that is tried asks for it.
def respell_escapes(text: str) -> str:
    """Turns Apache's and nginx's backslash escapes into the percent-escapes of the same bytes."""
    return _ESCAPE.sub(lambda match: "%" + (match[1] or f"{ord(match[2]):X}"), text)


def to_ms(time: str) -> int:
    """Takes the common log format, ISO 8601 or a number. Raises ValueError for anything else.

    A time without a zone is UTC.
    """
    time = time.strip("[]")  # Apache's %t
    if common := _common_time(time):
        day, month, year, clock, zone = common.groups()
        time = f"{year}-{_MONTHS.index(month.lower()) + 1:02}-{day}T{clock}{zone}"
    if time[4:5] not in ("-", "/"):
        return _from_number(float(time))
    try:
        moment = msgspec.convert(time.replace("/", "-"), datetime)
    except msgspec.ValidationError:
        raise ValueError("not in ISO 8601") from None
    ms = round((moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp() * 1e3)
    if not 0 <= ms < _LATEST_MS:
        raise ValueError("no log is from that year")
    return ms


def _from_number(number: float) -> int:
    """Seconds, milliseconds, microseconds or nanoseconds."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if _EARLIEST_MS * per_second <= number * 1000 < _LATEST_MS * per_second:
            return round(number * 1000 / per_second)
    raise ValueError("not a time since 1970")
