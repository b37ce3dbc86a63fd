"""Ends the 404s of pages that were just published, which may be known by their paths alone.

A purge needs the page's host. A ban holds on every host, but the store keeps only so many apart.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from .cache import Cache
from .errors import StoreError
from .request.urls import split_url
from .sitemaps.hosts import is_local
from .support.background import call_within

if TYPE_CHECKING:
    from .runtime import Runtime

# A purge writes some twenty keys for each host.
MAX_HOSTS = 10
_ANYWHERE = "http://anywhere"
_REREAD_AFTER_S = 60
_TIMEOUTS_TO_READ = 3


def origin_of(host: str) -> str:
    """Takes a host, or a URL on it. Raises ValueError. A purge covers both schemes."""
    origin = split_url(host if "://" in host else f"https://{host}")[0]
    return "https://" + origin.partition("://")[2]


def _split(url: str) -> tuple[str, str, str]:
    return split_url(urljoin(_ANYWHERE, url))


class Publisher:
    """Takes URLs or paths, and raises StoreError.

    A store that has failed is not waited for: what it misses is sent when it is back.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._listed: Sequence[str] = ()
        self._read_by: Runtime | None = None
        self._read_at = 0.0

    def listed_origins(self) -> frozenset[str]:
        """Where the sitemaps' URLs were a minute ago. Empty unless that tells the site's hosts."""
        runtime, now = self._cache.runtime, time.monotonic()
        if self._read_by is not runtime or now - self._read_at > _REREAD_AFTER_S:
            self._listed, self._read_by, self._read_at = _read_listed(runtime), runtime, now
        public = frozenset(origin_of(it) for it in self._listed if not is_local(_split(it)[1]))
        return public if len(self._listed) <= MAX_HOSTS else frozenset()

    def purge(self, urls: Iterable[str], origins: Collection[str] = ()) -> None:
        """Each on its own host, and on `origins`."""
        runtime = self._cache.runtime
        pages = {
            page.url: page
            for own, _, resource in map(_split, urls)
            for origin in {own, *origins} - {_ANYWHERE}
            for page in runtime.pages.spellings(origin + resource)
        }
        if any(page.route.negative_cache for page in pages.values()):
            _with_its_store(runtime).purge_pages(pages.values(), insist=False)

    def ban(self, urls: Iterable[str], subtree: bool = False) -> None:
        """Each path with any query on any host, or with `subtree` all that starts with it."""
        runtime, failure = self._cache.runtime, None
        for path in {_split(url)[2].partition("?")[0].replace("*", "%2A") for url in urls}:
            pages = runtime.pages.spellings(_ANYWHERE + path)
            routes = runtime.settings.routes if subtree else [page.route for page in pages]
            try:
                if any(route.negative_cache for route in routes):
                    _with_its_store(runtime).invalidate(path + "?" * (not subtree), insist=False)
            except StoreError as error:  # The others must be owed too.
                failure = error
        if failure:
            raise failure


def _with_its_store(runtime: Runtime) -> Runtime:
    """Raises StoreError if the work would go to a new file that the app does not use."""
    settings, backend = runtime.settings, runtime.database.backend
    is_astray = backend.follows_working_directory and not (backend.path and backend.path.exists())
    if is_astray and not (settings.memcached or settings.redis):
        raise StoreError(f"There is no database at {backend.path}. Give an absolute path.")
    return runtime


def _read_listed(runtime: Runtime) -> Sequence[str]:
    from .sitemaps.listing import listed_origins  # It needs SQLAlchemy; see `Cache`.

    if runtime.settings.sitemaps and runtime.database.is_writable():
        wait_s = _TIMEOUTS_TO_READ * runtime.database.request_timeout_s
        read = partial(listed_origins, runtime.database, MAX_HOSTS + 1)
        with contextlib.suppress(StoreError, TimeoutError):
            return call_within(wait_s, "read-hosts", read)
    return ()
