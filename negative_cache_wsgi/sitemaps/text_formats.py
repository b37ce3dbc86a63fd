"""The formats with one item on a line: text sitemaps and robots.txt."""

import re
from collections.abc import Iterator

from ..errors import SitemapError
from .batch import Batch, excerpt

MAX_LINE_BYTES = 64 * 1024

_URL = re.compile(rb"(https?:/)?/[^\0- ]*(?: +(?!https?://)[^\0- ]+)*", re.IGNORECASE)
_ROBOTS_RULE = re.compile(
    rb"(sitemap|user-agent|allow|disallow|crawl-delay|host)\s*:([^#]*)", re.IGNORECASE
)
# A heading can be skipped. A line that may hold a URL cannot: its page would go unguarded.
_MAY_HOLD_URL = re.compile(rb"https?:|^<|^[\w.-]+\.\w+(?::\d+)?/", re.IGNORECASE)
_RECORD = re.compile(rb"(?!https?:)[\w-]+\s*:", re.IGNORECASE)


def parse_text(chunks: Iterator[bytes]) -> Iterator[Batch]:
    is_robots = has_children = has_absolute_url = False
    unread: bytes | None = None
    for lines in _lines(chunks):
        batch = Batch([], [])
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
