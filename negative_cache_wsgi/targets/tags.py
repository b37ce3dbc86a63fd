"""Splits HTML into tags, in linear time and with no memory for each attribute.

html.parser needs some 250 bytes for each byte of a tag with many attributes, and cannot be told
to skip one. Markup is ASCII, so this reads any encoding that extends ASCII.
"""

import html
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

_MAX_VALUE_BYTES = 16 << 10

_OPENING = re.compile(rb"<(?:(/?)([a-zA-Z][^\s/>]*)|(!--)|[!?/])")
_ATTRIBUTE = re.compile(
    rb"""[\s/]*([^\s/>][^\s/>=]*)(?:\s*=\s*(?:"([^"]*)"?|'([^']*)'?|([^\s>]*)))?"""
)
# A few at a time, since the regex engine keeps a record of each repeat.
_SOME_ATTRIBUTES = re.compile(rb"(?:%s){0,64}(?P<end>[\s/]*(?:>|\Z))?" % _ATTRIBUTE.pattern)
_COMMENT_END = re.compile(rb"--!?>")
_DECLARATION_END = re.compile(rb">")
# Their content is text to a browser that runs scripts.
_RAW_TEXT = b"script style title textarea xmp iframe noembed noframes noscript plaintext"
_RAW_TEXT_ENDS = {name: re.compile(rb"(?i)(?=</%s[\s/>])" % name) for name in _RAW_TEXT.split()}


class Tag(NamedTuple):
    name: bytes  # in lower case
    closes: bool
    source: bytes  # of its attributes

    def attributes(self, wanted: Collection[bytes]) -> dict[bytes, str]:
        """Of a repeated attribute, the first counts. A huge value is cut."""
        found: dict[bytes, str] = {}
        for attribute in _ATTRIBUTE.finditer(self.source):
            name = attribute[1].lower()
            if name in wanted and name not in found:
                value = attribute[2] or attribute[3] or attribute[4] or b""
                text = value[:_MAX_VALUE_BYTES].decode("utf-8", "replace")
                found[name] = html.unescape(text).strip()
        return found


def tags(page: bytes, last_start: int) -> Iterator[Tag]:
    """The finished tags that start by the offset `last_start`, outside comments and raw text."""
    at = 0
    while (opening := _OPENING.search(page, at)) and opening.start() <= last_start:
        slash, name, comment = opening.groups()
        if not name:
            at = _past(_COMMENT_END if comment else _DECLARATION_END, page, opening.start() + 2)
            continue
        attributes_end, ending = _end_of_tag(page, opening.end())
        if not ending.endswith(b">"):
            return
        tag = Tag(name.lower(), bool(slash), page[opening.end() : attributes_end])
        yield tag
        at = attributes_end + len(ending)
        if tag.name in _RAW_TEXT_ENDS and not (tag.closes or ending.endswith(b"/>")):
            at = _past(_RAW_TEXT_ENDS[tag.name], page, at)


def _end_of_tag(page: bytes, at: int) -> tuple[int, bytes]:
    """Where the attributes end, and the rest of the tag."""
    while True:
        some = _SOME_ATTRIBUTES.match(page, at)
        assert some
        if some["end"] is not None:
            return some.start("end"), some["end"]
        at = some.end()


def _past(end: re.Pattern[bytes], page: bytes, at: int) -> int:
    found = end.search(page, at)
    return found.end() if found else len(page)
