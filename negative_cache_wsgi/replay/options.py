"""Turns the command's options into the site's settings."""

import os
from collections.abc import Sequence

import msgspec

from ..settings import Route, Settings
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
    kept = ("statuses", *_WINDOW, "page_url", "discovery_bots")
    given = {
        **{name: getattr(base, name) for name in kept},
        "routes": msgspec.to_builtins(base.routes),
        "sitemaps": [*(base.sitemaps or ()), *added],
        "exclude_bots": [*base.exclude_bots, *exclude_bots],
        "all_clients": base.all_clients or all_clients,
        "device_independent": base.device_independent or device_independent,
    }
    return load_settings(given, base.home)
