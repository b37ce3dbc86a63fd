"""Which elements hold the URLs in XML sitemaps, sitemap indexes, RSS and Atom."""

import re
from collections.abc import Callable, Iterable, Iterator
from xml.etree.ElementTree import Element

from ..errors import SitemapError
from .contents import Batch
from .xml_stream import HTML_PAGE, XmlStream, local_name, repaired

# What usually lies between one URL and the next.
_BETWEEN_URLS = re.compile(
    rb"</loc>\s*(?:<(?:"
    rb"lastmod>[-+:.0-9TZ ]*</lastmod|changefreq>[A-Za-z]*</changefreq|priority>[.0-9]*</priority"
    rb")>\s*){0,3}</url>\s*<url>\s*<loc>"
)
_SITEMAP_NAME = re.compile(r"(?i)(?:sitemap[^?#]{0,200}\.xml|\.xml\.gz)(?:\?|\Z)")


def parse_xml(chunks: Iterator[bytes], is_utf8: bool) -> Iterator[Batch]:
    encoding, chunks = repaired(chunks, is_utf8)
    stream = XmlStream(encoding, _check_root)
    has_content = has_urls = has_strays = False
    for part in stream.parts(map(_condensed, chunks)):
        batch = _READERS[part.tag](stream, part) if len(part) else Batch([], [])
        has_content = has_content or len(part) > 0 or bool(_own_texts([part]))
        has_urls = has_urls or bool(batch.pages or batch.children)
        has_strays = has_strays or bool(batch.strays)
        yield batch
    if has_strays and not has_urls:
        raise SitemapError("is a <urlset> that names only sitemaps; make it a <sitemapindex>")
    if has_content and not has_urls and part.tag in _RECORDS:
        raise SitemapError(f"has content, but no URL in a <{_RECORDS[part.tag]}>'s <loc>")


def _condensed(chunk: bytes) -> bytes:
    """Merge runs of plain <url> elements into one with many <loc>s: a fifth as many to build.

    Tags stay balanced, so the parser still judges the document. The chunk's first </url> is kept,
    or a whole file could become a single element.
    """
    first, end_tag, rest = chunk.partition(b"</url>")
    return first + end_tag + _BETWEEN_URLS.sub(b"</loc><loc>", rest)


def _check_root(name: str) -> None:
    if name in _HTML_ROOTS:
        raise SitemapError(HTML_PAGE)
    if name not in _READERS:
        raise SitemapError(f"is XML with the root <{name[:40]}>, not a sitemap")


def _read_urlset(stream: XmlStream, part: Element) -> Batch:
    strays = [url for each in stream.find(part, "sitemap") for url in _own_texts(each.iter())[:1]]
    for other in stream.find(part, "image", "video", "sitemap"):
        other[:] = [child for child in other if local_name(child.tag) == "url"]
    alternates = _alternates(stream.find(part, "link"))
    pages = _locations(stream, part)
    strays += [url for url in pages if ".xml" in url and _SITEMAP_NAME.search(url)]
    return Batch(pages + alternates, [], tuple(strays))


def _read_index(stream: XmlStream, part: Element) -> Batch:
    return Batch([], _locations(stream, part))


def _read_feed(stream: XmlStream, part: Element) -> Batch:
    pages: list[str] = []
    for item in stream.find(part, "item", "entry"):
        links = [child for child in item if local_name(child.tag) == "link"]
        guids = _texts(
            [guid for guid in item.findall("guid") if guid.get("isPermaLink") != "false"]
        )
        # Many feeds have opaque ids that they do not mark as such.
        permalinks = [guid for guid in guids if guid.lower().startswith(("http://", "https://"))]
        pages += dict.fromkeys(_texts(links) + _alternates(links) + permalinks)
    return Batch(pages, [])


def _locations(stream: XmlStream, part: Element) -> list[str]:
    # Some generators leave <loc> out, and write the URL straight into its parent.
    return _texts(stream.find(part, "loc")) + _own_texts(stream.find(part, _RECORDS[part.tag]))


def _alternates(links: Iterable[Element]) -> list[str]:
    return [
        url
        for link in links
        if "alternate" in link.get("rel", "alternate").lower()
        and (url := link.get("href", "").strip())
    ]


def _texts(elements: list[Element]) -> list[str]:
    if any(map(len, elements)):
        raise SitemapError("has markup inside a URL; write each < in it as %3C")
    return _own_texts(elements)


def _own_texts(elements: Iterable[Element]) -> list[str]:
    return [url for element in elements if (text := element.text) and (url := text.strip())]


_READERS: dict[str, Callable[[XmlStream, Element], Batch]] = {
    "urlset": _read_urlset,
    "sitemapindex": _read_index,
    "rss": _read_feed,
    "rdf": _read_feed,
    "feed": _read_feed,
}
_RECORDS = {"urlset": "url", "sitemapindex": "sitemap"}
_HTML_ROOTS = {"html", "head", "body", "meta", "title", "script", "div", "h1", "p", "br"}
