"""What a result says, apart from how a terminal or a page shows it. All of it is plain text."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from ..metrics.catalog import GAP_BOUNDS_MS
from ..settings import DAY_MS, HOUR_MS
from .conclusion import Conclusion
from .units import duration, percent

_TABULATED_MS = (HOUR_MS, 6 * HOUR_MS, DAY_MS, 7 * DAY_MS, 30 * DAY_MS, 90 * DAY_MS)
CURVE_HEAD = [f"< {duration(bound)}" for bound in _TABULATED_MS]


class Curve(Struct):
    """The re-ask curve: how many gaps were shorter than each bound."""

    gaps: int
    under_ms: dict[int, int]

    @classmethod
    def of(cls, buckets: Mapping[int, int]) -> "Curve":
        """`buckets` holds the number of gaps under each bucket's lower bound."""
        so_far = list(accumulate(buckets.get(bound, 0) for bound in GAP_BOUNDS_MS))
        return cls(so_far[-1], dict(zip(GAP_BOUNDS_MS[1:], so_far, strict=False)))

    @classmethod
    def sum(cls, curves: Sequence["Curve"]) -> "Curve":
        under_ms = {ms: sum(curve.under_ms[ms] for curve in curves) for ms in GAP_BOUNDS_MS[1:]}
        return cls(sum(curve.gaps for curve in curves), under_ms)

    def cells(self) -> list[str]:
        """To go under `CURVE_HEAD`."""
        return [percent(self.under_ms[bound], self.gaps) for bound in _TABULATED_MS]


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
