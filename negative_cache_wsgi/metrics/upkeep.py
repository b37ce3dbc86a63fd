"""What the tables that workers add to share: short writes, rare trims, and a time to trim by."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import Connection, select

from ..database.access import Database
from ..database.schema import clocks, samples
from ..settings import DAY_MS, HOUR_MS

Item = TypeVar("Item")

HIGHEST_KEY = 2**63 - 1
# Requests write to SQLite too, and wait while a transaction is open.
_ROWS_AT_ONCE = 500
_TRIMS_PER_FILL = 10
_UNCHALLENGED_MS = 3 * DAY_MS


def in_batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + _ROWS_AT_ONCE] for start in range(0, len(items), _ROWS_AT_ONCE))


@contextmanager
def taking_turns(database: Database) -> Iterator[Connection]:
    """A transaction that first locks the site's row, so that no two of them can deadlock."""
    insert = database.backend.insert(samples).values(site=database.site, last_key=HIGHEST_KEY)
    unchanged = {"last_key": samples.c.last_key}
    with database.write() as connection:
        connection.execute(insert.on_conflict_do_update(index_elements=["site"], set_=unchanged))
        yield connection


def agreed_time(database: Database, now: int) -> int:
    """The time by which rows expire: one that has passed for all workers, some days ago.

    A clock may be far ahead, so its reading counts only when no slower one has followed it for
    three days. Every worker that writes has to call this now and then, to be heard.
    """
    site, clock = database.site, clocks.c
    with taking_turns(database) as connection:
        stored = select(clock.agreed, clock.slowest).where(clock.site == site)
        agreed, slowest = connection.execute(stored).first() or (0, now)
        if now - slowest >= _UNCHALLENGED_MS:
            agreed, slowest = slowest, now
        times = {"agreed": min(agreed, now), "slowest": min(slowest, now)}
        insert = database.backend.insert(clocks).values(site=site, **times)
        connection.execute(insert.on_conflict_do_update(index_elements=["site"], set_=times))
    return int(times["agreed"])


class TrimSchedule:
    """A trim reads a whole table. It is due at a worker's first save, then every hour, and
    whenever the worker has written a tenth of the table's limit."""

    def __init__(self, limit: float = float("inf")) -> None:
        self._limit, self._written, self._trimmed_at = limit, 0, 0

    def wrote(self, rows: int) -> None:
        self._written += rows

    def is_due(self, now: int) -> bool:
        is_late = self._written > 0 and not 0 <= now - self._trimmed_at < HOUR_MS
        return is_late or self._written * _TRIMS_PER_FILL >= self._limit

    def done(self, now: int) -> None:
        self._written, self._trimmed_at = 0, now
