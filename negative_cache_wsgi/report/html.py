"""A document as one page, with no script and nothing to fetch."""

from math import log

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..metrics.gaps import GAP_BOUNDS_MS
from ..settings import DAY_MS, HOUR_MS, MINUTE_MS
from .curve import Curve
from .document import Bar, Document
from .units import duration

_SHORTEST_MS, _LONGEST_MS = GAP_BOUNDS_MS[1], GAP_BOUNDS_MS[-1]
_TICKS_MS = (MINUTE_MS, 5 * MINUTE_MS, 15 * MINUTE_MS, HOUR_MS, 6 * HOUR_MS, DAY_MS, 7 * DAY_MS)


def as_html(document: Document) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(across=_across, points=_points, duration=duration)
    templates.tests["bar"] = lambda cell: isinstance(cell, Bar)
    return templates.get_template("page.html").render(document=document, ticks=_TICKS_MS)


def _across(ms: int) -> float:
    """Where a gap lies on the logarithmic axis, in percent."""
    shown = min(max(ms, _SHORTEST_MS), _LONGEST_MS)
    return round(100 * log(shown / _SHORTEST_MS) / log(_LONGEST_MS / _SHORTEST_MS), 2)


def _points(curve: Curve) -> str:
    return " ".join(
        f"{_across(bound)},{100 - 100 * under / curve.gaps:.2f}"
        for bound, under in curve.under_ms.items()
    )
