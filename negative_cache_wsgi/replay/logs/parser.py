"""Finds the format of a line."""

from collections.abc import Sequence
from functools import cache, partial

from .combined import parse_combined
from .formats import TEMPLATES
from .json_lines import parse_envelope, parse_json
from .line import Line, Parse
from .templates import compile_template
from .wrappers import parse_prefixed

# Such as syslog, around Docker's JSON, around a process manager's name and its colour.
_MAX_WRAPPERS = 5


class Parser:
    """Tries first the format that last fitted, since a file seldom has more than one."""

    def __init__(self, given: Sequence[Parse] = (), wrappers: int = _MAX_WRAPPERS) -> None:
        """Formats that are `given` take the place of the known ones."""
        self._formats = list(given) or [parse_combined, *_known_templates()]
        if wrappers:
            enclosed = Parser(given, wrappers - 1).parse
            self._formats += [
                partial(parse_envelope if given else parse_json, enclosed),
                partial(parse_prefixed, enclosed),
            ]
        self._undeclared = self._formats
        self._likeliest = self._formats[0]

    def expect(self, parse: Parse) -> None:
        """Takes the format that a file declares, in the place of one that it declared before."""
        self._formats = [parse, *self._undeclared]
        self._likeliest = parse

    def parse(self, text: str) -> Line:
        """Raises ValueError for an unreadable line."""
        try:
            return self._likeliest(text)
        except ValueError:
            return self._find(text)

    def _find(self, text: str) -> Line:
        for parse in self._formats:
            if parse is not self._likeliest:
                try:
                    line = parse(text)
                except ValueError:
                    continue
                self._likeliest = parse
                return line
        raise ValueError("in no known format")


@cache
def _known_templates() -> list[Parse]:
    return list(map(compile_template, TEMPLATES.values()))
