"""One process's parts, wired together. Building them opens no socket and starts no thread."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable
from math import floor
from typing import Any

from .database.access import Database
from .database.backend import Backend
from .engine.answering import answerer
from .engine.recheck import Rechecks
from .errors import StoreError
from .metrics.counters import Counters
from .metrics.recorder import Metrics
from .metrics.sink import StatsdSink
from .request.page import Page, Pages
from .request.variables import Application
from .rules.entry import reseed_tokens
from .settings import Settings
from .sitemaps.guard import Guard
from .sitemaps.walker import Walker
from .stores.bodies import Bodies
from .stores.nodes import Nodes
from .stores.records import Records
from .support.background import FaultLog, Periodic, call_within
from .support.pool import Link
from .targets.registry import TargetParts
from .targets.reopening import Reopener
from .targets.sightings import Sightings

_EXIT_WAIT_S = 0.5
_FLUSH_WAIT_S = 2.0
# Firewalls drop idle connections without a word.
_RECONNECT_EVERY_S = 60


class Runtime:
    def __init__(
        self,
        app: Application,
        settings: Settings,
        pages: Pages,
        backend: Backend,
        clock: Callable[[], float],
    ) -> None:
        def now() -> int:
            return floor(clock() * 1000.0)

        self.app, self.settings, self.pages, self.now = app, settings, pages, now
        self.pid = os.getpid()
        reseed_tokens()
        self.faults = FaultLog()
        self.database = database = Database(settings, backend)
        self.counters = Counters(settings, database, now)
        self.metrics = Metrics(StatsdSink(settings), self.counters)
        self.variants = pages.senders.variants
        self.guard = Guard(settings, pages.routes, database)
        self.nodes = Nodes(settings, database, self.guard)
        self.records = Records(settings, self.nodes, self.guard)
        self.bodies = Bodies(settings, self.nodes, self.records)
        self.captures = threading.BoundedSemaphore(settings.max_concurrent_captures)
        self.rechecks = Rechecks(self)
        reopener = Reopener(settings.reopen, database, self.metrics, now)
        self.sightings = Sightings(settings, pages.routes, database, reopener, self.metrics, now)
        self.walker = Walker(settings, database, now, reopener.relisted)
        self.target_parts = TargetParts(
            settings.schedule, pages.routes, database, self.metrics, now, self._drop_entries
        )
        self.answer = answerer(self)
        self._links: list[Link[Any]] = [*self.nodes.all, self.guard.link]
        self._reconnected_at = time.monotonic()
        self._file: int | None = None
        self._tending = Periodic("tend connections", 0.5, self.tend)
        poll_s = min(2, settings.sitemap_refresh_ms / 1000)
        self._walking = Periodic(
            "walk the sitemaps", poll_s, self.walker.walk_if_due, wait_first=False
        )
        atexit.register(self._close_at_exit)

    def start(self, walk: bool) -> None:
        """Starts the background work of a process that lives long."""
        self._file = self.database.file_identity()
        self.metrics.start()
        self._tending.start()
        if walk and self.settings.sitemaps is not None and self.settings.sitemap_refresh_ms:
            self._walking.start()

    def is_cached(self, page: Page) -> bool:
        return self.settings.enabled and page.route.negative_cache

    def purge(self, url: str, insist: bool) -> bool:
        found, failure, spellings = False, None, self.pages.spellings(url)
        if insist:
            self.nodes.agree_on_layout()
        for spelling in spellings:
            try:
                found |= self.records.purge(spelling, insist and failure is None)
            except StoreError as error:
                failure = failure or error
        if failure:
            # The node needs its new epoch, even if this process never serves a request.
            self._tending.start()
            raise failure
        return found

    def _drop_entries(self, url: str) -> None:
        # A node that fails here gets a new epoch when it returns.
        with contextlib.suppress(StoreError):
            self.purge(url, insist=False)

    def tend(self) -> None:
        """Tries failed servers from here, so that no request has to wait for one again."""
        self.rechecks.count_timeouts()
        self._recover()
        had, self._file = self._file, self.database.file_identity()
        replaced = had is not None and had != self._file
        if replaced or time.monotonic() - self._reconnected_at > _RECONNECT_EVERY_S:
            self._reconnected_at = time.monotonic()
            self._close_connections()

    def close(self, wait_s: float) -> None:
        atexit.unregister(self._close_at_exit)
        give_up_at = time.monotonic() + wait_s
        self.walker.stopping.set()
        self._tending.stop()
        self.rechecks.wait(wait_s)
        self.rechecks.count_timeouts()
        self._walking.stop(give_up_at - time.monotonic())
        self.sightings.job.stop()
        # Each may wait on a server that hangs.
        for finish in (self.sightings.job.run_once, self.metrics.close, self._recover):
            try:
                call_within(_FLUSH_WAIT_S, "close", finish)
            except TimeoutError as error:
                self.faults.report("finish background work", error)
            except RuntimeError:
                finish()  # Python 3.12 starts no thread during its exit.
        self._close_connections()

    def disown(self) -> None:
        """Call in a forked child. Its parent's sockets are left alone: closing ends the session."""
        atexit.unregister(self._close_at_exit)
        if self.database.backend.path is not None:
            # While one stays open, SQLite believes that this process holds its parent's file locks.
            self._close_connections()

    def _close_at_exit(self) -> None:
        if os.getpid() == self.pid:
            self.close(_EXIT_WAIT_S)

    def _recover(self) -> None:
        self.nodes.confirm_writes()
        for link in self._links:
            with contextlib.suppress(StoreError):
                link.recover()

    def _close_connections(self) -> None:
        for link in self._links:
            link.close_connections()
        self.database.close_idle()
