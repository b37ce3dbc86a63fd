"""The dead pages in the database, with their counts for each day."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, case, delete, func, select

from ..database.access import Database, overwriting
from ..database.keys import text_key
from ..database.schema import dead_pages, page_days
from ..settings import DAY_MS, Settings
from .upkeep import TrimSchedule, agreed_time, in_batches, taking_turns

MAX_PAGES = 20_000
_ALL_PAGES = -1


class Counts(Struct, gc=False):
    requests: int = 0  # of crawlers, that got a dead status from the origin or from storage
    saved: int = 0
    would_save: int = 0
    wrong: int = 0
    renders: int = 0  # the origin's dead responses, to crawlers and to re-checks
    render_ms: int = 0

    def add(self, other: "Counts") -> None:
        self.requests += other.requests
        self.saved += other.saved
        self.would_save += other.would_save
        self.wrong += other.wrong
        self.renders += other.renders
        self.render_ms += other.render_ms


class Tally(Counts, gc=False):
    """One page on one day. `schema.dead_pages` explains the fields."""

    day: int = 0
    url: str = ""
    weight: int = 0
    status: int = 0
    seen_at: int = 0
    answered_at: int = 0
    found_at: int = 0
    confirmed_at: int = 0
    unconfirmed: int = 0
    maybe_wrong: int = 0


def summed_by_day(tallies: Sequence[Tally]) -> list[Tally]:
    sums = {day: Tally(day=day) for day in {tally.day for tally in tallies}}
    for tally in tallies:
        sums[tally.day].add(tally)
    return list(sums.values())


class StoredPage(NamedTuple):
    url: str
    status: int
    seen_at: int
    answered_at: int
    found_at: int
    maybe_wrong: int
    counts: Counts  # in the period
    mean_render_ms: float | None  # on all days that are kept


class Stored(NamedTuple):
    pages: list[StoredPage]
    everything: StoredPage  # the sums for all pages, also those that found no room
    since_ms: int


_COUNTS = Counts.__struct_fields__
_FACTS = Tally.__struct_fields__[len(_COUNTS) + 1 :]


class DeadPages:
    def __init__(self, settings: Settings, database: Database, now: Callable[[], int]) -> None:
        self._database, self._site, self._now = database, database.site, now
        self._retention_ms = settings.counter_retention_ms
        self._trims = TrimSchedule(MAX_PAGES)

    def add(self, tallies: Sequence[Tally], unnamed: Sequence[Tally]) -> None:
        """In one transaction. `unnamed` count only towards the sums for all pages."""
        keyed = [(text_key(tally.url, self._site), tally) for tally in tallies]
        # A page that was only found alive matters if we have it down as dead.
        were_dead = {key for key, tally in keyed if tally.weight or tally.renders}
        if unknown := {key for key, _ in keyed} - were_dead:
            keys = select(dead_pages.c.page_key).where(*self._among(dead_pages, unknown))
            unknown -= {
                key for (key,) in self._database.fetch(keys.where(dead_pages.c.status >= 400))
            }
        keyed = [(key, tally) for key, tally in keyed if key not in unknown]
        sums = summed_by_day((*(tally for _, tally in keyed), *unnamed))
        if not sums:
            return
        counted = [*keyed, *((_ALL_PAGES, tally) for tally in sums)]
        pages, days = _rows(keyed, _FACTS), _rows(counted, ("day", *_COUNTS))
        with taking_turns(self._database) as connection:
            self._database.insert_all(connection, dead_pages, pages, overwriting(_merged_page))
            self._database.insert_all(connection, page_days, days, overwriting(_summed_day))
        self._trims.wrote(len(days))

    def trim_if_due(self) -> None:
        """Removes what has expired, and the lightest pages that are over the limit."""
        now, page = self._now(), dead_pages.c
        if not self._trims.is_due(now):
            return
        first_day = self._first_day(agreed_time(self._database, now))
        keys = select(page.page_key).where(page.site == self._site)
        heaviest_first = keys.order_by(page.weight.desc(), page.seen_at.desc(), page.page_key)
        with self._database.read() as connection:
            doomed = [
                *connection.scalars(keys.where(page.seen_at < first_day)),
                *connection.scalars(
                    heaviest_first.where(page.seen_at >= first_day).offset(MAX_PAGES)
                ),
            ]
        for some in in_batches(doomed):
            with taking_turns(self._database) as connection:
                for table in (dead_pages, page_days):
                    connection.execute(delete(table).where(*self._among(table, some)))
        expired = page_days.c.site == self._site, page_days.c.day < first_day
        with taking_turns(self._database) as connection:
            connection.execute(delete(page_days).where(*expired))
        self._trims.done(now)

    def read(self, since_ms: int = 0) -> Stored:
        """The pages that were seen on the days, in UTC, that overlap the period."""
        day, page, first_day = page_days.c, dead_pages.c, self._first_day(self._now(), since_ms)
        in_period = (func.sum(case((day.day >= first_day, day[name]), else_=0)) for name in _COUNTS)
        sums = (
            select(day.page_key, func.sum(day.renders), func.sum(day.render_ms), *in_period)
            .where(day.site == self._site)
            .group_by(day.page_key)
            .having(func.max(day.day) >= first_day)
            .subquery()
        )
        facts = [page[name] for name in StoredPage._fields if name in _FACTS]
        named = (page.site == self._site) & (page.page_key == sums.c.page_key)
        # One statement, so that the pages and their sums are of the same moment.
        query = select(*facts, sums).select_from(sums.outerjoin(dead_pages, named))
        pages, everything = [], StoredPage("", 0, 0, 0, 0, 0, Counts(), None)
        for row in self._database.fetch(query):
            key, renders, render_ms, *counts = map(int, row[len(facts) :])
            mean = render_ms / renders if renders else None
            stored = StoredPage._make((*row[: len(facts)], Counts(*counts), mean))
            if key == _ALL_PAGES:
                everything = stored
            else:
                pages.append(stored)
        return Stored(pages, everything, first_day)

    def _first_day(self, now: int, since_ms: int = 0) -> int:
        start = max(0, since_ms, now - self._retention_ms)
        return start - start % DAY_MS

    def _among(self, table: Any, keys: Any) -> tuple[ColumnElement[bool], ...]:
        return table.c.site == self._site, table.c.page_key.in_(keys)


def _rows(keyed: list[tuple[int, Tally]], names: Sequence[str]) -> list[dict[str, Any]]:
    return [{"page_key": key, **{name: getattr(it, name) for name in names}} for key, it in keyed]


def _merged_page(old: Any, new: Any) -> dict[str, Any]:
    """Workers save in any order."""
    is_later = new.seen_at >= old.seen_at
    is_first = (old.answered_at == 0) | new.answered_at.between(1, old.answered_at)
    found_at = case((new.found_at > old.found_at, new.found_at), else_=old.found_at)
    is_newer = new.confirmed_at > old.confirmed_at
    confirmed_at = case((is_newer, new.confirmed_at), else_=old.confirmed_at)
    # A confirmation clears the answers before it, unless the page was alive in between.
    was_alive = found_at.between(old.confirmed_at + 1, new.confirmed_at)
    earlier = case((is_newer, 0), else_=old.unconfirmed)
    unconfirmed = earlier + case((new.seen_at < old.confirmed_at, 0), else_=new.unconfirmed)
    is_alive = (found_at > 0) & (found_at >= confirmed_at)
    suspect = case((is_alive, unconfirmed), (was_alive, old.unconfirmed), else_=0)
    return {
        "weight": old.weight + new.weight,
        "status": case((is_later, new.status), else_=old.status),
        "seen_at": case((is_later, new.seen_at), else_=old.seen_at),
        "answered_at": case((is_first, new.answered_at), else_=old.answered_at),
        "found_at": found_at,
        "confirmed_at": confirmed_at,
        "unconfirmed": case((is_alive, 0), else_=unconfirmed),
        "maybe_wrong": old.maybe_wrong + new.maybe_wrong + suspect,
    }


def _summed_day(old: Any, new: Any) -> dict[str, Any]:
    return {name: old[name] + new[name] for name in _COUNTS}
