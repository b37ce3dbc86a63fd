"""For the tests of an app that has the cache in front of it."""

import contextlib
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from xml.sax.saxutils import escape

from msgspec.structs import replace
from werkzeug.test import Client, TestResponse

from .cache import Cache
from .request.crawlers import GOOGLEBOT
from .request.urls import split_url

AnyCache = TypeVar("AnyCache", bound=Cache)

# A busy test machine must not look like a store that hangs.
_STORE_TIMEOUT_MS = 30_000


@contextlib.contextmanager
def empty_cache(cache: AnyCache, listed: Iterable[str] = ()) -> Iterator[AnyCache]:
    """Inside the block, the cache is armed and has an empty store of its own.

    It reaches none of the configured servers, files or sitemaps. Its sitemap lists `listed`.
    """
    own = cache.settings
    with tempfile.TemporaryDirectory(prefix="negative-cache-") as folder:
        sitemap = Path(folder, "sitemap.xml")
        sitemap.write_text(_urlset([listed] if isinstance(listed, str) else listed), "utf-8")
        private = replace(
            own,
            enabled=True,
            dry_run=False,
            database=str(Path(folder, "cache.sqlite3")),
            memcached=None,
            redis=None,
            statsd=None,
            exists_url=None,
            sitemaps=(str(sitemap),),
            sitemap_refresh_ms=0,
            store_timeout_ms=_STORE_TIMEOUT_MS,
        )
        cache.close()
        cache._adopt(private)
        try:
            cache.sync_sitemaps()
            yield cache
        finally:
            cache.close()
            cache._adopt(own)


def crawl(app: Any, url: str, user_agent: str = GOOGLEBOT) -> TestResponse:
    """A crawler's GET of an absolute URL from a WSGI app. A stored answer has `Cache-Status`."""
    origin, _, resource = split_url(url)
    with _keeping_django_connections():
        return Client(app).get(resource, origin, headers={"User-Agent": user_agent}, buffered=True)


def _urlset(urls: Iterable[str]) -> str:
    """Raises ValueError for a URL that is not absolute."""
    whole = (origin + resource for origin, _, resource in map(split_url, urls))
    return f"<urlset>{''.join(f'<url><loc>{escape(url)}</loc></url>' for url in whole)}</urlset>"


@contextlib.contextmanager
def _keeping_django_connections() -> Iterator[None]:
    """Django closes them around a request, which would end the test's transaction."""
    with contextlib.ExitStack() as stack:
        if "django.db" in sys.modules:
            from django.core.signals import request_finished, request_started
            from django.db import close_old_connections

            for signal in (request_started, request_finished):
                if signal.disconnect(close_old_connections):
                    stack.callback(signal.connect, close_old_connections)
        yield
