"""Asks the origin, in the background, whether a stale entry still holds."""

import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from ..metrics import catalog
from ..metrics.recorder import Metrics
from ..request.origin import OriginResponse
from ..request.page import Pages
from ..request.variables import as_text, asking_again
from ..rules import leases
from ..rules.effects import recheck_outcome
from ..rules.sight import HEAD_REFUSED, sight_of
from ..rules.windows import recheck_method
from ..settings import Settings
from ..stores.records import Records
from ..support.background import FaultLog
from .asking import Asker
from .lease import Lease
from .lookup import Lookup
from .settling import Settler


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
        settler: Settler,
        metrics: Metrics,
        now: Callable[[], int],
    ) -> None:
        self._settings, self._pages, self._asker = settings, pages, asker
        self._records, self._settler, self._metrics, self._now = records, settler, metrics, now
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
        return page is not None and replace(page, sender=lookup.page.sender) == lookup.page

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

        sight = sight_of(recheck.lease.reading.epoch, lookup.page.route)
        if (
            self._head_refused
            or recheck_method(settings, recheck.lease.entry, sight, lookup.now) == "GET"
        ):
            return ask_with("GET")
        response = ask_with("HEAD")
        if response.status not in HEAD_REFUSED:
            return response
        self._head_refused = True
        self._metrics.count(catalog.ORIGIN_HEAD_REFUSED)
        return ask_with("GET")

    def _settle(self, lookup: Lookup, response: OriginResponse) -> None:
        status_line, headers, body, snapshot = response
        if copy := self._settler.settle(lookup, status_line, headers, snapshot):
            copy.add(body)
            copy.finish()
