"""The cache's own requests to the origin, made in the background: re-checks and probes."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ..metrics import catalog
from ..metrics.recorder import Metrics
from ..request.origin import AskOrigin, OriginResponse
from ..request.page import Pages
from ..request.variables import Variables, as_text, asking_again, is_threaded
from ..rules import blindness, leases
from ..rules.effects import recheck_outcome
from ..rules.entry import Blindness
from ..rules.windows import recheck_method
from ..settings import Route, Settings
from ..stores.nodes import Nodes
from ..stores.records import Records
from ..support.background import FaultLog, log
from ..support.threads import Threads
from .alarms import blindness_alarm
from .leases import Lease
from .lookup import Lookup

_PLACES_IF_THREADED = 8


class Asker:
    """Bounds the requests that re-checks and probes make together."""

    def __init__(self, settings: Settings, ask_origin: AskOrigin) -> None:
        self._settings, self._ask_origin = settings, ask_origin
        self._places = settings.max_concurrent_checks or _PLACES_IF_THREADED
        self.threads = Threads("re-check", self._places)
        self.taken = 0  # A request that hangs keeps its place.
        self._counting = threading.Lock()

    def take_place(self, request: Variables) -> bool:
        # An app that is served one request at a time is sized for that, and so is its database.
        roomy = self._settings.max_concurrent_checks or is_threaded(request)
        with self._counting:
            free = self.taken < (self._places if roomy else 1)
            self.taken += free
        return free

    def leave_place(self) -> None:
        with self._counting:
            self.taken -= 1

    def ask(self, request: Variables, method: str) -> OriginResponse:
        """Only a dead page's body is read."""
        statuses, limit = self._settings.statuses, self._settings.max_bytes * (method == "GET")
        return self._ask_origin(
            asking_again(request, method), lambda status: limit if status in statuses else 0
        )


class _Recheck:
    def __init__(self, lookup: Lookup, lease: Lease) -> None:
        self.lookup, self.lease = lookup, lease
        # Whoever takes it counts the outcome: the re-check itself, or its timeout.
        self.last_word = threading.Lock()
        self.done = threading.Event()


class Rechecks:
    def __init__(
        self,
        settings: Settings,
        pages: Pages,
        asker: Asker,
        records: Records,
        settle: Callable[[Lookup, OriginResponse], None],
        metrics: Metrics,
        now: Callable[[], int],
    ) -> None:
        self._settings, self._pages, self._asker = settings, pages, asker
        self._records, self._settle, self._metrics, self._now = records, settle, metrics, now
        self.running: set[_Recheck] = set()
        self._head_refused = False
        self._faults = FaultLog()

    def start(self, lookup: Lookup) -> str | None:
        """The series that counts the stale answer, or None if the entry must not answer."""
        settings, entry, reading, now = self._settings, lookup.entry, lookup.reading, lookup.now
        assert entry is not None and reading is not None
        if leases.is_leased(settings, entry, now):
            return self._without_recheck("recheck-joined")
        if not self._asker.take_place(lookup.request):
            return self._without_recheck("recheck-busy")
        lookup = replace(lookup, request=as_text(lookup.request))
        recheck, started = (
            _Recheck(lookup, Lease(settings, self._records, reading, entry, now)),
            False,
        )
        try:
            # A page_url callable may need something that is not text.
            if settings.page_url and not self._names_its_page(lookup):
                return None
            if not recheck.lease.take():
                return self._without_recheck("recheck-joined")
            self.running.add(recheck)
            self._asker.threads.run(lambda: self._run(recheck))
            started = True
        finally:
            if not started:
                self._end(recheck)
        self._metrics.count(catalog.ORIGIN_RECHECK)
        return catalog.RECHECKED_ANSWER

    def count_timeouts(self) -> None:
        now = self._now()
        for recheck in list(self.running):
            if now > recheck.lease.until and recheck.last_word.acquire(blocking=False):
                self._metrics.count(catalog.CACHE, "recheck-error")

    def wait(self, seconds: float) -> None:
        give_up_at = time.monotonic() + seconds
        for recheck in list(self.running):
            if not recheck.last_word.locked() or self._now() <= recheck.lease.until:
                recheck.done.wait(max(0, give_up_at - time.monotonic()))

    def close(self, wait_s: float) -> None:
        self.wait(wait_s)
        self.count_timeouts()

    def _names_its_page(self, lookup: Lookup) -> bool:
        try:
            page = self._pages.of_request(asking_again(lookup.request, "GET"))
        except KeyError:
            return False
        return page is not None and replace(page, facts=lookup.page.facts) == lookup.page

    def _without_recheck(self, outcome: str) -> str:
        self._metrics.count(catalog.CACHE, outcome)
        return catalog.STALE_ANSWER

    def _end(self, recheck: _Recheck) -> None:
        self._asker.leave_place()
        self.running.discard(recheck)
        recheck.done.set()

    def _run(self, recheck: _Recheck) -> None:
        outcome = None
        try:
            response = self._ask(recheck)
            if self._now() <= recheck.lease.until and recheck.last_word.acquire(blocking=False):
                outcome = recheck_outcome(self._settings, response.status, response.snapshot)
                self._settle(recheck.lookup, response)
        except Exception as error:
            self._faults.report("re-check a page", error)
        finally:
            if outcome is None and recheck.last_word.acquire(blocking=False):
                outcome = "recheck-error"
            recheck.lease.give_back()
            if outcome:
                self._metrics.count(catalog.CACHE, outcome)
            self._end(recheck)

    def _ask(self, recheck: _Recheck) -> OriginResponse:
        settings, lookup = self._settings, recheck.lookup

        def ask_with(method: str) -> OriginResponse:
            lookup.method = method
            return self._asker.ask(lookup.request, method)

        known = blindness.blindness_of(recheck.lease.reading.epoch, lookup.page.route)
        if (
            self._head_refused
            or recheck_method(settings, recheck.lease.entry, known, lookup.now) == "GET"
        ):
            return ask_with("GET")
        response = ask_with("HEAD")
        if response.status not in blindness.HEAD_REFUSED:
            return response
        self._head_refused = True
        self._metrics.count(catalog.ORIGIN_HEAD_REFUSED)
        return ask_with("GET")


