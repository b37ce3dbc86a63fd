"""Purges for an app that has just published a page, and may know no more of it than its path."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from .cache import Cache
from .errors import StoreError
from .request.urls import split_url
from .sitemaps.hosts import is_local
from .sitemaps.locations import is_remote
from .support.background import call_within

if TYPE_CHECKING:
    from .runtime import Runtime

# A purge takes a few milliseconds on each host.
MAX_HOSTS = 10
_ANYWHERE = "http://anywhere"
_REREAD_AFTER_S = 60
_TIMEOUTS_TO_READ = 3


def origin_of(host: str) -> str:
    """Takes a host, or a URL on it. Raises ValueError. A purge covers both schemes."""
    origin = split_url(host if "://" in host else f"https://{host}")[0]
    return "https://" + origin.partition("://")[2]


def public_host(url: str) -> str | None:
    """None for a path, and for a host that no crawler would ask for."""
    host = _split(url)[1]
    return None if is_local(host) else host


def _split(url: str) -> tuple[str, str, str]:
    return split_url(urljoin(_ANYWHERE, url))


class Publisher:
    """A store that has failed is not waited for: what it misses is sent when it is back."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._listed: Sequence[str] | None = None
        self._read_by: Runtime | None = None
        self._read_at = 0.0

    def has_work(self, url: str, subtree: bool) -> bool:
        """Raises StoreError if the work would go to a new file that the app does not use."""
        runtime = self._cache.runtime
        settings, backend = runtime.settings, runtime.database.backend
        pages = runtime.pages.spellings(urljoin(_ANYWHERE, url))
        routes = settings.routes if subtree else [page.route for page in pages]
        if not any(route.negative_cache for route in routes):
            return False
        if self._is_astray() and not (settings.memcached or settings.redis):
            raise StoreError(f"There is no database at {backend.path}. Give an absolute path.")
        return True

    def sitemap_origins(self) -> Sequence[str] | None:
        """Where the sitemaps and their URLs are, a minute ago at most. None if that is unknown."""
        runtime, now = self._cache.runtime, time.monotonic()
        locations = runtime.settings.sitemaps
        if not locations:
            return ()
        if self._read_by is not runtime or now - self._read_at > _REREAD_AFTER_S:
            self._listed = self._read_listed(runtime)
            self._read_by, self._read_at = runtime, now
        return None if self._listed is None else [*self._listed, *filter(is_remote, locations)]

    def purge(self, url: str, origins: Iterable[str]) -> None:
        """Purges a URL's path on its own host and on `origins`. Raises StoreError."""
        runtime = self._cache.runtime
        own, _, resource = _split(url)
        pages = {
            page.url: page
            for origin in {own, *origins} - {_ANYWHERE}
            for page in runtime.pages.spellings(origin + resource)
        }
        runtime.purge_pages(pages.values(), insist=False)

    def invalidate(self, url: str) -> None:
        """On every host, all that starts with a URL's path. Raises StoreError."""
        prefix = _split(url)[2].partition("?")[0].replace("*", "%2A")
        self._cache.runtime.invalidate(prefix, insist=False)

    def _is_astray(self) -> bool:
        backend = self._cache.runtime.database.backend
        return backend.follows_working_directory and not (backend.path and backend.path.exists())

    def _read_listed(self, runtime: Runtime) -> Sequence[str] | None:
        from .sitemaps.named import listed_origins  # It needs SQLAlchemy; see `Cache`.

        if not runtime.database.is_writable():
            return () if self._is_astray() else None
        wait_s = _TIMEOUTS_TO_READ * runtime.database.request_timeout_s
        read = partial(listed_origins, runtime.database, MAX_HOSTS + 1)
        with contextlib.suppress(StoreError, TimeoutError):
            return call_within(wait_s, "read-hosts", read)
        return None
