"""A bounded set of threads, each used again and again."""

import queue
import threading
from collections.abc import Callable

from .background import FaultLog, spawn
from .frameworks import release_thread_resources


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