class Probes:
    """Tests the instrument: now and then, re-checks a page that a crawler has just got with 200."""

    def __init__(
        self,
        settings: Settings,
        asker: Asker,
        nodes: Nodes,
        metrics: Metrics,
        now: Callable[[], int],
    ) -> None:
        self._settings, self._asker, self._nodes = settings, asker, nodes
        self._metrics, self._now = metrics, now
        # The entries that HEADs and re-checks have confirmed since the last probe.
        self.confirmed: Counter[Route] = Counter()
        self._passed: Counter[Route] = Counter()  # probes in a row
        self._probed_at: dict[Route, int] = {}
        self._faults = FaultLog()

    def offer(self, request: Variables, route: Route, known: Blindness, now: int) -> None:
        """`request` has just got a 200."""
        since_ms = now - self._probed_at.get(route, 0)
        if self._settings.dry_run or not blindness.is_probe_due(
            known, self.confirmed[route], self._passed[route], since_ms
        ):
            return
        if self._asker.take_place(request):
            self._probed_at[route] = now
            del self.confirmed[route]
            text = as_text(request)
            try:
                self._asker.threads.run(lambda: self._run(text, route))
            except BaseException:
                self._asker.leave_place()
                raise

    def _run(self, request: Variables, route: Route) -> None:
        found: blindness.Finding = "probe-error"
        try:
            head = self._ask(request, "HEAD")
            get = self._ask(request, "GET") if blindness.needs_get(self._settings, head) else None
            found = blindness.finding(self._settings, head, get)
            self._share(route, found)
        except Exception as error:
            self._faults.report("probe a page", error)
        finally:
            self._passed[route] = self._passed[route] + 1 if found == "probe-ok" else 0
            self.confirmed[route] += found == "probe-error"  # so that it is tried again
            self._metrics.count(catalog.CACHE, found)
            self._asker.leave_place()

    def _share(self, route: Route, found: blindness.Finding) -> None:
        change = partial(blindness.after_probe, route=route, result=found, now=self._now())
        for before, after in self._nodes.amend_all(change)[:1]:
            news = blindness_alarm(
                blindness.route_name(route), blindness.blindness_of(after, route)
            )
            if news and after != before:
                log.warning("%s", news)

    def _ask(self, request: Variables, method: str) -> int:
        self._metrics.count(catalog.ORIGIN_PROBE)
        return self._asker.ask(request, method).status
