"""The buckets of the re-ask curve."""

from ..settings import DAY_MS, HOUR_MS, MINUTE_MS

# A bucket holds the gaps from its own bound up to the next one. Stored counters are named by it.
GAP_BOUNDS_MS = (
    *(minutes * MINUTE_MS for minutes in (0, 1, 2, 5, 10, 15, 20, 30, 45, 60, 90)),
    *(hours * HOUR_MS for hours in (2, 3, 4, 6, 8, 12, 18)),
    *(days * DAY_MS for days in (1, 2, 3, 7, 14, 21, 30, 45, 60, 90, 120, 180)),
)
