"""Passes the app's messages on unchanged, and tells a watcher what goes by."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING

from ..engine.watching import ResponseWatcher
from ..request.origin import from_snapshot
from . import protocol
from .offloading import Steps
from .protocol import BODY, PATHSEND, START, Application, Message, Receive, Scope, Send

if TYPE_CHECKING:
    from ..engine.doubts import OnStatus


def reporting_status(on_status: OnStatus, send: Send) -> Send:
    def pass_on(message: Message) -> Awaitable[None]:
        if message["type"] == START:
            on_status(f"{message['status']:d}")
        return send(message)

    return pass_on


class Capture:
    """The app's own errors reach the server as they are."""

    def __init__(
        self, watcher: ResponseWatcher, steps: Steps, scope: Scope, max_bytes: int
    ) -> None:
        self._watcher, self._tell, self._scope, self._max_bytes = (
            watcher,
            steps.run,
            scope,
            max_bytes,
        )
        self._hung_up = False

    async def run(self, app: Application, receive: Receive, send: Send) -> None:
        watcher = self._watcher

        async def listen() -> Message:
            message = await receive()
            self._hung_up |= message["type"] == "http.disconnect"
            return message

        async def pass_on(message: Message) -> None:
            if message["type"] == START:
                # The headers may be an iterator, which can be read only once.
                message = {**message, "headers": list(message.get("headers", ()))}
                await self._tell(self._settle, message)
            elif message["type"] in (BODY, PATHSEND) and watcher.wants_body:
                await self._tell(self._add, message)
            try:
                await send(message)
            except OSError:  # The other way in which a server says so.
                self._hung_up = True
                raise

        try:
            await app(self._scope, listen, pass_on)
        except BaseException:
            await self._tell(watcher.abandon)
            raise
        if from_snapshot(self._scope):
            await self._tell(watcher.abandon)
        elif not watcher.ended:
            await self._tell(watcher.stop)

    def _settle(self, start: Message) -> None:
        try:
            head = protocol.head_of(start)
        except (AttributeError, KeyError, TypeError, ValueError):
            return  # It is for the server to refuse a malformed message.
        self._watcher.settle(*head, from_snapshot(self._scope))

    def _add(self, message: Message) -> None:
        watcher, is_file = self._watcher, message["type"] == PATHSEND
        try:
            watcher.add(
                protocol.file_of(message, self._max_bytes) if is_file else message.get("body", b"")
            )
        except (KeyError, OSError, TypeError, ValueError):
            watcher.stop()  # The server will refuse it too.
        # Starlette's BaseHTTPMiddleware gives a stream that was cut short a proper end.
        if not (message.get("more_body") or self._hung_up):
            watcher.finish()
