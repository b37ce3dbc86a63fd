"""Finds the URLs in untrusted XML sitemaps, indexes, RSS and Atom, in bounded memory."""

import re
from collections.abc import Iterator
from itertools import chain
from xml.parsers import expat

from ..errors import SitemapError
from .contents import Batch, excerpt
from .locations import is_remote
from .repairs import HTML_MARKUP, MAX_ELEMENT_BYTES, MAY_LIST_URLS, TOO_LONG, repaired

MAX_DEPTH = 200
MAX_NAME_CHARACTERS = 16 * 1024

_HTML_PAGE = "is an HTML page, not a sitemap"
_HTML_ROOTS = {"html", "head", "body", "meta", "title", "script", "div", "h1", "p", "br"}
_ROOTS = {"urlset": "urlset", "sitemapindex": "index", "rss": "feed", "rdf": "feed", "feed": "feed"}
_IN_URLSET = {"url": "url", "loc": "page", "link": "alternate", "sitemap": "stray", "": "urlset"}
_IN_INDEX = {"sitemap": "sitemap", "loc": "child", "": "index"}
# An element's role, by its parent's role and its own name. "" stands for any other name.
# Roles that are not here hold a URL, and no element.
_ROLES = {
    **dict.fromkeys(
        ("urlset", "url", "alternate"), _IN_URLSET | {"image": "media", "video": "media"}
    ),
    "media": {"url": "url", "": "media"},
    "stray": {"url": "url", "": "stray"},
    **dict.fromkeys(("index", "sitemap"), _IN_INDEX),
    "feed": {"item": "item", "entry": "item", "": "feed"},
    "item": {"link": "link", "guid": "guid", "": "feed"},
}
# What usually lies between one URL and the next. Leaving it out saves most calls of Python.
_BETWEEN_URLS = re.compile(
    rb"</loc>\s*(?:<(?:"
    rb"lastmod>[-+:.0-9TZ ]*</lastmod|changefreq>[A-Za-z]*</changefreq|priority>[.0-9]*</priority"
    rb")>\s*){0,3}</url>\s*<url>\s*<loc>"
)
_SITEMAP_NAME = re.compile(r"(?i)(?:sitemap[^?#]{0,200}\.xml|\.xml\.gz)(?:\?|\Z)")


def parse_xml(chunks: Iterator[bytes], is_utf8: bool) -> Iterator[Batch]:
    encoding, chunks = repaired(chunks, is_utf8)
    chunks = (_BETWEEN_URLS.sub(b"</loc><loc>", chunk) for chunk in chunks)
    reader, has_urls, has_strays = _Reader(encoding), False, False
    for chunk in chain(chunks, [None]):
        batch = reader.feed(chunk, chunks)
        has_urls = has_urls or bool(batch.pages or batch.children)
        has_strays = has_strays or bool(batch.strays)
        yield batch
    if has_strays and not has_urls:
        raise SitemapError("is a <urlset> that names only sitemaps; make it a <sitemapindex>")
    if reader.has_content and not has_urls and reader.root != "feed":
        record = "url" if reader.root == "urlset" else "sitemap"
        raise SitemapError(f"has content, but no URL in a <{record}>'s <loc>")


