"""Types and encodings: what a client accepts, and undoing the origin's gzip."""

import gzip
import io
import zlib
from functools import lru_cache
from operator import itemgetter

from werkzeug.http import parse_accept_header

from .variables import Variables

GZIP_NAMES = ("gzip", "x-gzip")
_HTML = ("text/html", "application/xhtml+xml", "text/*", "*/*")


@lru_cache(maxsize=256)
def _accepts(header: str, encoding: str) -> bool:
    return parse_accept_header(header.lower())[encoding] > 0


def accepts(request: Variables, encoding: str) -> bool:
    header = request.get("HTTP_ACCEPT_ENCODING", "")
    return len(header) < 256 and _accepts(header, encoding)


def other_type_wanted(request: Variables) -> str:
    """The Accept header, unless its first choice is HTML. An app may have only HTML for a URL."""
    header: str = request.get("HTTP_ACCEPT", "")
    return "" if len(header) < 256 and _prefers_html(header) else header


@lru_cache(maxsize=256)
def _prefers_html(header: str) -> bool:
    # One by one, since werkzeug would sort those of equal quality by how specific they are.
    choices = (choice for item in header.lower().split(",") for choice in parse_accept_header(item))
    first, quality = max(choices, key=itemgetter(1), default=("*/*", 1))
    return quality > 0 and first.partition(";")[0] in _HTML


def gunzip(data: bytes, limit: int) -> bytes | None:
    """Up to `limit` bytes of the content, or None if it is broken or cut short."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit)
    except (OSError, EOFError, zlib.error):
        return None
