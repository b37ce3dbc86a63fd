"""Tells a host, a cache status or a User-Agent by its shape, where a log does not name it."""

import re

from .formats import ANSWERED_AT_EDGE, ASKED_ANYWAY

# The last label starts with a letter, so no address is a name.
NAME = r"[\w.-]+\.[A-Za-z][\w-]*\.?(?::\d+)?"
# Several names on one line make one host, so that no two sites are merged, whichever is the site.
JOINT = "_and_"

is_address = re.compile(
    r"(?:\d+\.){3}\d+(?::\d+)?|\[?[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*(?:\](?::\d+)?)?|unix:"
).fullmatch
_is_name = re.compile(rf"(?:https?://)?{NAME}").fullmatch
# Such as "localhost", but not a scheme, a request's id, or a proxy's word for a hidden address.
_is_short_name = re.compile(r"(?!https?$|unknown$|[\da-f-]{16})[a-z][\w-]*(?::\d+)?").fullmatch
_names_in = re.compile(
    rf' (?:(?:(?:http_|v)?host|server(?:_name)?|sn|domain)[=:])?"?({NAME})"?(?!\S)'
).findall
_words = re.compile(r"[a-z]+").findall
# Without a field's name to go by, only a whole field in the spelling of nginx, Fastly or Varnish.
has_hit = re.compile(r'[ =:"\[](?:HIT(?:-[A-Z-]+)?|STALE|UPDATING|hit|synth)(?![^\s,"\]])').search
_captures = re.compile(r'(?<=[{|"])(?!https?://)[A-Za-z0-9][^{|}"]*').findall
_names_product = re.compile(r"[A-Za-z][\w .!-]*/v?\d").match


def host_before_time(words: list[str]) -> str:
    """Of the words that start a combined line, without the user."""
    others = [word for word in words if word != "-" and not is_address(word)]
    if others and len(others) + words.count("-") == len(words) and words[0] != "-":
        others.pop()  # Without an address, this is the client's name.
    names = [word for word in others if _is_name(word)]
    if not names and len(others) == 1 and _is_short_name(others[0]):
        return others[0]
    return _as_one(names)


def host_among(fields: str) -> str:
    """Of the fields that a site added after the time, each with a space before it."""
    return _as_one(_names_in(fields))


def host_and_agent(captured: str) -> tuple[str, str]:
    """Of the headers that HAProxy was told to capture, as {one|two} or as "one" "two"."""
    values = _captures(captured)
    others = [value for value in values if value[0].isalpha() and not _is_name(value)]
    agent = max(others, key=lambda value: (bool(_names_product(value)), len(value)), default="")
    return _as_one(list(filter(_is_name, values))), agent


def answered_at_edge(cache_status: str) -> bool:
    """In a list such as "MISS, HIT", one tier that answered is enough."""
    words = _words(cache_status.lower())
    return not ANSWERED_AT_EDGE.isdisjoint(words) and ASKED_ANYWAY.isdisjoint(words)


def _as_one(names: list[str]) -> str:
    if len(names) < 2:
        return "".join(names)
    bare = dict.fromkeys(name.rpartition("/")[2].partition(":")[0] for name in names)
    return JOINT.join(bare) if len(bare) > 1 else names[0]
