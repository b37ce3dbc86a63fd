"""What replay needs from one line of a log, and the spellings that the formats share."""

import re
from collections.abc import Callable

from msgspec import Struct

MAX_LINE_LENGTH = 65_536
_ESCAPE = re.compile(r'\\(?:x([0-9A-Fa-f]{2})|(["\\]))')


class Line(Struct, array_like=True, gc=False):
    at: int
    method: str
    target: str
    status: int
    agent: str
    host: str = ""  # with the scheme before it, if the log has one
    anonymous: bool = True
    from_edge: bool = False  # a CDN or proxy answered by itself, so the origin never saw it


Parse = Callable[[str], Line]  # raises ValueError for a line in another format


def split_request(request: str) -> tuple[str, str]:
    """The method and the target of "GET /hat HTTP/1.1"."""
    method, _, rest = request.partition(" ")
    return method, rest.rpartition(" HTTP/")[0] or rest


def respell_escapes(text: str) -> str:
    """Turns Apache's and nginx's backslash escapes into the percent-escapes of the same bytes."""
    return _ESCAPE.sub(lambda match: "%" + (match[1] or f"{ord(match[2]):X}"), text)
