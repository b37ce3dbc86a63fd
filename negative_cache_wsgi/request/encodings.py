"""Content encodings: what a client accepts, and undoing the origin's gzip."""

import gzip
import io
import zlib
from functools import lru_cache

from werkzeug.http import parse_accept_header

from .variables import Variables

GZIP_NAMES = ("gzip", "x-gzip")


@lru_cache(maxsize=256)
def _accepts(header: str, encoding: str) -> bool:
    return parse_accept_header(header.lower())[encoding] > 0


def accepts(request: Variables, encoding: str) -> bool:
    header = request.get("HTTP_ACCEPT_ENCODING", "")
    return len(header) < 256 and _accepts(header, encoding)


def gunzip(data: bytes, limit: int) -> bytes | None:
    """Up to `limit` bytes of the content, or None if it is broken or cut short."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit)
    except (OSError, EOFError, zlib.error):
        return None
