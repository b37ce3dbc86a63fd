"""Repairs what XML from a template often has: a bare "&", or an HTML entity such as "&eacute;"."""

import re
from collections.abc import Iterator
from html.entities import html5

from .xml_stream import MAX_ELEMENT_BYTES

_VERBATIM = re.compile(rb"(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))", re.DOTALL)
_ENDS = {b"<![CDATA[": b"]]>", b"<!--": b"-->"}
_NOT_XML = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9A-Fa-f]+);)(\w{1,32};)?")


def with_ampersands_escaped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Leaves CDATA sections and comments as they are."""
    opener = b""  # of the section that the last chunk ended in
    for chunk in _cut_after_tags(chunks):
        parts = _VERBATIM.split(opener + chunk)
        parts[::2] = [_NOT_XML.sub(_escape, part) for part in parts[::2]]
        yield b"".join(parts)[len(opener) :]
        opener = _unclosed(parts[-2]) if len(parts) > 1 else b""


def _cut_after_tags(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """No entity, and no start or end of a section, reaches past a ">"."""
    rest = b""
    for chunk in chunks:
        whole, mark, rest = (rest + chunk).rpartition(b">")
        if len(rest) > MAX_ELEMENT_BYTES:
            whole, mark, rest = whole + mark + rest, b"", b""
        yield whole + mark
    yield rest


def _unclosed(section: bytes) -> bytes:
    opener = next(opener for opener in _ENDS if section.startswith(opener))
    return b"" if section.endswith(_ENDS[opener], len(opener)) else opener


def _escape(found: re.Match[bytes]) -> bytes:
    name = found[1] or b""
    if characters := html5.get(name.decode()):
        return b"".join(b"&#%d;" % ord(character) for character in characters)
    return b"&amp;" + name
