"""What a result says, apart from how a terminal or a page shows it. All of it is plain text."""

from collections.abc import Sequence
from typing import NamedTuple

from .conclusion import Conclusion
from .curve import Curve


class Figure(NamedTuple):
    value: str
    label: str


class Bar(NamedTuple):
    """A table cell that a page also draws."""

    text: str
    share: float
    is_risk: bool = False

    def __str__(self) -> str:
        return self.text


class Table(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]
    prose: Sequence[int] = (0,)  # the columns that are not numbers
    chosen: int | None = None  # the recommended row


class Plot(NamedTuple):
    curves: dict[str, Curve]
    axis: str
    mark: str
    fresh_ms: int
    max_fresh_ms: int | None


class Dot(NamedTuple):
    name: str
    saved: int
    wrong: int
    label: str = ""  # written beside it


class Scatter(NamedTuple):
    """Windows, by their saving and their risk."""

    dots: Sequence[Dot]
    chosen: Dot | None
    dead_requests: int
    repeats: int


class Section(NamedTuple):
    heading: str
    text: str
    table: Table | None = None
    plot: Plot | None = None
    scatter: Scatter | None = None


class Document(NamedTuple):
    title: str
    subtitle: str
    conclusion: Conclusion
    figures: Sequence[Figure]
    sections: Sequence[Section]
    notes: Sequence[str]


def printable(text: str) -> str:
    """Spells out the characters that could steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
