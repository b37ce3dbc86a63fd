"""Runs the engine's blocking steps on threads, so that no store ever holds up the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from ..support.threads import StoreThreads

Result = TypeVar("Result")


class Steps:
    """One request's steps. Each is run once and in order, even if the request is cancelled.

    After one has waited too long for a thread, the request goes on as if the store had failed.
    """

    def __init__(self, threads: StoreThreads) -> None:
        self._threads, self._overdue = threads, False
        self._last: Future[Any] | None = None

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        previous, taken, done = self._last, threading.Lock(), Future[Result]()
        done.set_running_or_notify_cancel()  # From here on it cannot be cancelled.

        def job() -> None:
            if not taken.acquire(blocking=False):
                return
            if previous and not previous.done():
                wait([previous])
            try:
                done.set_result(work(*arguments))
            except Exception as error:
                done.set_exception(error)

        def stop_waiting() -> None:
            if not taken.locked():
                self._overdue = True
                self._threads.run_without_store(job)

        (self._threads.run_without_store if self._overdue else self._threads.run)(job)
        self._last = done
        timer = asyncio.get_running_loop().call_later(self._threads.timeout_s, stop_waiting)
        result = await asyncio.wrap_future(done)
        timer.cancel()
        return result
