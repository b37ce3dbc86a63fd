"""Drives the engine for each ASGI request."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..cache import Cache
from ..engine.lookup import Lookup, Wait
from ..engine.watching import ResponseWatcher
from ..errors import SettingsError
from ..purge_method import PurgeMethod
from ..request.variables import CONTEXT
from ..rules.headers import Answer
from ..settings import Home
from . import protocol
from .capture import Capture, reporting_status
from .offloading import Steps
from .origin import Origin
from .protocol import BODY, START, Application, Message, Receive, Scope, Send

if TYPE_CHECKING:
    from ..engine.answering import Engine  # It needs SQLAlchemy; see `Cache`.

_MAX_WRAPPERS = 50


class NegativeCacheMiddleware(Cache):
    """An ASGI app that answers crawlers' requests for dead pages, and passes the rest to `app`.

    Its methods, such as `purge`, block. Call them through `asyncio.to_thread`.
    """

    def __init__(
        self,
        app: Application,
        settings: Mapping[str, Any] | None = None,
        *,
        clock: Callable[[], float] | None = None,
        home: Home | None = None,
    ) -> None:
        if _is_wsgi(app):
            raise SettingsError(
                "NegativeCacheMiddleware wraps an ASGI app, and this is a WSGI app. "
                "Use negative_cache_wsgi.NegativeCache."
            )
        self.app, self.origin = app, Origin(app, self)
        super().__init__(self.origin.ask, settings, clock, home)
        self._purge_method = PurgeMethod(self) if self.settings.purge_token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        if self._purge_method and scope.get("method") == "PURGE":
            purge = asyncio.to_thread(self._purge_method.answer, protocol.variables_of(scope))
            return await _send(await purge, send)
        runtime = self._started() if scope["type"] == "http" else None
        found = runtime.engine.admit(request := protocol.variables_of(scope)) if runtime else None
        if runtime is None or found is None:
            return await self.app(scope, receive, send)
        if not isinstance(found, Lookup):
            return await self.app(scope, receive, reporting_status(found, send))

        request[CONTEXT] = asyncio.get_running_loop(), protocol.carried(scope)
        steps = Steps(runtime.store_threads)
        outcome = await _respond(runtime.engine, found, steps)
        if outcome is None:
            return await self.app(scope, receive, send)
        if isinstance(outcome, ResponseWatcher):
            capture = Capture(outcome, steps, scope, self.settings.max_bytes)
            return await capture.run(self.app, receive, send)
        await _send(outcome, send)

    def close(self, timeout: float = 3.0) -> None:
        super().close(timeout)
        self.origin.close(timeout)

    async def _lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.origin.lifespan = asyncio.get_running_loop(), scope

        async def closing_first() -> Message:
            """Re-checks end while the app still has what they need."""
            message = await receive()
            if message["type"] == "lifespan.shutdown":
                await asyncio.to_thread(Cache.close, self)
            return message

        await self.app(scope, closing_first, send)


async def _send(answer: Answer, send: Send) -> None:
    status, headers = int(answer[0][:3]), protocol.raw_headers(answer[1])
    await send({"type": START, "status": status, "headers": headers})
    await send({"type": BODY, "body": answer[2]})


async def _respond(
    engine: "Engine", lookup: Lookup, steps: Steps
) -> Answer | ResponseWatcher | None:
    outcome: Answer | ResponseWatcher | Wait | None = None

    def ask(lookup: Lookup, waited: Wait | None = None) -> None:
        nonlocal outcome
        outcome = engine.respond(lookup, waited)

    try:
        await steps.run(ask, lookup)
        while isinstance(outcome, Wait):
            if outcome.call:
                await asyncio.wait([asyncio.wrap_future(outcome.call)], timeout=outcome.pause_s)
            else:
                await asyncio.sleep(outcome.pause_s)
            await steps.run(ask, outcome.lookup, outcome)
    except asyncio.CancelledError:
        # The step under way may yet take a lease.
        await steps.run(lambda: outcome.stop() if isinstance(outcome, ResponseWatcher) else None)
        raise
    return outcome


def _is_wsgi(app: Any) -> bool:
    try:
        return "start_response" in inspect.signature(app).parameters
    except (TypeError, ValueError):
        return False


def get_cache(app: Any) -> NegativeCacheMiddleware:
    """The cache that was added to a Starlette or FastAPI app. Raises LookupError if none was.

    Call it after the last `add_middleware`, since it has the app build its middleware.
    """
    if getattr(app, "middleware_stack", True) is None:
        app.middleware_stack = app.build_middleware_stack()
    found = getattr(app, "middleware_stack", app)
    for _ in range(_MAX_WRAPPERS):
        if isinstance(found, NegativeCacheMiddleware):
            found.origin.outermost = app
            return found
        found = getattr(found, "app", None)
    raise LookupError("The app has no NegativeCacheMiddleware. Add it with app.add_middleware().")
