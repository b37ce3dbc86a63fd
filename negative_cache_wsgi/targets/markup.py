"""Finds what an HTML page says to crawlers."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

# What may be a tag that matters. Parsing ends soon after the last, which is usually in the head.
_CUE = re.compile(rb"<(?:meta[^<]*?(?:robots|googlebot|prerender-)|link[^<]*?canonical|base)")
_REST_OF_TAG_BYTES = 16 << 10
# Their content is text to a browser that runs scripts.
_RAW_TEXT = (
    *("script", "style", "title", "textarea", "xmp"),
    *("iframe", "noembed", "noframes", "noscript", "plaintext"),
)
# Any other element ends the head, whether or not <body> is written.
_OF_THE_HEAD = {
    *("html", "head", "base", "basefont", "bgsound", "link", "meta"),
    *("title", "script", "style", "noscript", "noframes", "template"),
}
_STATUS = re.compile(r"\s*([1-5][0-9][0-9])\b")


@dataclass
class Markup:
    status: int | None = None
    robots: list[str] = field(default_factory=list)
    canonicals: list[str] = field(default_factory=list)
    base: str | None = None


def read_markup(body: bytes) -> Markup:
    """Tag names and rules are ASCII, so they read the same in any encoding that extends it."""
    ends = (cue.end() + _REST_OF_TAG_BYTES for cue in _CUE.finditer(body.lower()))
    text = body[: max(ends, default=0)].decode("utf-8", "replace")
    parser = _Parser()
    # Browsers read "<![" as the start of a comment, where some releases of html.parser raise.
    # No close(): it takes quadratic time over unfinished tags, which say nothing.
    parser.feed(text.replace("<![", "<! ["))
    return parser.found


class _Parser(HTMLParser):
    CDATA_CONTENT_ELEMENTS = _RAW_TEXT  # type: ignore[assignment,misc,unused-ignore]

    def __init__(self) -> None:
        super().__init__()
        self.found = Markup()
        self._in_head = True
        self._open_templates = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "template":
            self._open_templates += 1
        elif not self._open_templates:
            if tag not in _OF_THE_HEAD:
                self._in_head = False
            elif tag in ("meta", "link", "base"):
                # Of a repeated attribute, the first counts.
                self._note(tag, {name: (value or "").strip() for name, value in reversed(attrs)})

    def handle_endtag(self, tag: str) -> None:
        if tag == "template" and self._open_templates:
            self._open_templates -= 1

    def _note(self, tag: str, attributes: dict[str, str]) -> None:
        found, href = self.found, attributes.get("href")
        if tag == "meta":
            name, content = attributes.get("name", "").lower(), attributes.get("content", "")
            if name in ("robots", "googlebot"):
                found.robots.append(content)
            elif name == "prerender-status-code" and (status := _STATUS.match(content)):
                found.status = found.status or int(status[1])
        elif tag == "base":
            found.base = href if found.base is None else found.base
        elif href and self._in_head and "canonical" in attributes.get("rel", "").lower().split():
            found.canonicals.append(href)
