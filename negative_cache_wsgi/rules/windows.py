"""How long an entry answers, and how long its parts are kept."""

from ..settings import DAY_MS, HOUR_MS, Settings
from .entry import Entry


def fresh_window(settings: Settings, entry: Entry) -> int:
    """`fresh_ms`, plus an hour for each day dead if the window may grow."""
    if settings.max_fresh_ms is None:
        return settings.fresh_ms
    dead_for = max(0, entry.checked_at - entry.dead_since)
    return min(settings.max_fresh_ms, settings.fresh_ms + dead_for * HOUR_MS // DAY_MS)


def recheck_method(settings: Settings, entry: Entry, now: int) -> str:
    return "GET" if now - entry.stored_at >= settings.life_ms else "HEAD"


def keep_body_s(settings: Settings) -> int:
    return 2 * settings.life_ms // 1000 + 60


def keep_record_s(settings: Settings) -> int:
    """Longer than an entry's life, so that the re-ask curve and the time dead reach past it."""
    return max(14 * DAY_MS // 1000, keep_body_s(settings))
