"""Reads log files in batches of lines, and counts those that it cannot read."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from msgspec import Struct

from ..report.document import printable
from .combined import parse_combined
from .errors import ReplayError
from .json_lines import parse_json
from .line import Line

MAX_LINE_LENGTH = 65_536
_BLOCK = 1 << 18
_SHOWN_LENGTH = 200


class Unreadable(Struct):
    file: str
    line: int
    text: str


def parse_line(text: str) -> Line:
    """Raises ValueError for an unreadable line."""
    if len(text) > MAX_LINE_LENGTH:
        raise ValueError("too long")
    text = text.lstrip()
    return parse_json(text) if text[:1] == "{" else parse_combined(text)


class Logs:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self.lines = self.unreadable = 0
        self.first_unreadable: Unreadable | None = None

    def batches(self) -> Iterator[list[Line]]:
        """None of them is empty. Raises ReplayError for a file that is not a log."""
        for path in self._paths:
            name = "standard input" if path == "-" else printable(path)
            try:
                yield from self._read(path, name)
            except EOFError:
                raise ReplayError(f"{name} is a gzip file that is cut off.") from None
            except (gzip.BadGzipFile, zlib.error) as error:
                raise ReplayError(f"{name} is a damaged gzip file: {error}.") from None
            except OSError as error:
                raise ReplayError(f"Could not read {name}: {error.strerror}.") from None
        # One empty file is what rotation leaves, and no fault.
        if not self.lines:
            raise ReplayError(f"There are no lines in {', '.join(self._paths)}.")

    def _read(self, path: str, name: str) -> Iterator[list[Line]]:
        number, any_readable, first_unreadable = 0, False, None
        for texts in _blocks_of_lines(path):
            batch = []
            for number, text in enumerate(texts, number + 1):  # noqa: B020
                try:
                    batch.append(parse_line(text))
                except ValueError:
                    if text.strip():
                        self.lines += 1
                        self.unreadable += 1
                        first_unreadable = first_unreadable or Unreadable(
                            name, number, printable(text[:_SHOWN_LENGTH])
                        )
            if batch:
                self.lines += len(batch)
                any_readable = True
                yield batch
        if first_unreadable and not any_readable:
            raise ReplayError(
                f"No line of {name} is readable. It must be a combined log, or JSON lines with a "
                f"time, method, URL and status, in UTF-8. It starts: {first_unreadable.text}"
            )
        self.first_unreadable = self.first_unreadable or first_unreadable


def _blocks_of_lines(path: str) -> Iterator[list[str]]:
    """An over-long line loses its middle, but stays over-long."""
    with ExitStack() as stack:
        source: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        stream: Any = io.BufferedReader(source)
        if stream.peek(1)[:1] == b"\x1f":
            stream = gzip.open(stream)  # noqa: SIM115
        # A byte that is not UTF-8 becomes \xE9, as the servers write it.
        text = stack.enter_context(io.TextIOWrapper(stream, "utf-8-sig", "backslashreplace"))
        unfinished = ""
        while block := text.read(_BLOCK):
            *lines, unfinished = (unfinished[: MAX_LINE_LENGTH + 1] + block).split("\n")
            yield lines
        yield [unfinished]
