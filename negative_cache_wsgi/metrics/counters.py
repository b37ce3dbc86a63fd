"""Hourly totals in the database, for `report`."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select

from ..database.access import Database
from ..database.schema import counters
from ..errors import StoreError
from ..settings import DAY_MS, HOUR_MS, Settings
from .catalog import GAP, GAP_BOUNDS_MS
from .upkeep import TrimSchedule, agreed_time


class Totals(NamedTuple):
    counts: dict[str, int]  # by StatsD name, without the prefix
    gaps: dict[int, int]  # by the bucket's lower bound
    hours: list[int]  # the start of each hour in which anything was counted


class Counters:
    def __init__(self, settings: Settings, database: Database, now: Callable[[], int]) -> None:
        self._database, self._now = database, now
        self._retention_ms = settings.counter_retention_ms
        self._unsaved: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._trims = TrimSchedule()

    def add(self, counts: dict[str, int], gaps: list[int]) -> None:
        ordered = sorted(gaps)
        starts = [bisect_left(ordered, bound) for bound in GAP_BOUNDS_MS]
        ends = [*starts[1:], len(ordered)]
        with self._lock:
            self._unsaved.update(counts)
            for bound, start, end in zip(GAP_BOUNDS_MS, starts, ends, strict=True):
                if end > start:
                    self._unsaved[f"{GAP}.{bound}"] += end - start

    def save(self) -> None:
        """Keeps the counts for the next try if the database fails."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, Counter()
        if not unsaved:
            return
        site, now = self._database.site, self._now()
        # In one order for all workers, so that two of them cannot deadlock.
        rows = [
            {"site": site, "hour": now - now % HOUR_MS, "name": name, "value": value}
            for name, value in sorted(unsaved.items())
        ]
        try:
            with self._database.write() as connection:
                self._database.insert_all(connection, counters, rows, _adding)
        except StoreError:
            with self._lock:
                self._unsaved.update(unsaved)
            raise
        self._trims.wrote(len(rows))
        if self._trims.is_due(now):
            expired = counters.c.hour < agreed_time(self._database, now) - self._retention_ms
            with self._database.write() as connection:
                connection.execute(delete(counters).where(counters.c.site == site, expired))
            self._trims.done(now)

    def totals(self, since_ms: int = 0) -> Totals:
        """Of the hours that overlap the period. A wrong clock's hours lie outside it."""
        now = self._now()
        period = max(since_ms, now - self._retention_ms) - HOUR_MS + 1, now + DAY_MS
        wanted = counters.c.site == self._database.site, counters.c.hour.between(*period)
        sums = select(counters.c.name, func.sum(counters.c.value)).group_by(counters.c.name)
        hours = select(counters.c.hour).distinct().order_by(counters.c.hour)
        with self._database.read() as connection:
            totals = Totals({}, {}, list(connection.scalars(hours.where(*wanted))))
            for name, value in connection.execute(sums.where(*wanted)):
                if name.startswith(GAP):
                    totals.gaps[int(name.rpartition(".")[2])] = int(value)
                else:
                    totals.counts[name] = int(value)
        return totals


def _adding(insert: Any) -> Any:
    return insert.on_conflict_do_update(
        index_elements=["site", "hour", "name"],
        set_={"value": counters.c.value + insert.excluded.value},
    )
