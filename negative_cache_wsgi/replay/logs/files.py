"""Opens a log, compressed or not, and cuts it into records in bounded memory."""

import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from itertools import chain
from typing import Any

from ...errors import ReplayError
from .line import MAX_LINE_LENGTH

_BLOCK = 1 << 18
# By a file's first bytes. Python may be built without a module, so it is imported when needed.
_COMPRESSIONS = {b"\x1f": ("gzip", "gzip"), b"BZh": ("bzip2", "bz2"), b"\xfd7zXZ": ("xz", "lzma")}
_UNPACKERS = {b"\x28\xb5\x2f\xfd": "zstdcat", b"PK\x03\x04": "unzip -p"}
_starts_json_document = re.compile(r'\s*(?:\[\s*(?:\{\s*["}]|\]\s*\Z)|\{[ \t]*\n)').match
_next_value = re.compile(r"[^\s,\[\]]").search
_between_objects = re.compile(r"\}(?=\s*(?:,\s*)?\{)").search
_decode = json.JSONDecoder(strict=False).raw_decode


def records(path: str, name: str) -> Iterator[str]:
    """A record is a line, or an object of a JSON array. Raises ReplayError for a damaged file."""
    blocks = _blocks(path, name)
    first = next(blocks, "")
    split = _split_objects if _starts_json_document(first) else _split_lines
    return split(chain([first], blocks))


def _split_lines(blocks: Iterator[str]) -> Iterator[str]:
    """An over-long line loses its middle, but stays over-long."""
    unfinished = ""
    for block in blocks:
        *lines, unfinished = (unfinished[: MAX_LINE_LENGTH + 1] + block).split("\n")
        yield from lines
    yield unfinished


def _split_objects(blocks: Iterator[str]) -> Iterator[str]:
    """Of an array, or indented as `jq` prints them. What is damaged is handed on too."""
    text = ""
    for block in chain(blocks, [""]):
        text, end = text + block, 0
        # An object that starts before this is whole, unless it is over-long or the file is cut off.
        limit = len(text) - MAX_LINE_LENGTH if block else len(text)
        while (value := _next_value(text, end)) and (start := value.start()) < limit:
            try:
                end = _decode(text, start)[1]
            except (ValueError, RecursionError):
                gap = _between_objects(text, start)
                end = gap.end() if gap else len(text)
            yield text[start:end]
        text = text[value.start() :] if value else ""


def _blocks(path: str, name: str) -> Iterator[str]:
    try:
        with ExitStack() as stack:
            source: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            yield from _unpacked(io.BufferedReader(source), name)
    except OSError as error:
        raise ReplayError(f"Could not read {name}: {error.strerror}.") from None


def _unpacked(stream: Any, name: str) -> Iterator[str]:
    start = stream.peek(8)
    for magic, program in _UNPACKERS.items():
        if start.startswith(magic):
            raise ReplayError(f"{name} must be unpacked first. Pipe it in through `{program}`.")
    for magic, (kind, module) in _COMPRESSIONS.items():
        if start.startswith(magic):
            return _decompressed(stream, name, kind, module)
    return _decoded(stream)


def _decompressed(stream: Any, name: str, kind: str, module: str) -> Iterator[str]:
    try:
        yield from _decoded(import_module(module).open(stream))
    except ImportError:
        raise ReplayError(
            f"This Python lacks {module}. Pipe {name} in through `{kind} -dc`."
        ) from None
    except EOFError:
        article = "an" if kind == "xz" else "a"
        raise ReplayError(f"{name} is {article} {kind} file that is cut off.") from None
    except Exception as error:  # Each module has errors of its own.
        raise ReplayError(f"{name} is a damaged {kind} file: {error}.") from None


def _decoded(stream: Any) -> Iterator[str]:
    # A byte that is not UTF-8 becomes \xE9, as the servers write it.
    with io.TextIOWrapper(stream, "utf-8-sig", "backslashreplace") as text:
        while block := text.read(_BLOCK):
            yield block
