"""The right to walk, which one process of a fleet holds at a time.

It is timed by the database's clock, since the clocks of a fleet's hosts may differ.
"""

import contextlib
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Executable, select, update

from ..database.access import Database
from ..database.schema import sites
from ..errors import StoreError
from ..rules.leases import is_held
from ..support.background import Periodic

LEASE_MS = 10_000


class LeaseLost(StoreError):
    pass


class WalkLease:
    def __init__(self, database: Database, now: Callable[[], int]) -> None:
        self.database, self.now = database, now
        self.walk = 0  # this walk's number
        self.advanced = threading.Event()  # it has saved work that the next holder need not repeat
        self._token = secrets.randbits(62) + 1
        self._site = sites.c.id == database.site
        self._renewing = Periodic("renew the walk's lease", LEASE_MS / 4000, self._renew)

    def site(self) -> Any:
        """The site's row, and `idle_ms`: the time since the last lease ended."""
        idle_ms = (self.database.clock - sites.c.lease_until).label("idle_ms")
        return self.database.fetch(select(sites, idle_ms).where(self._site))[0]

    def acquire(self, seen: Any, **site_values: Any) -> bool:
        """False if another walk is under way, or has begun since `seen` was read."""
        if seen.walk_token and is_held(-seen.idle_ms, LEASE_MS):
            return False
        self.walk = seen.walks + 1
        taking = update(sites).where(
            self._site, sites.c.walks == seen.walks, sites.c.lease_until == seen.lease_until
        )
        values = {"walks": self.walk, "walk_token": self._token, **self._extended(site_values)}
        if taken := self.database.change(taking.values(values)) == 1:
            self._renewing.start()
        return taken

    @contextlib.contextmanager
    def write(self, **site_values: Any) -> Iterator[Connection]:
        """A transaction that is refused if another walker has taken over."""
        with self.database.write() as connection:
            held = update(sites).where(self._site, sites.c.walk_token == self._token)
            if not connection.execute(held.values(self._extended(site_values))).rowcount:
                raise LeaseLost("The walk stalled, and another worker has taken it over.")
            self.database.backend.use_indexes(connection)
            yield connection

    def read(self, query: Executable) -> Sequence[Any]:
        with self.database.read() as connection:
            self.database.backend.use_indexes(connection)
            return connection.execute(query).all()

    def set(self, **site_values: Any) -> None:
        with self.write(**site_values):
            pass

    def next_walk(self, **site_values: Any) -> None:
        self.walk += 1
        self.set(walks=self.walk, **site_values)

    def note_progress(self) -> None:
        if not self.advanced.is_set():
            self.set(false_starts=0)
            self.advanced.set()

    def release(self) -> None:
        self._renewing.stop()
        # If this fails, the lease runs out by itself.
        with contextlib.suppress(StoreError):
            self.set(walk_token=0, lease_until=self.database.clock)
        self.advanced.set()

    def _extended(self, site_values: dict[str, Any]) -> dict[str, Any]:
        return {"lease_until": self.database.clock + LEASE_MS, **site_values}

    def _renew(self) -> None:
        with contextlib.suppress(LeaseLost):
            self.set()
