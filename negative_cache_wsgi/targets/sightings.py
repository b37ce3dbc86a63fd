"""Looks up the pages that the origin answered with 200, in batches and away from the response."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, select

from ..database.access import Database
from ..database.keys import TARGET_COLUMNS, path_key, short_key, target_keys
from ..database.schema import IS_GONE, hosts, targets
from ..errors import StoreError
from ..metrics.catalog import REOPEN
from ..metrics.recorder import Metrics
from ..request.page import Page
from ..request.routes import Routes
from ..request.urls import split_url
from ..settings import Settings
from ..support.background import Periodic
from .reopening import Reopener

MAX_WAITING = 4_000
_BATCH = 500
_EVERY_S = 0.1

# The page, the kind of evidence, and whether it may add a target.
Sighting = tuple[Page, str, bool]


class Sightings:
    def __init__(
        self,
        settings: Settings,
        routes: Routes,
        database: Database,
        reopener: Reopener,
        metrics: Metrics,
        now: Callable[[], int],
    ) -> None:
        self._reopens, self._has_sitemaps = settings.reopen.enabled, bool(settings.sitemaps)
        self._routes, self._database = routes, database
        self._reopener, self._metrics, self._now = reopener, metrics, now
        self._waiting: deque[Sighting] = deque()
        self._draining = threading.Lock()
        self.job = Periodic("look up targets", _EVERY_S, self.drain)

    def add(self, page: Page, via: str, discovers: bool) -> None:
        if not (self._reopens or discovers):
            return
        if len(self._waiting) >= MAX_WAITING:
            self._metrics.count(REOPEN, "shed", via)
            return
        self._waiting.append((page, via, discovers))
        self.job.start()

    def drain(self) -> None:
        with self._draining:
            while self._waiting:
                batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
                if self._reopens:
                    self._reopen(batch)
                self._discover([page for page, _, discovers in batch if discovers])

    def _reopen(self, batch: list[Sighting]) -> None:
        site, without_ignored = self._database.site, self._routes.without_ignored
        keys = [path_key(site, without_ignored(page.resource)) for page, _, _ in batch]
        try:
            by_key = defaultdict(list)
            with self._database.read() as connection:
                for row in _gone_targets(connection, keys):
                    by_key[row.path_key].append(row)
            found = [
                (seen, row)
                for seen, key in zip(batch, keys, strict=True)
                for row in by_key.get(key, ())
            ]
            named = self._named({short_key(page.host) for (page, _, _), _ in found})
        except StoreError:
            for _, via, _ in batch:
                self._metrics.count(REOPEN, "error", via)
            raise
        for (page, via, _), row in found:
            if self._is_same_page(page, row, named):
                self._reopener.reopen(row, via)

    def _is_same_page(self, page: Page, target: Any, named: set[int]) -> bool:
        """Ignores what a proxy changes: the scheme, and a host that no sitemap names."""
        host_key = short_key(page.host)
        if host_key != target.host_key and (host_key in named or not self._has_sitemaps):
            return False
        return split_url(target.url)[2] == self._routes.without_ignored(page.resource)

    def _named(self, host_keys: set[int]) -> set[int]:
        if not host_keys:
            return set()
        query = select(hosts.c.host_key).where(hosts.c.site == self._database.site).distinct()
        with self._database.read() as connection:
            return set(connection.scalars(query.where(hosts.c.host_key.in_(host_keys))))

    def _any_host_is_named(self) -> bool:
        with self._database.read() as connection:
            named = select(hosts.c.host_key).where(hosts.c.site == self._database.site)
            return connection.scalar(named.limit(1)) is not None

    def _discover(self, pages: list[Page]) -> None:
        site = self._database.site
        found = {
            target_keys(site, page.origin, page.host, self._routes.without_ignored(page.resource))
            for page in pages
        }
        if found and self._any_host_is_named():
            # Anyone can send any Host, and the worker would render it.
            named = self._named({keys[1] for keys in found})
            found = {keys for keys in found if keys[1] in named}
        if not found:
            return
        # A target under another spelling, such as https behind a TLS proxy, is this page's target.
        known = select(targets.c.path_key, targets.c.host_key)
        with self._database.read() as connection:
            rows = connection.execute(
                known.where(targets.c.path_key.in_({keys[0] for keys in found}))
            )
            taken = {tuple(row) for row in rows}
        new = [
            dict(zip(TARGET_COLUMNS, keys, strict=True), site=site, due_at=self._now())
            for keys in sorted(found)
            if keys[:2] not in taken
        ]
        if new:
            with self._database.write() as connection:
                self._database.insert_all(
                    connection, targets, new, lambda insert: insert.on_conflict_do_nothing()
                )


def _gone_targets(connection: Connection, path_keys: list[int]) -> list[Any]:
    # Integers written into the statement: binding each would cost more than looking it up.
    among = f"path_key IN ({','.join(map(str, path_keys))})"
    any_gone = f"SELECT path_key FROM {targets.name} WHERE {IS_GONE} AND {among}"
    gone = set(connection.exec_driver_sql(any_gone).scalars())
    if not gone:
        return []
    return list(connection.execute(select(targets).where(IS_GONE, targets.c.path_key.in_(gone))))
