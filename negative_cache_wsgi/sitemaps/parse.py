"""Tells a sitemap's format from its content, and streams its URLs. Reads text and robots.txt."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

from ..errors import SitemapError
from .contents import Batch, excerpt
from .repairs import HTML_MARKUP
from .unpack import peek, read_chunks, unpacked
from .xml_formats import parse_xml

MAX_LINE_BYTES = 64 * 1024

_URL = re.compile(rb"(https?:/)?/[^\0- ]*(?: +(?!https?://)[^\0- ]+)*", re.IGNORECASE)
_ROBOTS_RULE = re.compile(
    rb"(sitemap|user-agent|allow|disallow|crawl-delay|host)\s*:([^#]*)", re.IGNORECASE
)
# A heading can be skipped. A line that may hold a URL cannot: its page would go unguarded.
_MAY_HOLD_URL = re.compile(rb"https?:|^<|^[\w.-]+\.\w+(?::\d+)?/", re.IGNORECASE)
_RECORD = re.compile(rb"(?!https?:)[\w-]+\s*:", re.IGNORECASE)
_START = re.compile(rb"(?i)\Ahttps?://|<(?:\w+:)?(?:urlset|sitemapindex|rss|rdf|feed)[\s>]")


def parse(file: IO[bytes]) -> Iterator[Batch]:
    """Yield a batch, which may be empty, for every 32 KB or so of a seekable file.

    SitemapError can come after some batches: the listing is whole only once the last is out.
    """
    try:
        # Unpacking is far cheaper than parsing, so an oversized file is refused before any work.
        for _ in unpacked(read_chunks(file)):
            pass
        head, chunks, recoded = _text_of(file)
        if not head:
            raise SitemapError("is empty")
        is_xml = head.startswith(b"<") or b"<?xml " in head
        yield from parse_xml(chunks, recoded) if is_xml else _parse_text(chunks)
    except UnicodeError as error:
        raise SitemapError("is not valid Unicode text; save it as UTF-8") from error
    except OSError as error:
        raise SitemapError(f"could not be read: {error.strerror}") from error


def starts_as_a_sitemap(file: IO[bytes]) -> bool:
    """Tells a sitemap from an error page, where the status does not."""
    try:
        head = _text_of(file)[0]
    except (SitemapError, UnicodeError):
        return False
    start = _START.search(head)
    return start is not None and not HTML_MARKUP.search(head, 0, start.start())


def _text_of(file: IO[bytes]) -> tuple[bytes, Iterator[bytes], bool]:
    """Its start and all of it, without leading space, and whether it had to be made UTF-8."""
    head, chunks = peek(unpacked(read_chunks(file)))
    encoding, chunks = json.detect_encoding(head), chain([head], chunks)
    if recoded := encoding != "utf-8":
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding))
    head, chunks = peek(chain([next(filter(None, map(bytes.lstrip, chunks)), b"")], chunks))
    return head, chain([head], chunks), recoded


def _parse_text(chunks: Iterator[bytes]) -> Iterator[Batch]:
    is_robots = has_children = has_absolute_url = False
    unread: bytes | None = None
    for lines in _lines(chunks):
        batch = Batch([], [], [])
        for line in lines:
            if url := _URL.fullmatch(line):
                has_absolute_url = has_absolute_url or bool(url[1])
                batch.pages.append(line.decode().strip())
            elif rule := _ROBOTS_RULE.match(line):
                is_robots = True
                if rule[1].lower() == b"sitemap" and (child := rule[2].decode().strip()):
                    has_children = True
                    batch.children.append(child)
            elif not (is_robots or line.startswith(b"#")) and _MAY_HOLD_URL.search(line):
                # A robots.txt may start with a record of its own, such as "License: https://...".
                if not _RECORD.match(line):
                    raise _bad_line(line)
                unread = unread or line
        yield batch
    if unread and not is_robots:
        raise _bad_line(unread)
    if is_robots and not has_children:
        raise SitemapError("is a robots.txt with no Sitemap line; add one, or name the sitemap")
    if not is_robots and not has_absolute_url:
        raise SitemapError("is not a sitemap: it has no http(s) URL in it")


def _bad_line(line: bytes) -> SitemapError:
    return SitemapError(
        f"is neither XML nor text with one full URL on each line: it has the line {excerpt(line)}"
    )


def _lines(chunks: Iterator[bytes]) -> Iterator[Iterator[bytes]]:
    """For each chunk, the lines that end in it: stripped, and without the blank ones."""
    unfinished = b""
    for chunk in chunks:
        # Files that were joined together keep their byte order marks.
        lines = (unfinished + chunk).replace(b"\xef\xbb\xbf", b"").replace(b"\r", b"\n")
        finished, _, unfinished = lines.rpartition(b"\n")
        if len(unfinished) > MAX_LINE_BYTES:
            raise SitemapError(f"is not a sitemap: it has a line over {MAX_LINE_BYTES // 1024} KB")
        yield filter(None, map(bytes.strip, finished.split(b"\n")))
    yield filter(None, [unfinished.strip()])
