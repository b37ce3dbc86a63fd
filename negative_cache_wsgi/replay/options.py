"""Turns the command's options into the site's settings, and the windows to try."""

import os
from collections.abc import Sequence

import msgspec

from ..report.units import duration
from ..settings import HOUR_MS, MINUTE_MS, Route, Settings
from ..settings.loading import load_settings
from .errors import ReplayError

_FIXED_MS = (15 * MINUTE_MS, 30 * MINUTE_MS, HOUR_MS, 2 * HOUR_MS, 4 * HOUR_MS)
_GROWING_FROM_MS = (HOUR_MS, 2 * HOUR_MS)
_EVERY_PATH = Settings(routes=(Route(prefix="/", negative_cache=True),))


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
    kept = ("statuses", "fresh_ms", "max_fresh_ms", "life_ms", "page_url", "discovery_bots")
    given = {
        **{name: getattr(base, name) for name in kept},
        "routes": msgspec.to_builtins(base.routes),
        "sitemaps": [*(base.sitemaps or ()), *added],
        "exclude_bots": [*base.exclude_bots, *exclude_bots],
        "all_clients": base.all_clients or all_clients,
        "device_independent": base.device_independent or device_independent,
    }
    return load_settings(given, base.home)


def windows_to_try(
    site: Settings,
    fresh: Sequence[int] = (),
    life: int | None = None,
    max_fresh: int | None = None,
) -> list[Settings]:
    """An armed cache's settings for each. Only a life that was not given is raised to fit."""
    if life == 0 or max_fresh == 0:
        raise ReplayError("--life and --max-fresh must be longer than 0.")
    longest = max(fresh, default=0)
    _check_order("--fresh", longest, "--max-fresh", max_fresh)
    _check_order("--fresh", longest, "--life", life)
    _check_order("--max-fresh", max_fresh or 0, "--life", life)
    life = life or site.life_ms
    windows = [(each, max_fresh) for each in fresh] or _sweep(site, life, max_fresh or life)
    return [
        load_settings(
            {
                "dry_run": False,
                "sitemaps": [],
                "statuses": site.statuses,
                "fresh_ms": start,
                "max_fresh_ms": end,
                "life_ms": max(life, end or start),
            }
        )
        for start, end in windows
    ]


def _sweep(site: Settings, life: int, most: int) -> list[tuple[int, int | None]]:
    windows: set[tuple[int, int | None]] = {(min(each, life), None) for each in _FIXED_MS}
    windows |= {(each, most) for each in _GROWING_FROM_MS if each < most} or {(most // 2, most)}
    if (site.max_fresh_ms or site.fresh_ms) <= life:
        windows.add((site.fresh_ms, site.max_fresh_ms))
    return sorted(windows, key=lambda window: (window[1] or 0, window[0]))


def _check_order(option: str, ms: int, bounding_option: str, bound: int | None) -> None:
    if bound is not None and ms > bound:
        raise ReplayError(
            f"{option} {duration(ms)} is longer than {bounding_option} {duration(bound)}. "
            f"Shorten the one, or raise the other."
        )
