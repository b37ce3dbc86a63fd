"""Runs the engine's blocking steps on threads, so that no store ever holds up the event loop."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from ..support.threads import Threads

Result = TypeVar("Result")


def offload(
    threads: Threads, work: Callable[..., Result], *arguments: Any
) -> asyncio.Future[Result]:
    """The work is done even if nobody waits for it any more."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Result] = loop.create_future()

    def deliver(setter: Callable[[Any], None], outcome: object) -> None:
        if not future.done():
            setter(outcome)

    def job() -> None:
        try:
            outcome: tuple[Any, Any] = future.set_result, work(*arguments)
        except Exception as error:
            outcome = future.set_exception, error
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, *outcome)

    threads.run(job)
    return future
