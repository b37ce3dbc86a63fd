"""Hourly totals in the database, for `report`."""

import re
import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select

from ..database.access import Database, overwriting
from ..database.keys import text_key
from ..database.schema import counters
from ..errors import StoreError
from ..settings import DAY_MS, HOUR_MS, Settings
from .catalog import AUDITS, BOT_MISS, GAP, GAP_BOUNDS_MS, route_labels
from .upkeep import TrimSchedule, agreed_time, taking_turns

# Names that StatsD never gets. A section follows the first, and a digest of settings the second.
_UNROUTED, _WINDOW = "unrouted@", "window@"
_FOLDER = re.compile(r"/(?:(?!%3F)[^/?;&]){1,80}/")
MAX_SECTIONS = 20  # an hour
_MAX_UNSAVED_SECTIONS = 1_000

_counter = counters.c
_adding = overwriting(lambda old, new: {"value": old.value + new.value})


class Audited(NamedTuple):
    kind: str
    outcome: str
    route: str
    share: str  # the `audit_share` at the time
    times: int


class Totals(NamedTuple):
    counts: Counter[str]  # by StatsD name, without the prefix
    gaps: dict[int, int]  # by the bucket's lower bound
    audits: list[Audited]
    unrouted: Counter[str]  # the crawlers' 404s that match no route, by section
    hours: list[int]  # the start of each hour in which anything was counted
    changed_ms: int  # the end of the last one with another window or other routes, or else 0

    def under(self, series: str) -> Counter[str]:
        """By the labels."""
        named = ((name.partition(f"{series}."), n) for name, n in self.counts.items())
        return Counter({labels: n for (before, _, labels), n in named if not before})


class Counters:
    def __init__(self, settings: Settings, database: Database, now: Callable[[], int]) -> None:
        self._settings, self._database, self._now = settings, database, now
        self._ours = _counter.site == database.site
        self._window = _WINDOW + _window_digest(settings)
        self._unsaved: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._trims = TrimSchedule()

    def add(self, counts: dict[str, int], gaps: list[int]) -> None:
        ordered = sorted(gaps)
        starts = [bisect_left(ordered, bound) for bound in GAP_BOUNDS_MS]
        ends = [*starts[1:], len(ordered)]
        share = f"@{self._settings.audit_share}"
        with self._lock:
            for name, times in counts.items():
                self._unsaved[name + share * name.startswith(AUDITS)] += times
                if name.startswith(BOT_MISS):
                    self._unsaved[self._window] += times
            for bound, start, end in zip(GAP_BOUNDS_MS, starts, ends, strict=True):
                if end > start:
                    self._unsaved[f"{GAP}.{bound}"] += end - start

    def add_unrouted(self, resource: str) -> None:
        """Counts under the first folder of a path, which leaves out any parameter."""
        folder = _FOLDER.match(resource)
        name = _UNROUTED + (folder[0] if folder else "/")
        with self._lock:
            if name in self._unsaved or len(self._unsaved) < _MAX_UNSAVED_SECTIONS:
                self._unsaved[name] += 1

    def save(self) -> None:
        """Keeps the counts for the next try if the database fails."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, Counter()
        if not unsaved:
            return
        now = self._now()
        hour = now - now % HOUR_MS
        rows = [{"hour": hour, "name": name, "value": value} for name, value in unsaved.items()]
        try:
            with taking_turns(self._database) as connection:
                self._database.insert_all(connection, counters, rows, _adding)
                if any(name.startswith(_UNROUTED) for name in unsaved):
                    connection.execute(self._forgetting_small_sections(hour))
        except StoreError:
            with self._lock:
                self._unsaved.update(unsaved)
            raise
        self._trims.wrote(len(rows))
        if self._trims.is_due(now):
            oldest = agreed_time(self._database, now) - self._settings.counter_retention_ms
            with taking_turns(self._database) as connection:
                connection.execute(delete(counters).where(self._ours, _counter.hour < oldest))
            self._trims.done(now)

    def totals(self, since_ms: int = 0) -> Totals:
        """Of the hours that overlap the period. A wrong clock's hours lie outside it."""
        now = self._now()
        since_ms = max(since_ms, now - self._settings.counter_retention_ms)
        wanted = self._ours, _counter.hour.between(since_ms - HOUR_MS + 1, now + DAY_MS)
        sums = select(_counter.name, func.sum(_counter.value)).group_by(_counter.name)
        hours = select(_counter.hour).distinct().where(*wanted).order_by(_counter.hour)
        others = hours.where(_counter.name.startswith(_WINDOW), _counter.name != self._window)
        with self._database.read() as connection:
            changed_ms = max((hour + HOUR_MS for hour in connection.scalars(others)), default=0)
            all_hours = list(connection.scalars(hours))
            totals = Totals(Counter(), {}, [], Counter(), all_hours, changed_ms)
            for stored, value in connection.execute(sums.where(*wanted)):
                name, _, detail = stored.partition("@")
                if name.startswith(GAP):
                    totals.gaps[int(name.rpartition(".")[2])] = int(value)
                elif stored.startswith(_UNROUTED):
                    totals.unrouted[detail] = int(value)
                elif not stored.startswith(_WINDOW):
                    totals.counts[name] += int(value)
                if name.startswith(AUDITS):
                    totals.audits.append(Audited._make((*name.split(".")[-3:], detail, int(value))))
        return totals

    def _forgetting_small_sections(self, hour: int) -> Any:
        sections = self._ours, _counter.hour == hour, _counter.name.startswith(_UNROUTED)
        largest = select(_counter.name).where(*sections).order_by(_counter.value.desc())
        return delete(counters).where(*sections, _counter.name.not_in(largest.limit(MAX_SECTIONS)))


def _window_digest(it: Settings) -> str:
    """Of the settings with which an operator lowers the risk."""
    routes = [
        (label, route.negative_cache, route.answer_unseen)
        for route, label in route_labels(it.routes).items()
    ]
    return str(text_key(str((it.fresh_ms, it.life_ms, it.max_fresh_ms, it.fresh_growth, routes))))
