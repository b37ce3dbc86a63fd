"""What evidence of a live page does: it makes a gone target due, or adds a target."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from cachetools import FIFOCache
from sqlalchemy import or_, select, update

from ..database.access import Database
from ..database.keys import TARGET_COLUMNS, path_key, short_key, target_keys
from ..database.schema import IS_GONE, hosts, targets
from ..errors import StoreError
from ..metrics.catalog import REOPEN
from ..metrics.recorder import Metrics
from ..request.page import Page
from ..request.routes import Routes
from ..request.urls import split_url
from ..rules.verdicts import GONE
from ..settings import MINUTE_MS, Reopen, Settings
from ..support.background import Periodic

MAX_WAITING = 4_000
_BATCH = 500
_EVERY_S = 0.1
_REMEMBERED = 50_000

# The page, the kind of evidence, and whether it may add a target.
_Live = tuple[Page, str, bool]


class Reopener:
    def __init__(
        self, settings: Reopen, database: Database, metrics: Metrics, now: Callable[[], int]
    ) -> None:
        self._settings, self._database, self._metrics, self._now = settings, database, metrics, now
        self._filed_at: deque[int] = deque()
        # A dry run writes nothing, so each worker remembers what it would have filed.
        self._would_have_filed: FIFOCache[str, int] = FIFOCache(_REMEMBERED)
        self._filing = threading.Lock()

    def reopen(self, target: Any, via: str) -> None:
        """`target` is the row of a target that is suppressed as gone."""
        with self._filing:
            outcome = self._file(target, self._now())
        self._metrics.count(REOPEN, outcome, via)

    def relisted(self, target_ids: list[int]) -> None:
        if not target_ids or not self._settings.enabled:
            return
        gone = select(targets).where(targets.c.id.in_(target_ids), targets.c.reason == GONE)
        for row in self._database.fetch(gone):
            self.reopen(row, "sitemap")

    def _file(self, target: Any, now: int) -> str:
        settings = self._settings
        identity = f"{target.path_key} {target.url_key}"
        last = self._would_have_filed.get(identity, target.reopened_at)
        if last is not None and now - last < settings.dedupe_ms:
            return "deduped"
        while self._filed_at and not 0 <= now - self._filed_at[0] < MINUTE_MS:
            self._filed_at.popleft()
        if len(self._filed_at) >= settings.max_per_minute:
            return "capped"
        if settings.dry_run:
            self._would_have_filed[identity] = now
        else:
            try:
                if not self._make_due(target.id, now):
                    return "deduped"
            except StoreError:
                return "error"
        self._filed_at.append(now)
        return "would-file" if settings.dry_run else "filed"

    def _make_due(self, target_id: int, now: int) -> bool:
        """False if another worker came first."""
        last = targets.c.reopened_at
        filing = update(targets).where(
            targets.c.id == target_id,
            targets.c.reason == GONE,
            or_(last.is_(None), last <= now - self._settings.dedupe_ms),
        )
        return self._database.change(filing.values(due_at=now, reopened=True, reopened_at=now)) == 1


class LivePages:
    """Looks up pages that the origin answered with 200, in batches and away from the response."""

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
        self._without_ignored, self._database = routes.without_ignored, database
        self._named_hosts = select(hosts.c.host_key).where(hosts.c.site == database.site)
        self._reopener, self._metrics, self._now = reopener, metrics, now
        self._waiting: deque[_Live] = deque()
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

    def _reopen(self, batch: list[_Live]) -> None:
        by_key = defaultdict(list)
        for page, via, _ in batch:
            resource = self._without_ignored(page.resource)
            by_key[path_key(self._database.site, resource)].append((page.host, resource, via))
        # Integers written into the statement: binding each would cost more than looking it up.
        among = f"path_key IN ({','.join(map(str, by_key))})"
        try:
            with self._database.read() as connection:
                query = f"SELECT * FROM {targets.name} WHERE {IS_GONE} AND {among}"
                gone = connection.exec_driver_sql(query).all()
            found = [(row, *live) for row in gone for live in by_key[row.path_key]]
            named = self._named({short_key(host) for _, host, _, _ in found})
        except StoreError:
            for _, via, _ in batch:
                self._metrics.count(REOPEN, "error", via)
            raise
        for row, host, resource, via in found:
            # A proxy may change the scheme, and the host to one that no sitemap names.
            is_proxied = self._has_sitemaps and short_key(host) not in named
            is_its_host = is_proxied or short_key(host) == row.host_key
            if is_its_host and split_url(row.url)[2] == resource:
                self._reopener.reopen(row, via)

    def _discover(self, pages: list[Page]) -> None:
        site = self._database.site
        found = {
            target_keys(site, page.origin, page.host, self._without_ignored(page.resource))
            for page in pages
        }
        if found and self._database.fetch(self._named_hosts.limit(1)):
            # Anyone can send any Host, and the worker would render it.
            named = self._named({keys[1] for keys in found})
            found = {keys for keys in found if keys[1] in named}
        if not found:
            return
        # A target under another spelling, such as https behind a TLS proxy, is this page's target.
        known = select(targets.c.path_key, targets.c.host_key)
        on_paths = known.where(targets.c.path_key.in_({keys[0] for keys in found}))
        taken = set(map(tuple, self._database.fetch(on_paths)))
        new = [
            dict(zip(TARGET_COLUMNS, keys, strict=True), due_at=self._now())
            for keys in sorted(found)
            if keys[:2] not in taken
        ]
        if new:
            with self._database.write() as connection:
                self._database.insert_all(connection, targets, new)

    def _named(self, host_keys: set[int]) -> set[int]:
        among = self._named_hosts.where(hosts.c.host_key.in_(host_keys)).distinct()
        return {key for (key,) in self._database.fetch(among)} if host_keys else set()
