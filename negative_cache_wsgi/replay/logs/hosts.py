"""Tells a site's host from the other words of a log line, by its shape."""

import re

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
_has_name = re.compile(r"\.[A-Za-z]").search
_names_in = re.compile(
    rf' (?:(?:(?:http_|v)?host|server(?:_name)?|sn|domain)[=:])?"?({NAME})"?(?!\S)'
).findall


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
    return _as_one(_names_in(fields)) if _has_name(fields) else ""


def _as_one(names: list[str]) -> str:
    if len(names) < 2:
        return "".join(names)
    bare = dict.fromkeys(name.rpartition("/")[2].partition(":")[0] for name in names)
    return JOINT.join(bare) if len(bare) > 1 else names[0]
