"""The live cache's own sitemap walk and guard, on a database that is thrown away."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from ..errors import SitemapError
from ..settings import MINUTE_MS, Settings
from .errors import ReplayError


@contextmanager
def sitemap_guard(
    settings: Settings, progress: Callable[[str], None], note: Callable[[str], None]
) -> Iterator[Callable[[str], bool]]:
    """Gives a function that says whether the guard keeps a URL out of the cache."""
    if not settings.sitemaps:
        yield lambda url: False
        return
    from ..middleware import NegativeCache

    with TemporaryDirectory() as folder:
        given = {
            "routes": msgspec.to_builtins(settings.routes),
            "sitemaps": settings.sitemaps,
            "database": Path(folder, "guard.sqlite3"),
            "sitemap_refresh_ms": 0,  # or the listing would go out of date in a long replay
            "store_timeout_ms": MINUTE_MS,
        }
        with closing(NegativeCache(lambda *_: [], given, home=settings.home)) as cache:
            guard, pages = cache.runtime.guard, cache.runtime.pages
            try:
                cache.sync_sitemaps(lambda so_far: progress(str(so_far)))
            except SitemapError as error:
                if not guard.is_loaded():
                    raise ReplayError(str(error)) from error
                note(str(error))
            yield lambda url: guard.check(pages.of_url(url)) != "clear"
