"""The middleware, and what an app can ask of it."""

import time
from collections.abc import Callable, Iterable, Mapping
from os import getpid
from typing import Any

from .database.backend import backend_for
from .engine.answering import prepare_to_proxy
from .engine.explain import Explanation, explain
from .metrics.recorder import Metrics
from .request.crawlers import GOOGLEBOT, MAX_AGENT_LENGTH, Crawlers
from .request.page import Pages
from .request.variables import Application, Environ, StartResponse
from .runtime import Runtime
from .settings import Home
from .settings.loading import load_settings
from .sitemaps.walk import WalkReport
from .support.background import FaultLog
from .targets.registry import Targets
from .wsgi.capture import Capture


class NegativeCache:
    """A WSGI app that answers crawlers' requests for dead pages, and passes the rest to `app`.

    Raises SettingsError for bad settings. It opens no socket and starts no thread until it is used.
    """

    def __init__(
        self,
        app: Application,
        settings: Mapping[str, Any] | None = None,
        *,
        clock: Callable[[], float] | None = None,
        home: Home | None = None,
    ) -> None:
        self.app = app
        self.settings = load_settings(settings, home)
        self.targets = Targets(lambda: self.runtime.target_parts)
        self._clock = clock or time.time
        self._backend = backend_for(self.settings)
        self._pages = Pages(self.settings)
        self._identify = Crawlers(self.settings).identify
        self._faults = FaultLog()
        self._runtimes: dict[int, Runtime] = {}
        self._serving: Runtime | None = None

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        found = None
        try:
            runtime = self._serving or self._start_serving()
            crawler = self._identify(environ.get("HTTP_USER_AGENT", "")[:MAX_AGENT_LENGTH])
            if (
                crawler is not None
                and (method := environ["REQUEST_METHOD"]) in ("GET", "HEAD")
                and "HTTP_COOKIE" not in environ
                and "HTTP_AUTHORIZATION" not in environ
                and not environ.get("REMOTE_USER")
                and (page := self._pages.of_request(environ)) is not None
            ):
                if runtime.pid != getpid():
                    runtime = self._start_serving()
                found = runtime.answer(environ, page, crawler)
                if not isinstance(found, tuple):
                    prepare_to_proxy(runtime, found)
        except Exception as error:
            self._faults.report("look a request up", error)
            found = None
        if found is None:
            return self.app(environ, start_response)
        if not isinstance(found, tuple):
            return Capture(runtime, found, environ, start_response).run()
        status_line, headers, body = found
        start_response(status_line, headers)
        return [body] if method == "GET" else []

    def sync_sitemaps(self, progress: Callable[[WalkReport], None] | None = None) -> WalkReport:
        """Walks the sitemaps now. Raises SitemapError after recording what it could read."""
        return self.runtime.walker.walk_now(progress)

    def invalidate(self) -> None:
        """Refuses every entry confirmed before now. Raises StoreError if a node was not reached."""
        self.runtime.nodes.invalidate()

    def purge(self, url: str) -> bool:
        """Drops a URL's entries, for every device, and says whether it had any.

        Raises StoreError if that failed.
        """
        return self.runtime.purge(url, insist=True)

    def explain(self, url: str, user_agent: str = GOOGLEBOT) -> Explanation:
        """What a crawler's request for `url` would get, and why."""
        crawler = self._identify(user_agent[:MAX_AGENT_LENGTH])
        return explain(self.runtime, self._pages.of_url(url), crawler, user_agent)

    def close(self, timeout: float = 3.0) -> None:
        """Waits a while for background work, flushes metrics and closes connections.

        Using the cache again reopens it.
        """
        self._serving = None
        if runtime := self._runtimes.pop(getpid(), None):
            runtime.close(timeout)

    @property
    def metrics(self) -> Metrics:
        return self.runtime.metrics

    @property
    def runtime(self) -> Runtime:
        """This process's parts: threads, locks and connections do not survive a fork."""
        pid = getpid()
        if runtime := self._runtimes.get(pid):
            return runtime
        for inherited in list(self._runtimes.values()):
            if inherited.pid != pid:
                inherited.disown()
        new = Runtime(self.app, self.settings, self._pages, self._backend, self._clock)
        # No lock, since one could be held at a fork: of two racing threads, the first wins.
        runtime = self._runtimes.setdefault(pid, new)
        if runtime is not new:
            new.disown()
        return runtime

    def _start_serving(self) -> Runtime:
        runtime = self._serving = self.runtime
        runtime.start(walk=self.settings.enabled)
        return runtime
