"""JSON objects: a request under any of the known names, or a collector's envelope around one."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import NoneType
from typing import Any

import msgspec

from .formats import ENVELOPES, NAMES
from .layout import Incomplete, Layout, plain
from .line import Line, Parse, respell_escapes

Record = dict[str, Any]

_SCALARS = (str, int, float, bool)
_decode = msgspec.json.Decoder(Record).decode
# Each name, with each way to read it as an outermost key and steps inside that key's object.
_CANDIDATES = [
    (name, plain(".".join(parts[:cut])), parts[cut:])
    for name in dict.fromkeys(" ".join(NAMES.values()).split())
    for parts in [name.split(".")]
    for cut in range(1, len(parts) + 1)
]


def parse_json(parse_enclosed: Parse, text: str) -> Line:
    """Raises ValueError unless the line, or one that it encloses, is a request."""
    record = _record(text)
    if read := _reader_for(record):
        with suppress(ValueError):  # A collector may have a time, a status and a path of its own.
            return read(record)
    return _enclosed(parse_enclosed, record)


def parse_envelope(parse_enclosed: Parse, text: str) -> Line:
    return _enclosed(parse_enclosed, _record(text))


def _enclosed(parse_enclosed: Parse, record: Record) -> Line:
    for key in ENVELOPES:
        enclosed = record.get(key)
        if type(enclosed) is str:
            return parse_enclosed(enclosed.rstrip("\r\n"))
        if type(enclosed) is dict and (read := _reader_for(whole := record | enclosed)):
            return read(whole)
    raise ValueError("no request")


def _record(text: str) -> Record:
    if text[:1] != "{":
        raise ValueError("not a JSON object")
    with suppress(msgspec.DecodeError, RecursionError):
        return _decode(text)
    # Apache, and nginx without escape=json, write \xC3, which JSON does not have.
    with suppress(msgspec.DecodeError, RecursionError):
        return _decode(respell_escapes(text))
    raise ValueError("not a JSON object")


def _reader_for(record: Record) -> Callable[[Record], Line] | None:
    return _reader(tuple(record), tuple(map(type, record.values())))


@lru_cache(maxsize=64)
def _reader(keys: tuple[str, ...], types: tuple[type, ...]) -> Callable[[Record], Line] | None:
    """For records of this shape, if they can hold a request."""
    shape = {plain(key): (key, kind) for key, kind in zip(keys, types, strict=True)}
    found = [
        (name, shape[spelling][0], steps)
        for name, spelling, steps in _CANDIDATES
        if spelling in shape and shape[spelling][1] in ((dict,) if steps else (*_SCALARS, NoneType))
    ]
    try:
        line = Layout([name for name, _, _ in found]).line
    except Incomplete:
        return None
    return lambda record: line([_inside(record[key], steps) for _, key, steps in found])


def _inside(value: Any, steps: list[str]) -> str:
    for step in steps:
        if type(value) is not dict or step not in value:
            return ""
        value = value[step]
    if type(value) is list and value:
        value = value[0]  # of a header
    return f"{value}" if type(value) in _SCALARS else ""