class _Reader:
    """Namespaces are not resolved: real sitemaps misspell them, and leave prefixes undeclared."""

    def __init__(self, encoding: str | None) -> None:
        self.root, self.has_content = "", False
        self._open: list[str] = []  # the roles of the elements
        self._text: list[str] = []  # since the last tag
        self._is_first_text = False
        self._batch = Batch([], [], [])
        self._fed_bytes = self._last_tag_at = 0
        # Expat adds each element and attribute name that it meets.
        self._names: dict[str, str] = {}
        self._parser = parser = expat.ParserCreate(encoding, intern=self._names)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start_root, self._end
        parser.CharacterDataHandler = self._text.append
        parser.StartDoctypeDeclHandler = _check_doctype

    def feed(self, chunk: bytes | None, rest: Iterator[bytes]) -> Batch:
        """The URLs that end in this chunk. None ends the document."""
        self._batch = Batch([], [], [])
        try:
            self._parser.Parse(chunk or b"", chunk is None)
        except expat.ExpatError as error:
            self._refuse_unless_whole(error, chunk, rest)
            return self._batch
        except (LookupError, ValueError) as error:
            raise SitemapError("declares an unsupported encoding; save it as UTF-8") from error
        self._fed_bytes += len(chunk or b"")
        if self._fed_bytes - self._last_tag_at > MAX_ELEMENT_BYTES:
            raise SitemapError(TOO_LONG)
        if sum(map(len, filter(None, self._names))) > MAX_NAME_CHARACTERS:
            raise SitemapError("has too many different element and attribute names")
        if len(self._open) > MAX_DEPTH:
            raise SitemapError(f"nests elements more than {MAX_DEPTH} deep")
        return self._batch

    def _refuse_unless_whole(
        self, error: expat.ExpatError, chunk: bytes | None, rest: Iterator[bytes]
    ) -> None:
        at, seen = max(self._parser.ErrorByteIndex - self._fed_bytes, 0), chunk or b""
        if self.root and not self._open:
            # What follows the root, such as a script's notice, matters only if it may hide URLs.
            if any(map(MAY_LIST_URLS.search, chain([seen[at:]], rest))):
                raise SitemapError("has more URLs after the end of its XML")
        elif not self.root and HTML_MARKUP.search(seen):
            raise SitemapError(_HTML_PAGE)
        elif chunk is None:
            raise SitemapError("is XML that was cut off before its end")
        else:
            # Expat's line numbers are no use after the repairs. The excerpt starts at a tag:
            # from the middle of a URL, a secret could not be told.
            near = excerpt(chunk[max(chunk.rfind(b"<", 0, max(at - 20, 0)), 0) :])
            raise SitemapError(
                f"is not well-formed XML: {expat.ErrorString(error.code)} near {near}"
            )

    def _start_root(self, tag: str, _: object) -> None:
        name = tag.rpartition(":")[2].lower()
        if name in _HTML_ROOTS:
            raise SitemapError(_HTML_PAGE)
        if name not in _ROOTS:
            raise SitemapError(f"is XML with the root <{name[:40]}>, not a sitemap")
        self.root = _ROOTS[name]
        self._open.append(self.root)
        self._parser.StartElementHandler = self._start

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if (roles := _ROLES.get(self._open[-1])) is None:
            raise SitemapError("has markup inside a URL; write each < in it as %3C")
        self._take_text(self._open[-1])
        prefix, _, name = tag.lower().rpartition(":")
        role = roles.get(prefix if prefix in ("image", "video") else name, roles[""])
        if role in ("alternate", "link"):
            url = attributes.get("href", "").strip()
            if url and "alternate" in attributes.get("rel", "alternate").lower():
                self._batch.pages.append(url)
        elif role == "guid" and attributes.get("isPermaLink") == "false":
            role = "feed"
        self._open.append(role)
        self.has_content = self._is_first_text = True

    def _end(self, _: str) -> None:
        self._take_text(self._open.pop())
        self._is_first_text = False

    def _take_text(self, role: str) -> None:
        text, batch = "".join(self._text).strip(), self._batch
        self._text.clear()
        self._last_tag_at = self._fed_bytes
        self.has_content = self.has_content or bool(text)
        if not (text and self._is_first_text):
            return
        # Some generators leave <loc> out, and write the URL straight into its parent.
        if role in ("child", "sitemap"):
            batch.children.append(text)
        elif role in ("page", "url", "link", "guid"):
            # Many feeds have opaque ids that they do not mark as such.
            if role != "guid" or (is_remote(text) and text not in batch.pages[-1:]):
                batch.pages.append(text)
            if self.root == "urlset" and ".xml" in text and _SITEMAP_NAME.search(text):
                batch.strays.append(text)
        elif role == "stray":
            batch.strays.append(text)


def _check_doctype(name: str, _system: object, _public: object, has_declarations: bool) -> None:
    """An external DTD does no harm: it is never read, and the repairs leave no entity for it."""
    if name.lower() == "html":
        raise SitemapError(_HTML_PAGE)
    if has_declarations:
        raise SitemapError(
            "declares XML entities or attributes, which are never expanded; remove the DOCTYPE"
        )
