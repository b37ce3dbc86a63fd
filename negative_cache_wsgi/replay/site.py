"""The site that is replayed: its settings, and the guard of its sitemaps."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from ..errors import ReplayError, SitemapError
from ..middleware import NegativeCache
from ..request.page import Page
from ..rules.decisions import GuardSays
from ..settings import MINUTE_MS, Route, Settings
from ..settings.loading import load_settings

_EVERY_PATH = Settings(routes=(Route(prefix="/", negative_cache=True),))
_WINDOW = ("fresh_ms", "max_fresh_ms", "fresh_growth", "life_ms")


def site_settings(
    app: Settings | None,
    sitemaps: Sequence[str] = (),
    exclude_bots: Sequence[str] = (),
    all_clients: bool = False,
    device_independent: bool = False,
) -> Settings:
    """The options add to the app's settings. Without an app, every path is on a cached route."""
    base = app or _EVERY_PATH
    # The app's own relative paths start from its home, and these from the working directory.
    added = [each if "://" in each else os.path.abspath(each) for each in sitemaps]
    kept = ("statuses", *_WINDOW, "audit_share", "page_url", "discovery_bots")
    given = {
        **{name: getattr(base, name) for name in kept},
        "routes": msgspec.to_builtins(base.routes),
        "sitemaps": [*(base.sitemaps or ()), *added],
        "exclude_bots": [*base.exclude_bots, *exclude_bots],
        "all_clients": base.all_clients or all_clients,
        "device_independent": base.device_independent or device_independent,
    }
    return load_settings(given, base.home)


class SitemapGuard(NamedTuple):
    guard: Callable[[Page], GuardSays] = lambda page: "clear"
    urls: Callable[[], Iterable[str]] = tuple


@contextmanager
def sitemap_listing(
    settings: Settings, progress: Callable[[str], None], note: Callable[[str], None]
) -> Iterator[SitemapGuard]:
    """Gives the live cache's own walk and guard, on a throwaway database."""
    if not settings.sitemaps:
        yield SitemapGuard()
        return
    with TemporaryDirectory() as folder:
        given = {
            "routes": msgspec.to_builtins(settings.routes),
            "sitemaps": settings.sitemaps,
            "database": Path(folder, "guard.sqlite3"),
            "sitemap_refresh_ms": 0,  # or the listing would go out of date in a long replay
            "store_timeout_ms": MINUTE_MS,
        }
        with closing(NegativeCache(lambda *_: [], given, home=settings.home)) as cache:
            guard = cache.runtime.guard
            try:
                cache.sync_sitemaps(lambda so_far: progress(str(so_far)))
            except SitemapError as error:
                if not guard.is_loaded():
                    raise ReplayError(str(error)) from error
                note(str(error))
            yield SitemapGuard(guard.check, lambda: (target.url for target in cache.targets.all()))
