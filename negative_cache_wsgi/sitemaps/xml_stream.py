"""An untrusted XML document, repaired, and read part by part in bounded memory.

The repairs are our own because libxml2's recovering mode makes "?a=1&b=2" into "?a=1=2", and takes
a file that is cut off for a whole one.
"""

import re
from collections.abc import Callable, Iterator
from html.entities import html5
from itertools import chain
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..errors import SitemapError
from ..support.redaction import redact
from .unpack import peek

MAX_ELEMENT_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 200
MAX_NAME_CHARACTERS = 16 * 1024

HTML_PAGE = "is an HTML page, not a sitemap"
HTML_MARKUP = re.compile(rb"<(?:!doctype\s+)?html\b", re.IGNORECASE)

_MAY_LIST_URLS = re.compile(rb"(?im)<(?:\w+:)?(?:urlset|url|loc|item|entry)[\s>]|^https?://")
_DECLARES_UNICODE = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']utf""", re.IGNORECASE)
_VERBATIM = re.compile(rb"(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))", re.DOTALL)
_ENDS = {b"<![CDATA[": b"]]>", b"<!--": b"-->"}
_NOT_XML = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9A-Fa-f]+);)(\w{1,32};)?")
_BETWEEN_MARKUP = re.compile(r'[^<>"]+')
_TOO_LONG = f"has an element or comment over {MAX_ELEMENT_BYTES // 2**20} MB"
_MEDIA_PREFIXES = ("image:", "video:")


