"""Threads that never hold up a request or an exit, and logging for the faults that they meet."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ..errors import StoreError

log = logging.getLogger("negative_cache_wsgi")
Result = TypeVar("Result")

_REPEAT_AFTER_S = 600
_FIRST_PAUSE_S = 2


def spawn(name: str, work: Callable[[], object]) -> threading.Thread:
    # Not an executor: Python joins those at exit, so one hung origin would block a shutdown.
    thread = threading.Thread(target=work, name=f"negative-cache-{name}", daemon=True)
    thread.start()
    return thread


def fulfil(outcome: Future[Result], work: Callable[[], Result]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)


def begin(name: str, work: Callable[[], Result]) -> Future[Result]:
    outcome: Future[Result] = Future()
    spawn(name, lambda: fulfil(outcome, work))
    return outcome


def result_within(seconds: float, outcome: Future[Result]) -> Result:
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} s")
    return outcome.result()


def call_within(seconds: float, name: str, work: Callable[[], Result]) -> Result:
    """Gives up on `work` after `seconds`, for calls that take no timeout of their own."""
    return result_within(seconds, begin(name, work))


class FaultLog:
    """Logs each kind of fault once in a while, however often it happens."""

    def __init__(self) -> None:
        self._logged_at: dict[tuple[str, type], float] = {}

    def report(self, doing: str, error: BaseException) -> None:
        kind, now = (doing, type(error)), time.monotonic()
        if kind not in self._logged_at or now - self._logged_at[kind] > _REPEAT_AFTER_S:
            self._logged_at[kind] = now
            expected = isinstance(error, StoreError | OSError)
            log.warning("Could not %s: %s", doing, error, exc_info=None if expected else error)


class Periodic:
    """Repeats a job on a thread of its own, from `start()` until `stop()`.

    Unless `wait_first`, it runs at once, and then after pauses that double up to `seconds`.
    """

    def __init__(
        self, doing: str, seconds: float, job: Callable[[], object], wait_first: bool = True
    ):
        self._doing, self._seconds, self._job = doing, seconds, job
        self._wait_first = wait_first
        self._stopped = threading.Event()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._faults = FaultLog()

    def start(self) -> None:
        if self._thread is not None:
            return
        with self._starting:
            if self._thread is None and not self._stopped.is_set():
                try:
                    self._thread = spawn(self._doing.replace(" ", "-"), self._repeat)
                except RuntimeError as error:
                    self._faults.report(f"start a thread to {self._doing}", error)

    def stop(self, wait_s: float = 0) -> None:
        self._stopped.set()
        if self._thread is not None:
            self._thread.join(max(0, wait_s))

    def run_once(self) -> None:
        try:
            self._job()
        except Exception as error:
            self._faults.report(self._doing, error)

    def _repeat(self) -> None:
        pause_s = self._seconds if self._wait_first else 0
        while not self._stopped.wait(pause_s):
            self.run_once()
            pause_s = min(self._seconds, 2 * pause_s or _FIRST_PAUSE_S)
