"""An untrusted XML document, read part by part in bounded memory."""

import re
from collections.abc import Callable, Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..errors import SitemapError
from .batch import excerpt

MAX_ELEMENT_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 200
MAX_NAME_CHARACTERS = 16 * 1024

HTML_PAGE = "is an HTML page, not a sitemap"

_HTML_MARKUP = re.compile(rb"<(?:!doctype\s+)?html\b", re.IGNORECASE)
_MEDIA_PREFIXES = ("image:", "video:")


def local_name(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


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
            self._feed(chunk)
            part = self._take_finished()
            held_bytes = 0 if len(part) else held_bytes + len(chunk)
            self._check_bounds(held_bytes)
            yield part
        self._feed(b"", final=True)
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

    def _feed(self, chunk: bytes, final: bool = False) -> None:
        try:
            self._parser.Parse(chunk, final)
        except expat.ExpatError as error:
            if self._root is None and _HTML_MARKUP.search(chunk):
                raise SitemapError(HTML_PAGE) from error
            if final:
                raise SitemapError("is XML that was cut off before its end") from error
            # Expat's line numbers are no use: space was removed before it saw the chunk.
            at = max(self._parser.ErrorByteIndex - self._fed_bytes, 0)
            # From the start of a tag: from the middle of a URL, a secret could not be told.
            near = excerpt(chunk[max(chunk.rfind(b"<", 0, max(at - 20, 0)), 0) :])
            raise SitemapError(
                f"is not well-formed XML: {expat.ErrorString(error.code)} near {near}"
            ) from error
        except (LookupError, ValueError) as error:
            raise SitemapError("declares an unsupported encoding; save it as UTF-8") from error
        self._fed_bytes += len(chunk)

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
            raise SitemapError(f"has an element or comment over {MAX_ELEMENT_BYTES // 2**20} MB")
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
