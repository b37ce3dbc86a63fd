"""A busy process's copy of the listed path keys, which clears most URLs without SQL.

No copy is behind a walk that has returned. The site's `copy_token` sees to that:

1. A process reads the token, making one if it is 0, and then loads its copy.
2. Each time that it finds the token unchanged, it may use the copy for a second: its *lease*.
3. A walk recalls the token in the transaction that lists a new URL, so no lease is renewed.
4. A walk that ends with the token recalled waits for a second, and sets it to 0.

So a walk waits only if it has listed something since a process took a copy.
"""

import secrets
import time
from array import array
from bisect import bisect_left
from collections.abc import Callable

from sqlalchemy import ColumnElement, Text, and_, case, cast, func, select, update

from ..database.access import Database
from ..database.schema import is_listed, sites, targets
from ..support.background import Periodic

LEASE_S = 1.0
# Timers on two hosts may run at slightly different rates.
OUTLAST_S = 1.1 * LEASE_S
RECALLED = -1

# A load has to save more reads than it costs, and so does each renewal.
_READS_WORTH_A_LOAD = 1_000
_CHECKS_WORTH_A_RENEWAL = 3
_MAX_KEYS = 10_000_000  # 80 MB
_PAGE_ROWS = 2_000
_LAST_KEY = 2**63 - 1


def recalled_if(*conditions: ColumnElement[bool]) -> ColumnElement[int]:
    """The new value for `copy_token`."""
    return case((and_(sites.c.copy_token > 0, *conditions), RECALLED), else_=sites.c.copy_token)


class ListedKeys:
    def __init__(self, database: Database, is_open: Callable[[], ColumnElement[bool]]) -> None:
        """`is_open` gives the condition on the site's row under which the guard clears a URL."""
        self._database, self._is_open = database, is_open
        self._checks, self._is_closed = 0, False
        self._forget()
        self.job = Periodic("copy the listing", LEASE_S / 3, self._tend)

    def lack(self, key: int) -> bool:
        """False means that the database has to be asked."""
        self._checks += 1
        keys, until, wall_until = self._lease
        # The monotonic clock stands still while a machine is suspended, and the other can be set.
        if time.monotonic() >= until or time.time() >= wall_until:
            return False
        at = bisect_left(keys, key)
        return at == len(keys) or keys[at] != key

    def note_read(self) -> None:
        """The database has cleared a URL that a new copy would have."""
        self._reads += 1
        if self._reads >= _READS_WORTH_A_LOAD:
            self.job.start()

    def close(self) -> None:
        self._is_closed = True
        self.job.stop()

    def _forget(self) -> None:
        self._token = self._reads = 0
        # One value, so that a request never sees one copy with another's times.
        self._lease = array("q"), 0.0, 0.0

    def _tend(self) -> None:
        checks, self._checks = self._checks, 0
        if checks < _CHECKS_WORTH_A_RENEWAL:
            return
        if self._token and time.monotonic() >= self._lease[1]:
            self._reads = 0  # They were for want of a lease, and say nothing against the copy.
        if self._reads >= _READS_WORTH_A_LOAD:
            self._load()
        if self._token:
            ends = time.monotonic() + LEASE_S, time.time() + LEASE_S
            if self._read_token() == self._token:
                self._lease = self._lease[0], *ends
            else:
                self._forget()

    def _read_token(self) -> int:
        token = select(sites.c.copy_token).where(sites.c.id == self._database.site, self._is_open())
        with self._database.read() as connection:
            return connection.scalars(token).first() or 0

    def _load(self) -> None:
        self._forget()
        if not self._read_token():
            unset = update(sites).where(sites.c.id == self._database.site, sites.c.copy_token == 0)
            self._database.change(unset.values(copy_token=secrets.randbits(62) + 1))
        if (token := self._read_token()) <= 0:
            return
        keys, after = array("q"), -1
        while after < _LAST_KEY and not self._is_closed:
            after, page = self._page(after)
            keys.extend(page)
            if len(keys) > _MAX_KEYS:
                self.close()
            time.sleep(0.002)  # Requests need the interpreter and the connection too.
        if not self._is_closed:
            self._lease, self._token, self._reads = (keys, 0.0, 0.0), token, 0

    def _page(self, after: int) -> tuple[int, list[int]]:
        """Where the page ends, and its keys in order."""
        key = targets.c.path_key
        ending = select(key).where(key > after).order_by(key).offset(_PAGE_ROWS).limit(1)
        # As one row, since SQLite's driver would have to win back the interpreter for each.
        # "+ 0" keeps the planner on the index of keys.
        listed = select(func.aggregate_strings(cast(key, Text), " ")).where(
            key > after, targets.c.site + 0 == self._database.site, is_listed
        )
        with self._database.read() as connection:
            self._database.backend.use_indexes(connection)
            last = connection.scalar(ending) or _LAST_KEY
            text = connection.scalar(listed.where(key <= last)) or ""
        return last, sorted(map(int, text.split()))
