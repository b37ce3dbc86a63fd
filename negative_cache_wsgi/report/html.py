"""A document as one page, with no script and nothing to fetch."""

from math import log

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..metrics.catalog import GAP_BOUNDS_MS
from ..settings import DAY_MS, MINUTE_MS
from .conclusion import SAVED_PER_WRONG, risk
from .document import Bar, Curve, Document
from .units import duration

_SHORTEST_MS, _LONGEST_MS = GAP_BOUNDS_MS[1], GAP_BOUNDS_MS[-1]
_TICKS_MS = (
    *(minutes * MINUTE_MS for minutes in (1, 10, 60, 360)),
    *(days * DAY_MS for days in (1, 7, 30, 180)),
)
# The risk axis is logarithmic, from a hundredth of the limit to ten times it.
_LEAST_RISK, _MOST_RISK, _NO_RISK_WIDTH = 0.01, 10, 10


def as_html(document: Document) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        across=_across, points=_points, duration=duration, risk_across=_risk_across
    )
    templates.tests["bar"] = lambda cell: isinstance(cell, Bar)
    templates.globals.update(ticks=_TICKS_MS, risk=risk, saved_per_wrong=SAVED_PER_WRONG)
    return templates.get_template("page.html").render(document=document)


def _risk_across(of_limit: float) -> float:
    """Where a risk lies on its axis, in percent. None at all has a place of its own, at 0."""
    shown = min(max(of_limit, _LEAST_RISK), _MOST_RISK)
    along = log(shown / _LEAST_RISK) / log(_MOST_RISK / _LEAST_RISK)
    return round(_NO_RISK_WIDTH + (100 - _NO_RISK_WIDTH) * along, 2) if of_limit else 0


def _across(ms: int) -> float:
    """Where a gap lies on the logarithmic axis, in percent."""
    shown = min(max(ms, _SHORTEST_MS), _LONGEST_MS)
    return round(100 * log(shown / _SHORTEST_MS) / log(_LONGEST_MS / _SHORTEST_MS), 2)


def _points(curve: Curve) -> str:
    return " ".join(
        f"{_across(bound)},{100 - 100 * under / curve.gaps:.2f}"
        for bound, under in curve.under_ms.items()
    )
