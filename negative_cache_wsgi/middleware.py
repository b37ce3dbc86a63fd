"""The cache as WSGI middleware."""

from collections.abc import Callable, Iterable, Mapping
from inspect import iscoroutinefunction
from typing import Any

from .cache import Cache
from .engine.lookup import Lookup, Wait
from .engine.watching import ResponseWatcher
from .errors import SettingsError
from .purge_method import PurgeMethod
from .rules.headers import Answer
from .settings import Home
from .wsgi.capture import Capture, reporting_status
from .wsgi.origin import ask
from .wsgi.protocol import Application, Environ, StartResponse


class NegativeCache(Cache):
    """A WSGI app that answers crawlers' requests for dead pages, and passes the rest to `app`."""

    def __init__(
        self,
        app: Application,
        settings: Mapping[str, Any] | None = None,
        *,
        clock: Callable[[], float] | None = None,
        home: Home | None = None,
    ) -> None:
        if iscoroutinefunction(app) or iscoroutinefunction(type(app).__call__):
            raise SettingsError(
                "NegativeCache wraps a WSGI app, and this is an ASGI app. "
                "Use negative_cache_wsgi.asgi.NegativeCacheMiddleware."
            )
        self.app = app
        super().__init__(lambda *asked: ask(self.app, *asked), settings, clock, home)
        self._purge_method = PurgeMethod(self) if self.settings.purge_token else None

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        if self._purge_method and environ["REQUEST_METHOD"] == "PURGE":
            return _sent(self._purge_method.answer(environ), start_response)
        runtime = self._started()
        found = runtime.engine.admit(environ) if runtime else None
        if runtime is None or found is None:
            return self.app(environ, start_response)
        if not isinstance(found, Lookup):
            return self.app(environ, reporting_status(found, start_response))

        outcome = runtime.engine.respond(found)
        while isinstance(outcome, Wait):
            outcome.block()
            outcome = runtime.engine.respond(outcome.lookup, outcome)
        if outcome is None:
            return self.app(environ, start_response)
        if isinstance(outcome, ResponseWatcher):
            return Capture(outcome, environ, start_response).run(self.app)
        return _sent(outcome, start_response)


def _sent(answer: Answer, start_response: StartResponse) -> list[bytes]:
    status_line, headers, body = answer
    start_response(status_line, headers)
    return [body] if body else []
