"""Finds the format of a line."""

from collections.abc import Sequence
from functools import cache, partial

from .combined import parse_combined
from .formats import TEMPLATES, match_prefix
from .json_lines import parse_envelope, parse_json
from .line import Line, Parse
from .templates import compile_template

# Such as syslog, around Docker's JSON, around a process manager's name and colour, around Caddy's.
_MAX_WRAPPERS = 7


class Parser:
    """Tries first the format that last fitted, since a file seldom has more than one."""

    def __init__(self, given: Sequence[Parse] = (), wrappers: int = _MAX_WRAPPERS) -> None:
        """Formats that are `given` take the place of the known ones."""
        self._formats = list(given) or [parse_combined, *_known_templates()]
        self._declared: Parse | None = None
        if wrappers:
            enclosed = Parser(given, wrappers - 1).parse
            self._formats += [
                partial(parse_envelope if given else parse_json, enclosed),
                partial(_parse_prefixed, enclosed),
            ]

    def expect(self, parse: Parse) -> None:
        """Takes the format that a file declares, in the place of one that it declared before."""
        self._formats = [parse, *(each for each in self._formats if each is not self._declared)]
        self._declared = parse

    def parse(self, text: str) -> Line:
        """Raises ValueError for an unreadable line."""
        for parse in self._formats:
            try:
                line = parse(text)
            except ValueError:
                continue
            if parse is not self._formats[0]:
                self._formats.remove(parse)
                self._formats.insert(0, parse)
            return line
        raise ValueError("in no known format")


def _parse_prefixed(parse_rest: Parse, text: str) -> Line:
    prefix = match_prefix(text)
    if prefix is None:
        raise ValueError("no prefix")
    rest = text[prefix.end() :]
    return parse_rest(f'{{"ts": "{prefix["time"]}", {rest[1:]}' if prefix["time"] else rest)


@cache
def _known_templates() -> list[Parse]:
    return list(map(compile_template, TEMPLATES.values()))
