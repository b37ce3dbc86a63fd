"""Tell a sitemap's format from its content, and stream the URLs that it lists."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

from ..errors import SitemapError
from .batch import Batch
from .text_formats import parse_text
from .unpack import peek, read_chunks, unpacked
from .xml_formats import parse_xml

__all__ = ["MAX_BYTES", "Batch", "parse"]

MAX_BYTES = 256 * 1024 * 1024

_HEAD_BYTES = 1024
_DECLARES_UNICODE = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']utf""", re.IGNORECASE)


def parse(file: IO[bytes]) -> Iterator[Batch]:
    """Yield a batch, which may be empty, for every 32 KB or so of a seekable file.

    SitemapError can come after some batches: the listing is whole only once the last is out.
    """
    try:
        # Unpacking is far cheaper than parsing, so an oversized file is refused before any work.
        for _ in unpacked(read_chunks(file), MAX_BYTES):
            pass
        file.seek(0)
        yield from _parse_content(unpacked(read_chunks(file), MAX_BYTES))
    except UnicodeError as error:
        raise SitemapError("is not valid Unicode text; save it as UTF-8") from error
    except OSError as error:
        raise SitemapError(f"could not be read: {error.strerror}") from error


def _parse_content(chunks: Iterator[bytes]) -> Iterator[Batch]:
    head, chunks = peek(chunks, _HEAD_BYTES)
    encoding = json.detect_encoding(head)
    recoded = encoding != "utf-8"
    if recoded:
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding))

    head, chunks = peek(_without_leading_space(chunks), _HEAD_BYTES)
    if not head:
        raise SitemapError("is empty")
    if not head.startswith(b"<"):
        return parse_text(chunks)
    # A declaration of UTF-16 that can be read as ASCII is wrong, and .NET writes many.
    return parse_xml(chunks, "utf-8" if recoded or _DECLARES_UNICODE.match(head) else None)


def _without_leading_space(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return chain([next(filter(None, map(bytes.lstrip, chunks)), b"")], chunks)
