"""Reads the rules of a robots meta tag or an X-Robots-Tag header, as Googlebot does."""

import re
from collections.abc import Iterator
from datetime import datetime, timezone

from werkzeug.http import parse_date

_EXPIRY = "unavailable_after"
_RULES_WITH_VALUES = ("max-snippet", "max-image-preview", "max-video-preview", _EXPIRY)
_CRAWLER_PREFIX = re.compile(r"\s*([a-z*][\w.-]*)\s*:(.*)", re.DOTALL)
# Its comma does not end the rule.
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,")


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
