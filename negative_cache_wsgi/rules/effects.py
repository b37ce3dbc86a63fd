"""What the origin's response does to an entry."""

from typing import Literal

from msgspec.structs import replace

from ..settings import Settings
from .decisions import (
    EXCLUDED,
    EXPIRED,
    GUARD_ERROR,
    STALE,
    WOULD_REVALIDATE,
    WOULD_SERVE,
    Decision,
)
from .entry import Entry, Epoch
from .windows import recheck_method

Effect = Literal["keep", "store", "confirm", "renew", "drop", "mark-alive"]


def is_live(status: int) -> bool:
    """Whether a stored 404 would have been a wrong answer."""
    return 200 <= status < 300 or status == 304


def effect_of(
    settings: Settings,
    decision: Decision,
    entry: Entry | None,
    method: str,
    status: int,
    snapshot: bool,
    now: int,
) -> Effect:
    """After `STALE` the response is the re-check's, and otherwise the proxied request's."""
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
    settings: Settings, previous: Entry | None, status: int, epoch: Epoch, now: int
) -> Entry:
    """A new entry, which remembers how long the page has been dead."""
    dead_since = now
    if previous is not None and (settings.dry_run or not previous.dry_only):
        dead_since = min(now, previous.dead_since)
    return Entry(status, epoch.token, checked_at=now, stored_at=now, dead_since=dead_since)


def proxied_outcome(decision: Decision, status: int) -> str | None:
    """What a response shows about an answer that was not given."""
    if not is_live(status):
        return None
    if decision.predicts_answer:
        return "would-serve-live"
    return "excluded-live" if decision is EXCLUDED else None


def recheck_outcome(settings: Settings, status: int, snapshot: bool) -> str:
    if status in settings.statuses and not snapshot:
        return "recheck-gone"
    return {2: "recheck-live", 3: "recheck-moved"}.get(status // 100, "recheck-error")
