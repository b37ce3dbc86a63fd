"""Finds the format of a line, under whatever log collectors have wrapped it in."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from .combined import parse_combined
from .fields import FIELD_OF, line_of, plain
from .formats import ENVELOPES, TEMPLATES, match_prefix
from .line import Line, Parse, respell_escapes
from .templates import compile_template

# Such as syslog, around Docker's JSON, around a process manager's name and colour, around Caddy's.
_MAX_WRAPPERS = 7
# The JSON objects that hold a known name, such as "request" and "request.headers".
_OBJECTS = {name[:at] for name in FIELD_OF for at, mark in enumerate(name) if mark == "."}
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def _parse_json(text: str) -> Line:
    return line_of(dict(_flattened(_record(text))))


KNOWN_FORMATS = (parse_combined, _parse_json, *map(compile_template, TEMPLATES.values()))


def parse_line(text: str, formats: Sequence[Parse] = KNOWN_FORMATS) -> Line:
    """Raises ValueError for an unreadable line."""
    for _ in range(_MAX_WRAPPERS + 1):
        for parse in formats:
            try:
                return parse(text)
            except ValueError:
                continue
        text = _unwrapped(text)
    raise ValueError("in too many wrappers")


def _unwrapped(text: str) -> str:
    """What is inside a prefix or an envelope. A JSON object may borrow its wrapper's time."""
    if prefix := match_prefix(text):
        rest = text[prefix.end() :]
        return f'{{"ts": "{prefix["time"]}", {rest[1:]}' if prefix["time"] else rest
    record = _record(text)
    for key in ENVELOPES:
        enclosed = record.pop(key, None)
        if type(enclosed) is str:
            return enclosed.rstrip("\r\n")
        if type(enclosed) is dict:
            with suppress(RecursionError):
                return msgspec.json.encode(record | enclosed).decode()
    raise ValueError("in no known format")


def _record(text: str) -> dict[str, Any]:
    if text[:1] == "{":
        # Apache, and nginx without escape=json, write \xC3, which JSON does not have.
        for spelling in (str, respell_escapes):
            with suppress(msgspec.DecodeError, RecursionError):
                return _decode(spelling(text))
    raise ValueError("not a JSON object")


def _flattened(record: dict[str, Any], outer: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        name = outer + plain(key)
        if type(value) is list and value:
            value = value[0]  # of a header
        if type(value) not in (dict, list):
            yield name, "" if value is None else str(value)
        elif type(value) is dict and name in _OBJECTS:
            yield from _flattened(value, f"{name}.")