def local_name(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


def excerpt(content: bytes) -> str:
    """The start of a line or a tag, fit for a message: short, quoted, and without secrets."""
    text = content[:2000].decode(errors="replace")
    return f"'{_BETWEEN_MARKUP.sub(lambda found: redact(found[0]), text)[:80]}'"


def repaired(chunks: Iterator[bytes], is_utf8: bool) -> tuple[str | None, Iterator[bytes]]:
    """The encoding, unless the document is to say it, and the chunks that expat can read."""
    head, chunks = peek(_tidied(_cut_after_tags(chunks)))
    # A blank line or a script's notice may come first.
    start = max(head.find(b"<?xml "), 0)
    if not (_MAY_LIST_URLS.search(head, 0, start) or HTML_MARKUP.search(head, 0, start)):
        head = head[start:]
    # A declaration of UTF-16 that can be read as ASCII is wrong, and .NET writes many.
    return "utf-8" if is_utf8 or _DECLARES_UNICODE.match(head) else None, chain([head], chunks)


def _cut_after_tags(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """No entity, and no start or end of a section, reaches past a ">"."""
    rest = b""
    for chunk in chunks:
        whole, mark, rest = (rest + chunk).rpartition(b">")
        if len(rest) > MAX_ELEMENT_BYTES:
            raise SitemapError(_TOO_LONG)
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


class XmlStream:
    """Hands over the root's children as they finish, and then forgets them.

    Expat calls the C tree builder directly, so no Python runs for an element. Namespaces are not
    resolved: sitemaps in the wild misspell them, and use prefixes that they never declare.
    """

    def __init__(self, encoding: str | None, check_root: Callable[[str], None]) -> None:
        self._check_root = check_root
        self._root: Element | None = None
        self._fed_bytes = 0
        self._builder = TreeBuilder()
        self._document = self._builder.start("", {})
        # Expat adds each element and attribute name that it meets.
        self._names: dict[str, str] = {}
        self._parser = parser = expat.ParserCreate(encoding, intern=self._names)
        parser.buffer_text = True
        parser.StartElementHandler = self._start_root
        parser.EndElementHandler = self._builder.end
        parser.CharacterDataHandler = self._builder.data
        parser.StartDoctypeDeclHandler = _check_doctype
        parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entity
        parser.AttlistDeclHandler = _refuse_attribute_defaults

    def parts(self, chunks: Iterator[bytes]) -> Iterator[Element]:
        """For each chunk, the elements that it finished, under the root's local name."""
        held_bytes = 0
        for chunk in chunks:
            self._feed(chunk, chunks)
            part = self._take_finished()
            held_bytes = 0 if len(part) else held_bytes + len(chunk)
            self._check_bounds(held_bytes)
            yield part
        self._feed(b"", chunks, final=True)
        assert self._root is not None
        yield self._root

    def find(self, part: Element, *local_names: str) -> list[Element]:
        """The elements with these names, at any depth, under any prefix but a media one."""
        tags = {
            tag
            for tag in self._names
            if tag
            and local_name(tag) in local_names
            and not (tag.startswith(_MEDIA_PREFIXES) and local_name(tag) == "loc")
        }
        if len(tags) > 1:
            return [element for element in part.iter() if element.tag in tags]
        return list(part.iter(*tags)) if tags else []

    def _start_root(self, tag: str, attributes: dict[str, str]) -> None:
        self._check_root(local_name(tag))
        self._root = self._builder.start(local_name(tag), attributes)
        self._parser.StartElementHandler = self._builder.start

    def _feed(self, chunk: bytes, rest: Iterator[bytes], final: bool = False) -> None:
        try:
            self._parser.Parse(chunk, final)
        except expat.ExpatError as error:
            at = max(self._parser.ErrorByteIndex - self._fed_bytes, 0)
            # What follows the root, such as a script's notice, matters only if it may hide URLs.
            if self._has_ended():
                if any(map(_MAY_LIST_URLS.search, chain([chunk[at:]], rest))):
                    raise SitemapError("has more URLs after the end of its XML") from error
                return
            if self._root is None and HTML_MARKUP.search(chunk):
                raise SitemapError(HTML_PAGE) from error
            if final:
                raise SitemapError("is XML that was cut off before its end") from error
            # Expat's line numbers are no use: comments were removed before it saw the chunk.
            # From the start of a tag: from the middle of a URL, a secret could not be told.
            near = excerpt(chunk[max(chunk.rfind(b"<", 0, max(at - 20, 0)), 0) :])
            raise SitemapError(
                f"is not well-formed XML: {expat.ErrorString(error.code)} near {near}"
            ) from error
        except (LookupError, ValueError) as error:
            raise SitemapError("declares an unsupported encoding; save it as UTF-8") from error
        self._fed_bytes += len(chunk)

    def _has_ended(self) -> bool:
        """Whether the root is closed, so that a new element comes beside it."""
        self._builder.start("", {})
        self._builder.end("")
        return len(self._document) > 1

    def _take_finished(self) -> Element:
        if (parent := self._root) is None:
            return Element("")
        part = Element(parent.tag)
        while len(parent):
            # The last child may still be open.
            part.extend(parent[:-1])
            del parent[:-1]
            parent = parent[0]
            if local_name(parent.tag) != "channel":
                break
        return part

    def _check_bounds(self, held_bytes: int) -> None:
        if held_bytes > MAX_ELEMENT_BYTES:
            raise SitemapError(_TOO_LONG)
        if sum(map(len, filter(None, self._names))) > MAX_NAME_CHARACTERS:
            raise SitemapError("has too many different element and attribute names")
        element, depth = self._root, 0
        while element is not None and len(element):
            element, depth = element[-1], depth + 1
        if depth > MAX_DEPTH:
            raise SitemapError(f"nests elements more than {MAX_DEPTH} deep")


def _check_doctype(name: str, system_id: str | None, *_: object) -> None:
    if name.lower() == "html":
        raise SitemapError(HTML_PAGE)
    # Under an external DTD, expat silently drops unknown entities from attributes such as href.
    # RSS 0.91 needs its DTD, and keeps its URLs in text.
    if system_id and name != "rss":
        raise SitemapError("refers to an external DTD, which is never read; remove the DOCTYPE")


def _refuse_entity(*_: object) -> NoReturn:
    raise SitemapError("declares XML entities, which are never expanded; remove the DOCTYPE")


def _refuse_attribute_defaults(*_: object) -> NoReturn:
    # A default is copied into every element, so it multiplies as an entity does.
    raise SitemapError("declares XML attributes in a DTD; remove the DOCTYPE")
