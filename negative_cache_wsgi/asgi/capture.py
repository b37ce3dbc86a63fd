"""Passes the app's messages on unchanged, and tells a watch what goes by."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ..engine.watching import Watch
from ..request.origin import from_snapshot
from ..support.threads import Threads
from .offloading import offload
from .protocol import Application, Message, Receive, Scope, Send, head_of

if TYPE_CHECKING:
    from ..engine.doubts import Glance

START, BODY = "http.response.start", "http.response.body"


def glancing(glance: Glance, send: Send) -> Send:
    def pass_on(message: Message) -> Awaitable[None]:
        if message["type"] == START:
            glance(f"{message['status']:d}")
        return send(message)

    return pass_on


class Capture:
    """The app's own errors reach the server as they are."""

    def __init__(self, watch: Watch, threads: Threads, scope: Scope, send: Send) -> None:
        self._watch, self._threads, self._scope, self._send = watch, threads, scope, send
        self._telling = threading.Lock()  # A step goes on after its request is cancelled.

    async def run(self, app: Application, receive: Receive) -> None:
        watch = self._watch
        try:
            await app(self._scope, receive, self._pass_on)
        except BaseException:
            await self._tell(watch.abandon)
            raise
        if from_snapshot(self._scope):
            await self._tell(watch.abandon)
        elif not watch.ended:
            await self._tell(watch.stop)

    async def _pass_on(self, message: Message) -> None:
        watch = self._watch
        if message["type"] == START:
            # The headers may be an iterator, which can be read only once.
            message = {**message, "headers": list(message.get("headers", ()))}
            await self._tell(self._settle, message)
        elif message["type"] == BODY and watch.wants_body:
            await self._tell(self._add, message.get("body", b""), message.get("more_body", False))
        await self._send(message)

    def _settle(self, start: Message) -> None:
        try:
            head = head_of(start)
        except (AttributeError, KeyError, TypeError, ValueError):
            return  # It is for the server to refuse a malformed message.
        self._watch.settle(*head, from_snapshot(self._scope))

    def _add(self, chunk: bytes, more: bool) -> None:
        self._watch.add(chunk)
        if not more:
            self._watch.finish()

    async def _tell(self, step: Callable[..., None], *arguments: Any) -> None:
        def in_turn() -> None:
            with self._telling:
                step(*arguments)

        await offload(self._threads, in_turn)
