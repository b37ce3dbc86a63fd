"""One process's parts, wired together. Building them opens no socket and starts no thread."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import floor

from msgspec.structs import replace

from .database.access import Database
from .database.backend import Backend
from .engine.alarms import Alarm, alarms_in
from .engine.answering import Engine
from .engine.breaker import SharedBreaker
from .engine.doubts import Doubts
from .engine.exists import Exists
from .engine.leases import Bursts
from .engine.lookup import Finder
from .engine.predicting import Predictor
from .engine.rechecks import Asker, Probes, Rechecks
from .engine.settling import Settler
from .engine.storing import Storer
from .engine.unrouted import Unrouted
from .errors import StoreError
from .metrics.catalog import CACHE, route_labels
from .metrics.counters import Counters
from .metrics.dead_pages import DeadPages
from .metrics.journal import Journal
from .metrics.page_tallies import PageTallies
from .metrics.recorder import Metrics
from .metrics.sample import Sample
from .metrics.sink import StatsdSink
from .request.crawlers import Crawlers
from .request.origin import AskOrigin
from .request.page import Page, Pages
from .rules import bans, windows
from .rules.clients import Scope
from .rules.entry import Ban
from .rules.predictions import Evidence
from .settings import Settings
from .sitemaps.guard import Guard
from .sitemaps.sweep import held_unlisting
from .sitemaps.walker import Walker
from .stores.bodies import Bodies
from .stores.books import Books
from .stores.histories import Histories
from .stores.nodes import Nodes
from .stores.outbox import Outbox
from .stores.records import Records
from .stores.servers import key_prefix, servers_for
from .support.background import FaultLog, Periodic, call_within
from .support.threads import StoreThreads
from .targets.registry import TargetParts
from .targets.reopening import LivePages, Reopener

_EXIT_WAIT_S = 0.5
_STORE_THREADS = 8
_FLUSH_WAIT_S = 2.0
# An idle process then makes one query a second, even where the database is its store.
_POLL_EVERY_S = 2.5
# Firewalls drop idle connections without a word.
_RECONNECT_EVERY_S = 60
_WALK_POLL_S = 30


class Runtime:
    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        ask_origin: AskOrigin,
        clock: Callable[[], float],
    ) -> None:
        def now() -> int:
            return floor(clock() * 1000.0)

        self.settings, self.ask_origin, self.now, self.pid = settings, ask_origin, now, os.getpid()
        self._faults = FaultLog()
        self.pages = Pages(settings)
        routes = self.pages.routes
        self.database = database = Database(settings, backend)
        self.counters = Counters(settings, database, now)
        self.metrics = metrics = Metrics(StatsdSink(settings), self.counters)
        self.guard = Guard(settings, routes, database, now)
        self.dead_pages = DeadPages(settings, database, now)
        self.sample = Sample(settings, database, self.guard.check, now)
        self.journal = Journal([PageTallies(settings, self.dead_pages), self.sample])
        servers = servers_for(settings, database)
        self._fit = servers[0].fit
        self.nodes = Nodes(servers, key_prefix(settings), database.request_timeout_s, now())
        self.outbox, self.histories = Outbox(database, self.nodes.all), Histories(database, now)
        keep_s = partial(windows.keep_record_s, settings)
        self.records = Records(self.nodes, self.outbox, self.histories, keep_s, now)
        self.books = Books(settings, database, self.pages.of_url)
        self.bodies = Bodies(self.nodes.prefix, windows.keep_body_s(settings))
        reopener = Reopener(settings.reopen, database, metrics, now)
        self.live_pages = LivePages(settings, routes, database, reopener, metrics, now)
        self.walker = Walker(
            settings,
            database,
            now,
            reopener.relisted,
            on_held=self._count_hold,
            on_listed=self.books.listed if self.books.is_used else None,
        )
        self.target_parts = TargetParts(
            settings.schedule, routes, database, metrics, now, self._drop_entries
        )
        self.asker = Asker(settings, ask_origin)
        self.probes = Probes(settings, self.asker, self.nodes, metrics, now)
        self.store_threads = StoreThreads(_STORE_THREADS, database.request_timeout_s)
        self.engine = self._engine()
        self.rechecks = self.engine.rechecks
        self._reconnected_at = time.monotonic()
        self._tending = Periodic("tend connections", 0.5, self.tend)
        self._saving = Periodic("save drops and histories", 0.5, self.save)
        self._forwarding = Periodic("forward missed drops", _POLL_EVERY_S, self.forward_drops)
        self._saving_now, self._forwarding_now = threading.Lock(), threading.Lock()
        poll_s = min(_WALK_POLL_S, settings.sitemap_refresh_ms / 1000)
        self._walking = Periodic(
            "walk the sitemaps", poll_s, self.walker.walk_if_due, wait_first=False
        )
        atexit.register(self._close_at_exit)

    def _engine(self) -> Engine:
        settings, pages, records = self.settings, self.pages, self.records
        metrics, now = self.metrics, self.now
        entries, scope = (settings, pages.variants, records, self.bodies), Scope(settings)
        places = threading.BoundedSemaphore(settings.max_concurrent_captures)
        doubts = Doubts(settings, pages, scope, records, self.books, metrics, self.journal, now)
        predictor = Predictor(
            settings, pages.variants, records, self.bodies, self.books, self.guard, now
        )
        asks_app = settings.exists is not None or settings.exists_url
        labels = route_labels(settings.routes)
        labels |= {replace(route, discover_targets=False): labels[route] for route in labels}
        settler = Settler(
            settings=settings,
            records=records,
            guard=self.guard,
            storer=Storer(*entries, places, predictor, metrics, now),
            breaker=SharedBreaker(records, metrics),
            doubts=doubts,
            probes=self.probes,
            live_pages=self.live_pages,
            books=self.books,
            route_labels=labels,
            metrics=metrics,
            journal=self.journal,
            now=now,
        )
        return Engine(
            settings=settings,
            identify=Crawlers(settings).identify,
            page_of=pages.of_request,
            finder=Finder(*entries, self.guard, scope, now),
            records=records,
            settler=settler,
            rechecks=Rechecks(
                settings, pages, self.asker, records, settler.settle_recheck, metrics, now
            ),
            bursts=Bursts(settings, records),
            exists=Exists(settings, metrics) if asks_app else None,
            predictor=predictor,
            route_labels=labels,
            doubts=doubts,
            unrouted=Unrouted(settings, pages, metrics, self._faults),
            metrics=metrics,
            journal=self.journal,
            now=now,
            faults=self._faults,
        )

    def alarms(self) -> list[Alarm]:
        alarms = alarms_in(self.nodes.epochs(), self.now())
        with contextlib.suppress(StoreError):
            has_sitemaps = self.settings.sitemaps and self.database.is_writable()
            if has_sitemaps and (held := held_unlisting(self.database)):
                alarms.append(Alarm("sitemaps", str(held), urgent=True))
        return alarms

    def _count_hold(self, *_: object) -> None:
        self.metrics.count(CACHE, "unlisting-held")

    def start(self, walk: bool) -> None:
        """Starts the background work of a process that lives long."""
        self.metrics.start()
        if self.settings.enabled:
            self.journal.start()
        self._tending.start()
        self._saving.start()
        self._forwarding.start()
        if walk and self.settings.sitemaps is not None and self.settings.sitemap_refresh_ms:
            self._walking.start()

    def purge(self, url: str, insist: bool, twins: bool = True) -> bool:
        return self.purge_pages(self.pages.spellings(url, twins), insist)

    def purge_pages(self, pages: Iterable[Page], insist: bool) -> bool:
        """Whether any had an entry. `insist` tries a store that has just failed."""
        pages = list(pages)
        for page in {page.resource: page for page in pages}.values():
            self.books.add(Evidence("live", page))
        with self._finishing_later(insist):
            return self.records.purge(pages, insist)

    def invalidate(self, prefix: str | None, insist: bool) -> None:
        ban = Ban(
            "invalidation", self.now(), prefix="" if prefix is None else bans.prefix_of(prefix)
        )
        with self._finishing_later(insist):
            self.records.ban(ban, self.nodes.all, insist)

    @contextlib.contextmanager
    def _finishing_later(self, insist: bool) -> Iterator[None]:
        """What a drop leaves to do is done even if this process never serves a request."""
        try:
            yield
        except StoreError:
            self._tending.start()
            raise
        finally:
            self._saving.start()
            if insist:
                self.books.save_soon()

    def _drop_entries(self, url: str) -> None:
        with contextlib.suppress(StoreError):
            self.purge(url, insist=False, twins=False)

    def tend(self) -> None:
        """Tries failed servers from here, so that no request has to wait for one again."""
        self.rechecks.count_timeouts()
        self._recover()
        if self.settings.enabled:
            with contextlib.suppress(StoreError):
                self.fit_store()
        self.database.let_go_of_deleted_file()
        if time.monotonic() - self._reconnected_at > _RECONNECT_EVERY_S:
            self._reconnected_at = time.monotonic()
            self._close_connections()
            for node in self.nodes.all:
                node.forget_bans()

    def fit_store(self) -> int | None:
        """Gives back what Redis can no longer spare. Returns the room that is left for us."""
        return self._fit and self.nodes.all[0].run(self._fit)

    def save(self) -> None:
        """Apart from `tend`, since it waits for the database with patience."""
        with self._saving_now:
            try:
                self.outbox.save()
            except StoreError as error:
                self._faults.report("save the drops that the store has missed", error)
        self.histories.save()

    def forward_drops(self) -> None:
        """Sends those that any process has left, and notices a node that has gone back in time."""
        if not self.settings.enabled:
            return
        with self._forwarding_now, contextlib.suppress(StoreError):
            for node in self.outbox.poll():
                with contextlib.suppress(StoreError):
                    for keys in () if node.pool.down else self.outbox.taking(node):
                        self.records.resend(node, keys)
        self.nodes.epochs()

    def close(self, wait_s: float) -> None:
        atexit.unregister(self._close_at_exit)
        give_up_at = time.monotonic() + wait_s
        self.walker.stopping.set()
        self.guard.listed_keys.close()
        self._tending.stop()
        self.database.thinning.stop()
        self._saving.stop()
        self._forwarding.stop()
        self.rechecks.close(wait_s)
        self._walking.stop(give_up_at - time.monotonic())
        self.asker.threads.close()
        self.store_threads.close()
        if self.engine.exists:
            self.engine.exists.threads.close()
        batches = self.engine.doubts.job, self.live_pages.job, self.books.job
        for job in batches:
            job.stop()
        # Each may wait on a server that hangs.
        last_steps = self.metrics.close, self._recover, self._saving.run_once, self.journal.close
        for finish in (*(job.run_once for job in batches), *last_steps):
            try:
                call_within(_FLUSH_WAIT_S, "close", finish)
            except TimeoutError as error:
                self._faults.report("finish background work", error)
            except RuntimeError:
                finish()  # Python 3.12 starts no thread during its exit.
        self._close_connections()

    def _close_at_exit(self) -> None:
        if os.getpid() == self.pid:
            self.close(_EXIT_WAIT_S)

    def _recover(self) -> None:
        for node in self.nodes.all:
            with contextlib.suppress(StoreError):
                self.records.send_owed(node)
        with contextlib.suppress(StoreError):
            self.database.recover()

    def _close_connections(self) -> None:
        for node in self.nodes.all:
            node.pool.close_connections()
        self.database.close_idle()
