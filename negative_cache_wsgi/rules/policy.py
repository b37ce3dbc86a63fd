"""The rules. Nothing here does I/O or reads a clock; times are milliseconds since 1970.

The middleware, the dry run, `explain` and `replay` all decide through these functions.
"""

from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import replace

from ..settings import DAY_MS, HOUR_MS, Settings
from .entry import Entry

Guard = Literal["clear", "listed", "target", "error"]
Effect = Literal["keep", "store", "confirm", "renew", "drop", "mark-alive"]


class Decision(Struct, frozen=True, eq=False):
    """What to do with a request. `counted` decisions are outcomes in the metrics."""

    name: str
    answers: bool = False
    counted: bool = True
    drops: bool = False
    predicts_answer: bool = False
    has_live_entry: bool = False  # a 404 from the origin then confirms, and stores nothing new


MISS: Final = Decision("miss", counted=False)
EXPIRED: Final = Decision("expired", counted=False)
INVALIDATED: Final = Decision("invalidated")
GUARDED_LISTED: Final = Decision("guarded-listed", drops=True)
GUARDED_TARGET: Final = Decision("guarded-target", drops=True)
GUARD_ERROR: Final = Decision("guard-error")
EXCLUDED: Final = Decision("bot-excluded", has_live_entry=True)
WOULD_SERVE: Final = Decision("would-serve", predicts_answer=True, has_live_entry=True)
WOULD_REVALIDATE: Final = Decision("would-revalidate", predicts_answer=True, has_live_entry=True)
FRESH: Final = Decision("fresh", answers=True, counted=False, has_live_entry=True)
STALE: Final = Decision("stale", answers=True, counted=False, has_live_entry=True)

GUARDED: Final = {"listed": GUARDED_LISTED, "target": GUARDED_TARGET, "error": GUARD_ERROR}
SKIPPED: Final = {"listed": "skipped-listed", "target": "skipped-target", "error": "guard-error"}


def fresh_window(settings: Settings, entry: Entry) -> int:
    """`fresh_ms`, plus an hour for each day dead if the window may grow."""
    if settings.max_fresh_ms is None:
        return settings.fresh_ms
    dead_for = max(0, entry.checked_at - entry.dead_since)
    return min(settings.max_fresh_ms, settings.fresh_ms + dead_for * HOUR_MS // DAY_MS)


def decide(
    settings: Settings, entry: Entry | None, epoch: bytes, guard: Guard, excluded: bool, now: int
) -> Decision:
    if entry is None or entry.status not in settings.statuses:
        return MISS
    if entry.dry_only and not settings.dry_run:
        return MISS
    age = now - entry.checked_at
    if not 0 <= age < settings.life_ms or now - entry.stored_at >= 2 * settings.life_ms:
        return EXPIRED if entry.epoch == epoch else MISS
    if entry.epoch != epoch:
        return INVALIDATED
    if guard != "clear":
        return GUARDED[guard]
    if excluded:
        return EXCLUDED
    if age < fresh_window(settings, entry):
        return WOULD_SERVE if settings.dry_run else FRESH
    return WOULD_REVALIDATE if settings.dry_run else STALE


def recheck_method(settings: Settings, entry: Entry, now: int) -> str:
    return "GET" if now - entry.stored_at >= settings.life_ms else "HEAD"


def is_live(status: int) -> bool:
    """Whether a stored 404 would have been a wrong answer."""
    return 200 <= status < 300 or status == 304


def settle(
    settings: Settings,
    decision: Decision,
    entry: Entry | None,
    method: str,
    status: int,
    snapshot: bool,
    now: int,
) -> Effect:
    """What the origin's response does to the entry.

    After `STALE` the response is the re-check's, and otherwise the proxied request's.
    """
    rechecks = decision is STALE or decision is WOULD_REVALIDATE
    if 200 <= status < 400:
        if decision is WOULD_SERVE:
            # An armed cache would not have seen this, and would go on answering.
            return "mark-alive"
        return "drop" if rechecks or method == "GET" else "keep"
    if status not in settings.statuses or snapshot:
        return "keep"
    if decision is WOULD_SERVE or decision is GUARD_ERROR:
        return "keep"
    if decision is WOULD_REVALIDATE and entry is not None:
        if recheck_method(settings, entry, now) == "HEAD":
            return "confirm"
        return "store" if method == "GET" else "renew"
    if method == "GET":
        return "store"
    return "confirm" if rechecks or decision is EXCLUDED or decision is EXPIRED else "keep"


def changed(entry: Entry, effect: Effect, now: int) -> Entry:
    """The entry after "confirm", "renew" or "mark-alive".

    "renew" is a dry run's HEAD standing in for a GET re-check: it has no new body to show for it.
    """
    if effect == "mark-alive":
        return replace(entry, dry_only=True)
    if effect == "renew":
        return replace(entry, checked_at=now, stored_at=now, dry_only=True)
    return replace(entry, checked_at=now, checking_until=0)


def stored(
    settings: Settings, previous: Entry | None, status: int, epoch: bytes, now: int
) -> Entry:
    """A new entry, which remembers how long the page has been dead."""
    dead_since = now
    if previous is not None and (settings.dry_run or not previous.dry_only):
        dead_since = min(now, previous.dead_since)
    return Entry(status, epoch, checked_at=now, stored_at=now, dead_since=dead_since)


def recheck_outcome(settings: Settings, status: int, snapshot: bool) -> str:
    if status in settings.statuses and not snapshot:
        return "recheck-gone"
    return {2: "recheck-live", 3: "recheck-moved"}.get(status // 100, "recheck-error")


def is_unshared(has_cookie: bool, directives: set[str]) -> bool:
    return has_cookie or "private" in directives


def header_refusal(
    settings: Settings, has_cookie: bool, directives: set[str], vary: set[str]
) -> str | None:
    """Why a response's own headers forbid storing it, if they do."""
    if is_unshared(has_cookie, directives) and not settings.assume_shared:
        return "has-cookie" if has_cookie else "private"
    if "no-store" in directives and not settings.ignore_no_store:
        return "no-store"
    return "vary-all" if "*" in vary else None
