"""The re-ask curve: how many gaps were shorter than each bound."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from msgspec import Struct

from ..metrics.catalog import GAP_BOUNDS_MS
from ..settings import DAY_MS, HOUR_MS
from .units import duration, percent

_TABULATED_MS = (HOUR_MS, 6 * HOUR_MS, DAY_MS, 7 * DAY_MS, 30 * DAY_MS, 90 * DAY_MS)
CURVE_HEAD = [f"< {duration(bound)}" for bound in _TABULATED_MS]


class Curve(Struct):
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
