"""Reads log files line by line, and says what it could not read."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from ...errors import ReplayError
from ...report.units import count
from ...support.redaction import printable
from .fields import Incomplete, compile_fields
from .files import records
from .line import MAX_LINE_LENGTH, Line, Parse
from .parser import KNOWN_FORMATS, parse_line
from .shapes import JOINT
from .templates import compile_log_format

# Files that were joined may each start with a byte order mark.
_match_directive = re.compile(r"[\s\ufeff]*#([A-Za-z-]+):(.*)").match
_LINES_PER_PROGRESS = 4096
_SHOWN_LENGTH = 200
_WHERE_AGENTS_ARE = (
    "Use a log that has one: the combined log of nginx or Apache, or a CDN's. Heroku's router logs "
    "none, so there use the app's own, such as that of gunicorn --access-logfile -. "
    "HAProxy logs it after `capture request header User-Agent len 256`."
)


class Unreadable(Struct):
    file: str
    line: int
    text: str


class Logs:
    def __init__(self, paths: Sequence[str], log_formats: Sequence[str] = ()) -> None:
        """Raises ReplayError for a `log_formats` string that cannot give a request."""
        self._paths = paths
        self._given = list(map(compile_log_format, log_formats))
        self.lines = self.unreadable = 0
        self.first_unreadable: Unreadable | None = None
        self._from_edge = 0
        self._without_agents: list[str] = []
        self._joined_host = ""

    def read(self, progress: Callable[[str], None] = lambda text: None) -> Iterator[Line]:
        """Raises ReplayError for a file that is not a log."""
        for path in self._paths:
            name = "standard input" if path == "-" else printable(path)
            lines_before, has_agents = self.lines, False
            for line in self._read(path, name):
                has_agents = has_agents or line.agent not in ("", "-")
                self._from_edge += line.from_edge
                if JOINT in line.host:
                    self._joined_host = line.host
                if self.lines % _LINES_PER_PROGRESS == 0:
                    progress(f"Read {self.lines:,} lines")
                yield line
            if self.lines > lines_before and not has_agents:
                self._without_agents.append(name)
        # One empty file is what rotation leaves, and no fault.
        if not self.lines:
            raise ReplayError(f"There are no lines in {', '.join(self._paths)}.")

    def notes(self) -> Iterator[str]:
        """What qualifies the figures, once every line is read."""
        if names := self._without_agents:
            others = f" and {count(len(names) - 1, 'other file')}" if names[1:] else ""
            yield (
                f"There is no User-Agent in {names[0]}{others}, so crawlers cannot be told from "
                f"people. {_WHERE_AGENTS_ARE}"
            )
        if self._from_edge:
            yield (
                f"A CDN or proxy answered {count(self._from_edge, 'request')} by itself. What "
                "never reached the origin is no saving, and is left out."
            )
        if self._joined_host:
            yield (
                "Lines have several names that could be the host, so all of them keep pages apart, "
                f"as in {self._joined_host[:_SHOWN_LENGTH]}. --log-format says which it is."
            )

    def _read(self, path: str, name: str) -> Iterator[Line]:
        formats = self._given or KNOWN_FORMATS
        any_readable, first_unreadable = False, None
        for number, text in enumerate(records(path, name), 1):
            try:
                if len(text) > MAX_LINE_LENGTH:
                    raise ValueError("too long")
                line = parse_line(text, formats)
            except ValueError:
                if directive := _match_directive(text):
                    if directive[1].lower() == "fields" and not self._given:
                        formats = _declared_format(directive[2], name), *KNOWN_FORMATS
                elif text.strip():
                    self.lines += 1
                    self.unreadable += 1
                    shown = printable(text[:_SHOWN_LENGTH])
                    first_unreadable = first_unreadable or Unreadable(name, number, shown)
            else:
                self.lines += 1
                any_readable = True
                yield line
        if first_unreadable and not any_readable:
            raise ReplayError(
                f"No line of {name} is readable. {self._remedy(first_unreadable.text)} "
                f"It starts: {first_unreadable.text}"
            )
        self.first_unreadable = self.first_unreadable or first_unreadable

    def _remedy(self, text: str) -> str:
        if self._given:
            return "None fits --log-format, which must be the format that wrote this file."
        if "at=info method=" in text:
            return f"It has no User-Agent either. {_WHERE_AGENTS_ARE}"
        return (
            "It must be an access log in UTF-8, with a time, a URL and a status. For a format of "
            "your own, give nginx's log_format as --log-format."
        )


def _declared_format(fields: str, name: str) -> Parse:
    try:
        return compile_fields(fields)
    except Incomplete as missing:
        raise ReplayError(
            f"The #Fields of {name} have no {missing}. Log at least date, time, "
            "cs-uri-stem, sc-status and cs(User-Agent)."
        ) from None
