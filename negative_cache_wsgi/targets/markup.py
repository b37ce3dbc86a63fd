"""What a page says to crawlers in its HTML, and its robots rules as Googlebot reads them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone

from werkzeug.http import parse_date

from .tags import Tag, tags

_TELLING = (b"meta", b"link", b"base")
# Any other element ends the head, whether or not <body> is written.
_OF_THE_HEAD = {
    *(b"html", b"head", b"base", b"basefont", b"bgsound", b"link", b"meta"),
    *(b"title", b"script", b"style", b"noscript", b"noframes", b"template"),
}
_STATUS_NAMES = ("prerender-status-code", "render:status_code")
_STATUS = re.compile(r"([1-5][0-9][0-9])\b")
_EXPIRY = "unavailable_after"
_RULES_WITH_VALUES = ("max-snippet", "max-image-preview", "max-video-preview", _EXPIRY)
_CRAWLER_PREFIX = re.compile(r"\s*([a-z*][\w.-]*)\s*:(.*)", re.DOTALL)
# Its comma does not end the rule.
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,")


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


def forbids_indexing(rules: str, now: float) -> bool:
    """`now` is in seconds since 1970."""
    for rule in _for_googlebot(rules):
        name, colon, value = rule.partition(":")
        if not colon and not {"noindex", "none"}.isdisjoint(rule.split()):
            return True
        if name.strip() == _EXPIRY and (expiry := _moment(value)) and expiry.timestamp() < now:
            return True
    return False


def _for_googlebot(rules: str) -> Iterator[str]:
    """A crawler's name, as in `bingbot: noindex, nofollow`, holds until the next name."""
    applies = True
    for rule in re.split("[,;]", _WEEKDAY.sub("", rules.lower())):
        named = _CRAWLER_PREFIX.match(rule)
        if named and named[1] not in _RULES_WITH_VALUES:
            applies, rule = named[1] in ("googlebot", "robots", "*"), named[2]
        if applies:
            yield rule


def _moment(text: str) -> datetime | None:
    """ISO 8601, RFC 822 or RFC 850. The time of day defaults to midnight, and the zone to UTC."""
    text = text.strip().upper()
    try:
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        try:
            return parse_date(text if ":" in text else f"{text} 00:00:00")
        except OverflowError:
            return None
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
