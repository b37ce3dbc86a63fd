"""Repairs what XML from a template often has, so that a strict parser can judge the rest.

libxml2's recovering mode will not do: it makes "?a=1&b=2" into "?a=1=2", and takes a file that is
cut off for a whole one.
"""

import re
from collections.abc import Iterator
from html.entities import html5
from itertools import chain

from ..errors import SitemapError
from .unpack import peek

MAX_ELEMENT_BYTES = 2 * 1024 * 1024
TOO_LONG = f"has an element or comment over {MAX_ELEMENT_BYTES // 2**20} MB"
HTML_MARKUP = re.compile(rb"<(?:!doctype\s+)?html\b", re.IGNORECASE)
MAY_LIST_URLS = re.compile(rb"(?im)<(?:\w+:)?(?:urlset|url|loc|item|entry)[\s>]|^https?://")

_DECLARES_UNICODE = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']utf""", re.IGNORECASE)
_VERBATIM = re.compile(rb"(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))", re.DOTALL)
_ENDS = {b"<![CDATA[": b"]]>", b"<!--": b"-->"}
_NOT_XML = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9A-Fa-f]+);)(\w{1,32};)?")


def repaired(chunks: Iterator[bytes], is_utf8: bool) -> tuple[str | None, Iterator[bytes]]:
    """The encoding, unless the document is to say it, and the chunks that expat can read."""
    head, chunks = peek(_tidied(_cut_after_tags(chunks)))
    # A blank line or a script's notice may come first.
    start = max(head.find(b"<?xml "), 0)
    if not (MAY_LIST_URLS.search(head, 0, start) or HTML_MARKUP.search(head, 0, start)):
        head = head[start:]
    # A declaration of UTF-16 that can be read as ASCII is wrong, and .NET writes many.
    return "utf-8" if is_utf8 or _DECLARES_UNICODE.match(head) else None, chain([head], chunks)


def _cut_after_tags(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """No entity, and no start or end of a section, reaches past a ">"."""
    rest = b""
    for chunk in chunks:
        whole, mark, rest = (rest + chunk).rpartition(b">")
        if len(rest) > MAX_ELEMENT_BYTES:
            raise SitemapError(TOO_LONG)
        yield whole + mark
    yield rest


def _tidied(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Drops comments, which may hold "--". Outside CDATA, escapes a bare "&" or an "&eacute;"."""
    opener = b""  # of the section that the last chunk ended in
    for chunk in chunks:
        parts = _VERBATIM.split(opener + chunk)
        sections, continued = parts[1::2], opener
        opener = _unclosed(sections[-1]) if sections else b""
        parts[::2] = [_NOT_XML.sub(_escape, part) for part in parts[::2]]
        parts[1::2] = [b"" if section.startswith(b"<!--") else section for section in sections]
        yield b"".join(parts)[0 if continued == b"<!--" else len(continued) :]


def _unclosed(section: bytes) -> bytes:
    opener = next(opener for opener in _ENDS if section.startswith(opener))
    return b"" if section.endswith(_ENDS[opener], len(opener)) else opener


def _escape(found: re.Match[bytes]) -> bytes:
    name = found[1] or b""
    if characters := html5.get(name.decode()):
        return b"".join(b"&#%d;" % ord(character) for character in characters)
    return b"&amp;" + name
