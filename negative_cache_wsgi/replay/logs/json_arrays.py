"""Cuts a JSON array, or indented objects as `jq` prints them, into objects, in bounded memory."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import msgspec

from .line import MAX_LINE_LENGTH

starts_json_document = re.compile(r'\s*(?:\[\s*(?:\{\s*["}]|\]\s*\Z)|\{[ \t]*\n)').match
_next_value = re.compile(r"[^\s,\[\]]").search
_between_objects = re.compile(r"\}(?=\s*(?:,\s*)?\{)").search
_decode = json.JSONDecoder(strict=False).raw_decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def split_objects(blocks: Iterator[str]) -> Iterator[list[str]]:
    """What is damaged is handed on too, to be counted as unreadable."""
    text = ""
    for block in chain(blocks, [""]):
        text += block
        # An object that starts before this is whole, unless it is over-long or the file is cut off.
        limit = len(text) - MAX_LINE_LENGTH if block else len(text)
        objects, end = _at_once(text, limit)
        while (value := _next_value(text, end)) and (start := value.start()) < limit:
            end = _end_of_object(text, start)
            objects.append(text[start:end])
        text = text[value.start() :] if value else ""
        yield objects


def _at_once(text: str, limit: int) -> tuple[list[str], int]:
    """The fast way to the objects before `limit`, and their end. Anything unusual gives none."""
    first, gap = _next_value(text), _between_objects(text, max(limit, 0))
    if first and gap:
        with suppress(msgspec.DecodeError, RecursionError):
            objects = _split_array(f"[{text[first.start() : gap.end()]}]")
            return [str(each, "utf-8") for each in objects], gap.end()
    return [], 0


def _end_of_object(text: str, start: int) -> int:
    try:
        return _decode(text, start)[1]
    except (ValueError, RecursionError):
        gap = _between_objects(text, start)
        return gap.end() if gap else len(text)
