"""A file's content as a stream of small chunks: out of its gzip layers, and within a limit."""

import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from ..errors import SitemapError

MAX_BYTES = 256 * 1024 * 1024
CHUNK_BYTES = 32 * 1024
MAX_GZIP_LAYERS = 3

_HEAD_BYTES = 8 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_TEXT = re.compile(rb"[\x01-\x08\x0e-\x1f]")
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


def read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, CHUNK_BYTES), b"")


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough leading bytes to tell a format by, and the rest."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= _HEAD_BYTES:
            break
    return head, chunks


def limited(chunks: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        check_size(size)
        yield chunk


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise SitemapError(
            f"is larger than {MAX_BYTES / 2**20:g} MB; split it into files under a sitemap index"
        )


def unpacked(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The content under any gzip layers. The limit holds for each layer."""
    for _ in range(MAX_GZIP_LAYERS + 1):
        head, chunks = peek(limited(chunks))
        chunks = chain([head], chunks)
        if not head.startswith(_GZIP_MAGIC):
            return chunks
        chunks = _gunzipped(chunks)
    raise SitemapError(f"is gzipped more than {MAX_GZIP_LAYERS} times over")


def _gunzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    member = zlib.decompressobj(_GZIP_FORMAT)
    try:
        for data in chunks:
            while data:
                if member.eof:
                    if not (data := data.lstrip(b"\0\t\n\r ")):
                        break
                    if data[0] != _GZIP_MAGIC[0]:
                        _skip_text(chain([data], chunks))
                        return
                    member = zlib.decompressobj(_GZIP_FORMAT)
                yield member.decompress(data, CHUNK_BYTES)
                data = member.unused_data if member.eof else member.unconsumed_tail
    except zlib.error as error:
        raise SitemapError("is a damaged gzip file") from error
    if not member.eof:
        raise SitemapError("is a gzip file that was cut off")


def _skip_text(chunks: Iterator[bytes]) -> None:
    """Scripts and page caches print comments after a gzip. Anything else may have held URLs."""
    if any(map(_NOT_TEXT.search, chunks)):
        raise zlib.error
