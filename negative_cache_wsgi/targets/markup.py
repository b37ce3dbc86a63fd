"""Finds what an HTML page says to crawlers."""

import contextlib
import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

# Every tag that matters holds one of these, so parsing ends at the last of them.
_CUES = (b"robots", b"googlebot", b"prerender-status-code", b"canonical", b"<base")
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
    lowered, parser = body.lower(), _Parser()
    last_cue = max(map(lowered.rfind, _CUES))
    if last_cue >= 0:
        # Never closed: close() takes quadratic time over unfinished tags, which say nothing.
        with contextlib.suppress(_Enough):
            parser.feed(_text(body[:last_cue]))
            parser.on_last_tag = True
            parser.feed(_text(body[last_cue:]))
    return parser.found


def _text(part: bytes) -> str:
    # Browsers read "<![" as the start of a comment. Some releases of html.parser raise.
    return part.decode("utf-8", "replace").replace("<![", "<! [")


class _Enough(Exception):
    pass


class _Parser(HTMLParser):
    CDATA_CONTENT_ELEMENTS = _RAW_TEXT  # type: ignore[assignment,misc,unused-ignore]

    def __init__(self) -> None:
        super().__init__()
        self.found = Markup()
        self.on_last_tag = False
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
        if self.on_last_tag:
            raise _Enough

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
