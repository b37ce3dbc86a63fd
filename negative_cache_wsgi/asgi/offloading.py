"""Runs the engine's blocking steps on threads, so that no store ever holds up the event loop."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Any

from ..support.threads import StoreThreads


class Steps:
    """One request's steps. Each is run once and in order, even if the request is cancelled.

    After one has waited too long for a thread, the request goes on as if the store had failed.
    """

    def __init__(self, threads: StoreThreads) -> None:
        self._threads, self._overdue = threads, False
        self._last = threading.Lock()  # held until the latest step has ended

    async def run(self, work: Callable[..., None], *arguments: Any) -> None:
        """The engine's steps report their own faults, and give no result."""
        loop, previous = asyncio.get_running_loop(), self._last
        taken, running, done = threading.Lock(), threading.Lock(), loop.create_future()
        running.acquire()

        def job() -> None:
            if not taken.acquire(blocking=False):
                return
            try:
                previous.acquire()
                work(*arguments)
            finally:
                running.release()
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(wake)

        def wake() -> None:
            if not done.cancelled():
                done.set_result(None)

        def stop_waiting() -> None:
            if not taken.locked():
                self._overdue = True
                self._threads.run_without_store(job)

        (self._threads.run_without_store if self._overdue else self._threads.run)(job)
        self._last, timer = running, loop.call_later(self._threads.timeout_s, stop_waiting)
        await done
        timer.cancel()
