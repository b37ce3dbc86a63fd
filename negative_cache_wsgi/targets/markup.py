"""Finds what an HTML page says to crawlers."""

import re
from dataclasses import dataclass, field

from .tags import Tag, tags

_TELLING = (b"meta", b"link", b"base")
# Any other element ends the head, whether or not <body> is written.
_OF_THE_HEAD = {
    *(b"html", b"head", b"base", b"basefont", b"bgsound", b"link", b"meta"),
    *(b"title", b"script", b"style", b"noscript", b"noframes", b"template"),
}
_STATUS_NAMES = ("prerender-status-code", "render:status_code")
_STATUS = re.compile(r"([1-5][0-9][0-9])\b")


@dataclass
class Markup:
    status: int | None = None
    robots: set[str] = field(default_factory=set)
    canonicals: set[str] = field(default_factory=set)
    base: str | None = None


def read_markup(body: bytes) -> Markup:
    found, in_head, open_templates = Markup(), True, 0
    lowered = body.lower()
    # Reading ends at the last tag that may matter, which is usually in the head.
    for tag in tags(body, last_start=max(lowered.rfind(b"<" + name) for name in _TELLING)):
        if tag.name == b"template":
            open_templates = max(0, open_templates + (-1 if tag.closes else 1))
        elif not (open_templates or tag.closes):
            in_head = in_head and tag.name in _OF_THE_HEAD
            if tag.name in _TELLING:
                _note(found, tag, in_head)
    return found


def _note(found: Markup, tag: Tag, in_head: bool) -> None:
    attributes = tag.attributes((b"name", b"content", b"rel", b"href"))
    href = attributes.get(b"href")
    if tag.name == b"meta":
        name, content = attributes.get(b"name", "").lower(), attributes.get(b"content", "")
        if name in ("robots", "googlebot"):
            found.robots.add(content)
        elif name in _STATUS_NAMES and (status := _STATUS.match(content)):
            found.status = found.status or int(status[1])
    elif tag.name == b"base":
        found.base = href if found.base is None else found.base
    elif href and in_head and "canonical" in attributes.get(b"rel", "").lower().split():
        found.canonicals.add(href)
