"""When a listing is out of date, by its age or its settings, and when the next walk is due."""

from typing import Any

from ..database.keys import text_key
from ..settings import MINUTE_MS, Settings
from .locations import without_user

PERIODS_UNTIL_STALE = 3
# Workers that may end in a row without getting any further, before the next one waits.
FALSE_STARTS = 3

_FIRST_RETRY_MS = 2_000
# Raise it when a release would index the same file differently: every file is then read again.
_INDEX_RULES = 2


def routes_fingerprint(settings: Settings) -> int:
    """Changes when a listed URL would be indexed differently."""
    if not any(route.ignore_params for route in settings.routes):
        return _INDEX_RULES
    routes = [(r.exact, r.prefix, r.contains, sorted(r.ignore_params)) for r in settings.routes]
    return text_key(ascii(routes), _INDEX_RULES)


def index_fingerprint(settings: Settings) -> int:
    locations = sorted({without_user(location) for location in settings.sitemaps or ()})
    return text_key(ascii(locations), routes_fingerprint(settings))


def oldest_trusted(settings: Settings, now: int) -> int:
    """A listing that was refreshed before this time shuts the guard."""
    period = settings.sitemap_refresh_ms
    # With no period, the walks are the operator's, and nothing says when one is late.
    return now - PERIODS_UNTIL_STALE * period if period else 0


class WalkSchedule:
    """`site` is the site's row."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._period = settings, settings.sitemap_refresh_ms
        self.fingerprint = index_fingerprint(settings)

    def is_due(self, site: Any, now: int) -> bool:
        wait_ms = self._wait_ms(site, now)
        return wait_ms == 0 or _since_last_walk(site, now) >= wait_ms

    def is_unfinished(self, site: Any) -> bool:
        return bool(site.resume_from and site.attempted == self.fingerprint)

    def beginning(self, site: Any, now: int, resumes: bool) -> dict[str, Any]:
        """What a walk writes in the site's row as it takes the lease."""
        if resumes:
            return {"walked_at": now, "false_starts": site.false_starts + 1}
        if site.attempted not in (0, self.fingerprint):
            takeovers = site.takeovers + 1
        else:
            takeovers = 0 if _since_last_walk(site, now) >= self._period else site.takeovers
        return {
            "walked_at": now,
            "attempted": self.fingerprint,
            "takeovers": takeovers,
            "resume_from": site.walks + 1,
            "second_look": False,
            "false_starts": 1,
        }

    def _wait_ms(self, site: Any, now: int) -> int:
        if site.attempted != self.fingerprint:
            # Two releases with other settings take turns, ever more slowly, while both are running.
            return _doubling(MINUTE_MS, site.takeovers, self._period // 2)
        if site.resume_from:
            return _doubling(MINUTE_MS, site.false_starts + 1 - FALSE_STARTS, self._period)
        is_stale = site.refreshed_at < oldest_trusted(self._settings, now)
        if site.failed_walks and (site.loaded != self.fingerprint or is_stale):
            return _doubling(_FIRST_RETRY_MS, site.failed_walks, self._period)
        return self._period


def _doubling(first_ms: int, times: int, most_ms: int) -> int:
    return min(most_ms, first_ms << min(times - 1, 30)) if times > 0 else 0


def _since_last_walk(site: Any, now: int) -> int:
    # A walk in the future was timed by a clock that is ahead, so the database's has to do.
    return int(now - site.walked_at if now >= site.walked_at else abs(site.idle_ms))
