"""The cache as WSGI middleware."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .cache import Cache
from .settings import Home
from .wsgi.capture import Capture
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
        self.app = app
        super().__init__(lambda *asked: ask(self.app, *asked), settings, clock, home)

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        engine = self._engine()
        found = None if engine is None else engine.handle(environ)
        if found is None:
            return self.app(environ, start_response)
        if not isinstance(found, tuple):
            return Capture(found, environ, start_response).run(self.app)
        status_line, headers, body = found
        start_response(status_line, headers)
        return [body] if body else []
