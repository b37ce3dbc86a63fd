"""A bounded set of threads, each used again and again."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from .background import FaultLog, Result, fulfil, spawn
from .frameworks import release_thread_resources
from .pool import this_thread


class Threads:
    """Starts a thread only when all are busy. Past `limit`, a job waits for its turn."""

    def __init__(self, name: str, limit: int, calls_app: bool = True) -> None:
        self._name, self._limit = name, limit
        self._afterwards = (release_thread_resources,) if calls_app else ()
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._started = self._unfinished = 0
        self._counting = threading.Lock()
        self._faults = FaultLog()

    def run(self, job: Callable[[], object]) -> None:
        with self._counting:
            if self._started <= self._unfinished and self._started < self._limit:
                spawn(self._name, self._work)
                self._started += 1
            self._unfinished += 1
            self._jobs.put(job)

    def submit(self, work: Callable[[], Result]) -> Future[Result]:
        outcome: Future[Result] = Future()
        self.run(lambda: fulfil(outcome, work))
        return outcome

    def close(self) -> None:
        """Each thread ends after the jobs that were given. Nothing waits for that."""
        with self._counting:
            for _ in range(self._started):
                self._jobs.put(None)
            self._started = 0

    def _work(self) -> None:
        while job := self._jobs.get():
            for step in (job, *self._afterwards):
                try:
                    step()
                except BaseException as error:  # An app may even call sys.exit().
                    self._faults.report(f"finish a {self._name}", error)
            with self._counting:
                self._unfinished -= 1


class StoreThreads:
    """For an event loop. A job that has waited `timeout_s` for a thread can do without the store.

    That is no loss of a drop: one that fails is owed, and sent later.
    """

    def __init__(self, limit: int, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._with, self._without = (Threads("store", limit, calls_app=False) for _ in range(2))
        self.run = self._with.run

    def run_without_store(self, job: Callable[[], object]) -> None:
        def run() -> None:
            this_thread.is_cut_off = True  # It runs no other kind of job.
            job()

        self._without.run(run)

    def close(self) -> None:
        self._with.close()
        self._without.close()
