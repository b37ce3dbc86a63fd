"""Asks the origin, in the background, whether a stale entry still holds."""

import contextlib
import threading
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..errors import StoreError
from ..metrics import catalog
from ..request.variables import Environ
from ..rules import policy
from ..rules.entry import Entry, changing
from ..stores.records import Reading
from ..support.background import spawn
from ..wsgi.origin import OriginResponse, ask, detached_environ
from .lookup import Lookup
from .settling import settle

if TYPE_CHECKING:
    from ..runtime import Runtime

# The URL, and who asks: apps choose between a render and their JavaScript shell by User-Agent.
_CARRIED = (
    *("wsgi.url_scheme", "HTTP_HOST", "SERVER_NAME", "SERVER_PORT", "SCRIPT_NAME", "PATH_INFO"),
    *("QUERY_STRING", "RAW_URI", "REQUEST_URI", "HTTP_USER_AGENT", "REMOTE_ADDR"),
)
_HEAD_REFUSED = (405, 501)


class _Recheck:
    def __init__(self, lookup: Lookup, entry: Entry, reading: Reading, until: int) -> None:
        self.lookup, self.entry, self.reading, self.until = lookup, entry, reading, until
        # Whoever takes it counts the outcome: the re-check itself, or its timeout.
        self.last_word = threading.Lock()
        self.done = threading.Event()


class Rechecks:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._timeout_ms = runtime.settings.check_timeout_ms
        # A re-check that hangs keeps its place, which bounds the threads.
        self._places = threading.BoundedSemaphore(runtime.settings.max_concurrent_checks)
        self._running: set[_Recheck] = set()
        self._head_refused = False

    def start(self, lookup: Lookup, entry: Entry, reading: Reading) -> str | None:
        """The series that counts the stale answer, or None if the entry must not answer."""
        runtime = self._runtime
        if self._is_leased(entry, lookup.now):
            return self._without_recheck("recheck-joined")
        keys = _CARRIED + runtime.variants.keys + entry.vary
        request = {key: lookup.environ[key] for key in keys if key in lookup.environ}
        # A page_url callable may need a header that the re-check does not carry.
        if runtime.settings.page_url and not self._names_page(request, lookup):
            return None
        if not self._places.acquire(blocking=False):
            return self._without_recheck("recheck-busy")
        until = lookup.now + self._timeout_ms
        recheck = _Recheck(replace(lookup, environ=request), entry, reading, until)
        started = False
        try:
            if not self._take_lease(recheck):
                return self._without_recheck("recheck-joined")
            self._running.add(recheck)
            spawn("recheck", lambda: self._run(recheck))
            started = True
        finally:
            if not started:
                self._end(recheck)
        runtime.metrics.count(catalog.ORIGIN_RECHECK)
        return catalog.RECHECKED_ANSWER

    def count_timeouts(self) -> None:
        now = self._runtime.now()
        for recheck in list(self._running):
            if now > recheck.until and recheck.last_word.acquire(blocking=False):
                self._runtime.metrics.count(catalog.CACHE, "recheck-error")

    def wait(self, seconds: float) -> None:
        give_up_at = time.monotonic() + seconds
        for recheck in list(self._running):
            if not recheck.last_word.locked() or self._runtime.now() <= recheck.until:
                recheck.done.wait(max(0, give_up_at - time.monotonic()))

    def _names_page(self, request: Environ, lookup: Lookup) -> bool:
        try:
            page = self._runtime.pages.of_request(detached_environ("GET", request))
        except KeyError:
            return False
        return page is not None and replace(page, sender=lookup.page.sender) == lookup.page

    def _without_recheck(self, outcome: str) -> str:
        self._runtime.metrics.count(catalog.CACHE, outcome)
        return catalog.STALE_ANSWER

    def _is_leased(self, entry: Entry, now: int) -> bool:
        return now < entry.checking_until <= now + 2 * self._timeout_ms

    def _take_lease(self, recheck: _Recheck) -> bool:
        def take(entry: Entry) -> Entry | None:
            settled = entry.checked_at != recheck.entry.checked_at
            if settled or self._is_leased(entry, recheck.lookup.now):
                return None
            return replace(entry, checking_until=recheck.until)

        return self._runtime.records.update(recheck.reading, changing(recheck.entry, take))

    def _give_up_lease(self, recheck: _Recheck) -> None:
        def give_up(entry: Entry) -> Entry | None:
            return (
                replace(entry, checking_until=0) if entry.checking_until == recheck.until else None
            )

        with contextlib.suppress(StoreError):
            self._runtime.records.update(recheck.reading, changing(recheck.entry, give_up))

    def _end(self, recheck: _Recheck) -> None:
        self._places.release()
        self._running.discard(recheck)
        recheck.done.set()

    def _run(self, recheck: _Recheck) -> None:
        runtime, outcome = self._runtime, None
        try:
            response = self._ask(recheck)
            if runtime.now() <= recheck.until and recheck.last_word.acquire(blocking=False):
                outcome = policy.recheck_outcome(
                    runtime.settings, response.status, response.snapshot
                )
                self._settle(recheck.lookup, response)
        except Exception as error:
            runtime.faults.report("re-check a page", error)
        finally:
            if outcome is None and recheck.last_word.acquire(blocking=False):
                outcome = "recheck-error"
            if outcome == "recheck-error":
                self._give_up_lease(recheck)
            if outcome:
                runtime.metrics.count(catalog.CACHE, outcome)
            self._end(recheck)

    def _ask(self, recheck: _Recheck) -> OriginResponse:
        runtime, lookup = self._runtime, recheck.lookup
        settings = runtime.settings

        def ask_with(method: str) -> OriginResponse:
            lookup.environ["REQUEST_METHOD"] = method
            limit = settings.max_bytes if method == "GET" else 0
            environ = detached_environ(method, lookup.environ)
            return ask(
                runtime.app, environ, lambda status: limit if status in settings.statuses else 0
            )

        if (
            self._head_refused
            or policy.recheck_method(settings, recheck.entry, lookup.now) == "GET"
        ):
            return ask_with("GET")
        response = ask_with("HEAD")
        if response.status not in _HEAD_REFUSED:
            return response
        self._head_refused = True
        runtime.metrics.count(catalog.ORIGIN_HEAD_REFUSED)
        return ask_with("GET")

    def _settle(self, lookup: Lookup, response: OriginResponse) -> None:
        copy = settle(
            self._runtime, lookup, response.status_line, response.headers, response.snapshot
        )
        if copy is not None:
            copy.add(response.body)
            copy.finish()
