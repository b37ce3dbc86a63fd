"""Asks the wrapped app for a page when no client is waiting for it, on the app's own loop."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ..request.origin import OriginResponse, from_snapshot
from ..request.variables import CONTEXT, Variables
from ..support.background import spawn
from . import protocol
from .protocol import BODY, PATHSEND, START, Application, Message, Scope

Result = TypeVar("Result")
Loop = asyncio.AbstractEventLoop


class Origin:
    """Where no server runs the app, as in the target worker, this runs its loop and lifespan."""

    def __init__(self, app: Application, outermost: Application) -> None:
        self._app = app
        self.outermost = outermost  # what a server would be given
        self.lifespan: tuple[Loop, Scope] | None = None
        self._own: _OwnLoop | None = None
        self._starting = threading.Lock()

    def ask(self, request: Variables, body_limit: Callable[[int], int]) -> OriginResponse:
        """This is an `AskOrigin`, so it must not be called on the loop."""
        loop, lifespan = request.get(CONTEXT) or self._running()
        return _on(loop, _fetch(self._app, protocol.scope_for(request, lifespan), body_limit))

    def close(self, wait_s: float) -> None:
        own, self._own = self._own, None
        if own:
            own.close(wait_s)

    def _running(self) -> tuple[Loop, Scope]:
        with self._starting:
            if self._own is None and (self.lifespan is None or self.lifespan[0].is_closed()):
                self.lifespan = None  # The middleware sets it when the lifespan passes through.
                try:
                    self._own = _OwnLoop(self.outermost)
                except RuntimeError:
                    self.lifespan = None
                    raise
                self.lifespan = self.lifespan or (self._own.loop, {})
            assert self.lifespan is not None
            return self.lifespan


class _OwnLoop:
    def __init__(self, app: Application) -> None:
        self._started: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._thread = spawn("loop", lambda: asyncio.run(self._live(app)))
        self._started.result()

    def close(self, wait_s: float) -> None:
        self.loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(wait_s)

    async def _live(self, app: Application) -> None:
        self.loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        started = self._started

        async def receive() -> Message:
            if not started.done():
                return {"type": "lifespan.startup"}
            await self._closing.wait()
            return {"type": "lifespan.shutdown"}

        async def send(message: Message) -> None:
            if message["type"] == "lifespan.startup.complete":
                started.set_result(None)
            elif message["type"] == "lifespan.startup.failed":
                started.set_exception(RuntimeError(f"its start failed: {message.get('message')}"))

        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": {}}
        # An app without a lifespan, such as Django, says so by raising.
        await asyncio.gather(app(scope, receive, send), return_exceptions=True)
        if not started.done():
            started.set_result(None)
        if started.exception() is None:
            await self._closing.wait()


def _on(loop: Loop, work: Coroutine[Any, Any, Result]) -> Result:
    future = asyncio.run_coroutine_threadsafe(work, loop)
    while not concurrent.futures.wait([future], timeout=1).done:
        if loop.is_closed() or future.cancelled():
            raise RuntimeError("The app's event loop has closed.")
    return future.result()


async def _fetch(app: Application, scope: Scope, limit: Callable[[int], int]) -> OriginResponse:
    start: Message = {}
    body, ended, cut_short = bytearray(), asyncio.Event(), False
    requests = [{"type": "http.request", "body": b"", "more_body": False}]

    async def receive() -> Message:
        if requests:
            return requests.pop()
        await ended.wait()
        return {"type": "http.disconnect"}

    async def send(message: Message) -> None:
        nonlocal cut_short
        if message["type"] == START:
            start.update(message)
        elif message["type"] == PATHSEND:
            body.extend(await asyncio.to_thread(protocol.file_of, message, limit(start["status"])))
            ended.set()
        elif message["type"] == BODY and not ended.is_set():
            body.extend(message.get("body", b""))
            if not message.get("more_body"):
                ended.set()
            elif len(body) > limit(start["status"]):
                cut_short = answering.cancel()
                ended.set()

    # A task of its own, so that a stream that never ends can be stopped.
    answering = asyncio.ensure_future(app(scope, receive, send))
    await asyncio.wait([answering])
    if not cut_short:
        answering.result()
    if not ended.is_set():
        raise RuntimeError("The app did not finish its response.")
    return OriginResponse(*protocol.head_of(start), bytes(body), from_snapshot(scope))
