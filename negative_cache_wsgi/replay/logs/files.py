"""Opens a log, compressed or not, and cuts it into records a block at a time."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from itertools import chain
from typing import Any

from ..errors import ReplayError
from .json_arrays import split_objects, starts_json_document
from .line import MAX_LINE_LENGTH

_BLOCK = 1 << 18
# By a file's first bytes. Python may be built without a module, so it is imported when needed.
_COMPRESSIONS = {b"\x1f": ("gzip", "gzip"), b"BZh": ("bzip2", "bz2"), b"\xfd7zXZ": ("xz", "lzma")}
_UNPACKERS = {b"\x28\xb5\x2f\xfd": "zstdcat", b"PK\x03\x04": "unzip -p"}


def blocks_of_records(path: str, name: str) -> Iterator[list[str]]:
    """A record is a line, or an object of a JSON array. Raises ReplayError for a damaged file."""
    blocks = _blocks(path, name)
    first = next(blocks, "")
    split = split_objects if starts_json_document(first) else _split_lines
    return split(chain([first], blocks))


def _split_lines(blocks: Iterator[str]) -> Iterator[list[str]]:
    """An over-long line loses its middle, but stays over-long."""
    unfinished = ""
    for block in blocks:
        *lines, unfinished = (unfinished[: MAX_LINE_LENGTH + 1] + block).split("\n")
        yield lines
    yield [unfinished]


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
