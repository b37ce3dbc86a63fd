"""How long an entry answers, and how long its parts are kept."""

from msgspec.structs import replace

from ..settings import DAY_MS, Settings
from .blindness import is_head_blind
from .entry import Blindness, Entry, History, Record
from .history import JUST_MS

# The time dead and the re-ask curve have to reach across a crawler's longest gaps.
REMEMBERED_MS = 366 * DAY_MS


def windows(settings: Settings, entry: Entry) -> tuple[int, int]:
    """The fresh window and the life, both counted from the origin's last confirmation."""
    fresh, life = settings.fresh_ms, settings.life_ms
    if settings.max_fresh_ms is not None:
        dead_for = max(0, entry.checked_at - entry.dead_since)
        fresh = min(settings.max_fresh_ms, fresh + round(dead_for * settings.fresh_growth))
        life = max(life, fresh)
    if allowed := entry.lifetime:
        fresh = min(fresh, allowed.fresh_ms)
        life = fresh if allowed.no_stale else min(life, allowed.life_ms)
    return fresh, life


def is_cut_short(settings: Settings, entry: Entry, now: int) -> bool:
    """Whether the entry would still be fresh, but for the lifetime that the origin gave it."""
    if entry.lifetime is None:
        return False
    unlimited = windows(settings, replace(entry, lifetime=None))[0]
    return windows(settings, entry)[0] <= now - entry.checked_at < unlimited


def would_be_fresh(settings: Settings, new: Entry, history: History) -> bool:
    """Whether the entry of the page's last 404, had it been kept, would have saved this one."""
    lost = replace(new, dead_since=history.dead_since, checked_at=history.dead_at)
    return history.dead_since > 0 and new.checked_at - lost.checked_at < windows(settings, lost)[0]


def recheck_method(settings: Settings, entry: Entry, known: Blindness, now: int) -> str:
    return "GET" if is_head_blind(known) or now - entry.stored_at >= settings.life_ms else "HEAD"


def keep_body_s(settings: Settings) -> int:
    """For the longest life that any entry can reach, since entries share bodies."""
    return max(JUST_MS, 2 * max(settings.life_ms, settings.max_fresh_ms or 0)) // 1000 + 60


def keep_record_s(settings: Settings, record: Record) -> int:
    if record.entries or record.history.dead_at or record.disputed_at:
        return max(REMEMBERED_MS // 1000, keep_body_s(settings))
    return JUST_MS // 1000
