"""What an app can ask of the cache, whichever protocol it speaks."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from os import getpid
from typing import TYPE_CHECKING, Any

from .engine.explain import Explanation, explain
from .request.origin import AskOrigin
from .settings import Home, Settings
from .settings.loading import load_settings
from .support.background import FaultLog

if TYPE_CHECKING:
    from .metrics.recorder import Metrics
    from .runtime import Runtime
    from .sitemaps.walk import WalkReport


class Cache:
    """Raises SettingsError for bad settings. It opens no socket and starts no thread until used."""

    def __init__(
        self,
        ask_origin: AskOrigin,
        settings: Mapping[str, Any] | None,
        clock: Callable[[], float] | None,
        home: Home | None,
    ) -> None:
        # Not at the top: a models.py imports this for each command, and SQLAlchemy loads slowly.
        from .runtime import Runtime
        from .stores.servers import redis_for
        from .targets.registry import Targets

        self._adopt(load_settings(settings, home))
        self._new_runtime = Runtime
        self.targets = Targets(lambda: self.runtime.target_parts)
        self._ask_origin, self._clock = ask_origin, clock or time.time
        redis_for(self.settings)  # So that a bad URL stops the start.
        self._faults = FaultLog()
        self._runtimes: dict[int, Runtime] = {}
        self._serving: Runtime | None = None

    def sync_sitemaps(
        self, progress: Callable[[WalkReport], None] | None = None, accept: bool = False
    ) -> WalkReport:
        """Walks the sitemaps now. Raises SitemapError after recording what it could read.

        `accept` lets a walk unlist most URLs at once.
        """
        return self.runtime.walker.walk_now(progress, accept)

    def invalidate(self, prefix: str | None = None) -> None:
        """Refuses every entry confirmed before now, or those whose path starts with `prefix`.

        Raises StoreError if a node was not reached.
        """
        self.runtime.invalidate(prefix, insist=True)

    def purge(self, url: str) -> bool:
        """Drops a URL's entries, for every device, and says whether it had any.

        Raises StoreError if that failed.
        """
        return self.runtime.purge(url, insist=True)

    def explain(self, url: str, user_agent: str = "googlebot") -> Explanation:
        """What a crawler's request for `url` would get, and why. It takes a crawler's name too."""
        runtime, settings = self.runtime, self.settings
        # A job that has only the store's address must not make a database.
        has_database = runtime.database.is_writable() or not (settings.memcached or settings.redis)
        page = runtime.pages.of_url(url)
        alarms = [alarm.message for alarm in runtime.alarms()] if settings.enabled else []
        return explain(runtime.engine, page, user_agent, alarms, has_database)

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
        new = self._new_runtime(self.settings, self._backend, self._ask_origin, self._clock)
        # No lock, since one could be held at a fork: of two racing threads, the first wins.
        return self._runtimes.setdefault(pid, new)

    def _adopt(self, settings: Settings) -> None:
        """Only while it is closed."""
        from .database.backend import backend_for

        self.settings, self._backend = settings, backend_for(settings)

    def _started(self) -> Runtime | None:
        """For a request. None if this process's parts could not be started."""
        runtime = self._serving
        if runtime is None or runtime.pid != getpid():
            try:
                runtime = self.runtime
                runtime.start(walk=self.settings.enabled)
            except Exception as error:
                self._faults.report("start the cache", error)
                return None
            self._serving = runtime
        return runtime
