"""Asks the app whether a page exists, through `exists` or `exists_url`, within a deadline."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from inspect import isawaitable
from typing import Any

from ..metrics.catalog import CACHE
from ..metrics.recorder import Metrics
from ..request.urls import fill_in
from ..request.variables import CONTEXT
from ..rules.history import is_found
from ..settings import Settings
from ..support.background import FaultLog
from ..support.frameworks import leaving_no_resources
from ..support.redaction import printable, redact
from ..support.threads import Threads
from .lookup import Lookup, Wait, Word

# Each may hold a connection to the site's database.
MAX_CALLS = 8
_LATE = "no reply in time. Make it faster, or raise 'exists_timeout_ms'"
_HEADERS = {"User-Agent": "negative-cache-exists"}


class Exists:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._function = self._over_http if settings.exists is None else settings.exists
        self._template = settings.exists_url
        self._timeout_s, self._metrics = settings.exists_timeout_ms / 1000, metrics
        self.threads = Threads("exists", MAX_CALLS)
        self._places = threading.BoundedSemaphore(MAX_CALLS)  # A call that hangs keeps its place.
        self._faults = FaultLog()

    def ask(self, lookup: Lookup) -> Wait | None:
        """Before an answer. Where it may predict, it is also set against every origin response."""
        decision, page = lookup.decision, lookup.page
        is_tested = page.route.answer_unseen and lookup.reading is not None
        if not (decision.answers or decision.predicts_answer or is_tested):
            return None
        loop = lookup.request[CONTEXT][0] if CONTEXT in lookup.request else None
        return Wait(lookup, self._timeout_s, self._start(page.url, loop))

    def hear(self, lookup: Lookup, call: Future[Word]) -> None:
        word = call.result() if call.done() else _LATE
        if isinstance(word, str):
            self._faults.report("ask 'exists'", OSError(word))
            self._metrics.tally((CACHE, "exists-error"))
        else:
            lookup.heed(word)

    def word_on(self, url: str) -> Word:
        """For a command. It waits, and counts nothing."""
        call = self._start(url, None)
        return call.result() if wait([call], self._timeout_s).done else _LATE

    def _start(self, url: str, loop: asyncio.AbstractEventLoop | None) -> Future[Word]:
        call: Future[Word] = Future()
        call.set_running_or_notify_cancel()
        if not self._places.acquire(blocking=False):
            call.set_result(f"{MAX_CALLS} calls are under way")
            return call
        try:
            self.threads.run(lambda: self._run(url, loop, call))
        except BaseException:
            self._places.release()
            raise
        return call

    def _run(self, url: str, loop: asyncio.AbstractEventLoop | None, call: Future[Word]) -> None:
        result: Word = _LATE
        try:
            word = self._function(url)
            if isawaitable(word):
                word = self._await(
                    asyncio.wait_for(leaving_no_resources(word), self._timeout_s), loop
                )
            if not (word is None or isinstance(word, bool)):
                raise TypeError(f"it returned a {type(word).__name__}, not True, False or None")
            result = word
        except asyncio.TimeoutError:
            pass
        except Exception as error:
            result = printable(f"{type(error).__name__}: {error}")
        finally:
            self._places.release()
            call.set_result(result)

    def _await(self, work: Coroutine[Any, Any, Any], loop: asyncio.AbstractEventLoop | None) -> Any:
        if loop is None:
            return asyncio.run(work)
        running = asyncio.run_coroutine_threadsafe(work, loop)
        while loop.is_running() and wait([running], self._timeout_s).not_done:
            pass  # A query outlasts its cancellation, and keeps its place until it ends.
        return running.result(0)

    def _over_http(self, url: str) -> bool | None:
        """On a connection of its own, so that it can never read another call's answer."""
        import requests  # Importing it opens a socket, and takes time that most sites can save.

        address = fill_in(self._template or "", url)
        if ".." in address.partition("?")[0].split("/"):
            return None  # A crawler could otherwise steer the request to any path of the API.
        try:
            with requests.get(
                address,
                headers=_HEADERS,
                timeout=self._timeout_s,
                allow_redirects=False,
                stream=True,
            ) as response:
                status = response.status_code
        except requests.RequestException as error:  # Its message holds the address, and any token.
            raise OSError(f"{redact(address)}: {type(error).__name__}") from None
        if status not in (404, 410) and not is_found(status):
            raise OSError(f"{redact(address)} gave the status {status}")
        return is_found(status)
