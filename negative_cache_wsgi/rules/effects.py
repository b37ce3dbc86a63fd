"""What the origin's response does to an entry."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..request.page import Page
from ..settings import Settings
from . import history
from .bans import ban_on
from .blindness import is_head_blind
from .breaker import is_open
from .decisions import (
    AUDIT,
    EXCLUDED,
    EXPIRED,
    GUARD_ERROR,
    STALE,
    WOULD_PREDICT,
    WOULD_REVALIDATE,
    WOULD_SERVE,
    Decision,
)
from .entry import Blindness, CheckedBy, Entry, Epoch, Record
from .history import is_found, is_live
from .windows import recheck_method

Effect = Literal["keep", "store", "confirm", "renew", "withhold", "drop", "doubt", "mark-alive"]

_MAX_WITNESSES = 24


def effect_of(
    settings: Settings,
    decision: Decision,
    entry: Entry | None,
    epoch: Epoch,
    known: Blindness,
    method: str,
    status: int,
    snapshot: bool,
    now: int,
) -> Effect:
    """After `STALE` the response is the re-check's, and otherwise the proxied request's."""
    rechecks = decision is STALE or decision is WOULD_REVALIDATE
    # An armed cache would not have seen the response, and would go on answering.
    unseen = decision is WOULD_SERVE or decision is WOULD_PREDICT
    if is_found(status):
        if unseen:
            return "mark-alive"
        return "drop" if rechecks or method == "GET" else "doubt"
    if status not in settings.statuses or snapshot:
        return "keep"
    if unseen or decision is GUARD_ERROR:
        return "keep"
    head_confirms = decision in (EXCLUDED, EXPIRED, AUDIT) and not is_head_blind(known)
    if method == "HEAD" and not (rechecks or head_confirms):
        return "keep"
    if is_open(epoch.breaker, now):
        return "withhold"
    if decision is WOULD_REVALIDATE and entry is not None:
        if recheck_method(settings, entry, known, now) == "HEAD":
            return "confirm"
        return "store" if method == "GET" else "renew"
    return "store" if method == "GET" else "confirm"


def checked_by(decision: Decision, method: str) -> CheckedBy:
    return "HEAD" if method == "HEAD" else "GET" if decision is STALE else "crawl"


class Confirmation(Struct, gc=False):
    """The origin has given a crawler a dead status."""

    page: Page
    epoch: Epoch  # as it was before the origin was asked
    crawler: str
    by: CheckedBy
    at: int


def stored(
    settings: Settings, record: Record, previous: Entry | None, status: int, heard: Confirmation
) -> Entry:
    """A new entry, in place of `previous`. Bans and doubts clear that one's witnesses."""
    epoch, now, altered = heard.epoch, heard.at, heard.page.altered
    witnesses = {heard.crawler: now}
    # An altered request's 404 says nothing about the page, so its entry keeps its own count.
    dead_since = (previous.dead_since if previous else 0) if altered else record.history.dead_since
    if not settings.dry_run and any(entry.dry_only for entry in record.entries):
        dead_since = 0
    elif previous and not (previous.doubted_from or ban_on(settings, previous, epoch, heard.page)):
        witnesses = _with_witness(previous, heard)
    return Entry(
        status=status,
        epoch=epoch.token,
        checked_at=now,
        stored_at=now,
        dead_since=history.counted_from(dead_since, epoch, now),
        witnesses=witnesses,
        checked_by=heard.by,
        release=settings.release,
        bans_seen=epoch.bans.count,
        altered=altered,
    )


def confirmed(
    settings: Settings, entry: Entry, effect: Effect, heard: Confirmation
) -> Entry | None:
    """The entry after "confirm" or "renew". None if it is banned, or was stored anew after a ban
    that came while the origin was being asked.

    "renew" is a dry run's HEAD standing in for a GET re-check: it has no new body to show for it.
    """
    epoch = heard.epoch
    if entry.bans_seen > epoch.bans.count or ban_on(settings, entry, epoch, heard.page):
        return None
    entry = replace(
        entry,
        checked_at=heard.at,
        checked_by=heard.by,
        witnesses=_with_witness(entry, heard),
        release=settings.release,
        bans_seen=epoch.bans.count,
        checking_until=0,
    )
    return replace(entry, stored_at=heard.at, dry_only=True) if effect == "renew" else entry


def marked_alive(record: Record) -> Record:
    return replace(record, entries=[replace(entry, dry_only=True) for entry in record.entries])


def _with_witness(entry: Entry, heard: Confirmation) -> dict[str, int]:
    witnesses = {**entry.witnesses, heard.crawler: heard.at}
    if len(witnesses) > _MAX_WITNESSES:
        del witnesses[min(witnesses, key=witnesses.__getitem__)]
    return witnesses


def proxied_outcome(decision: Decision, status: int) -> str | None:
    """What a response shows about an answer that was not given."""
    if not is_found(status):
        return None
    if decision is WOULD_PREDICT:
        return "would-predict-live"
    if decision.predicts_answer:
        return "would-serve-live" if is_live(status) else "would-serve-moved"
    return "excluded-live" if decision is EXCLUDED else None


def audit_outcome(settings: Settings, status: int, snapshot: bool) -> str:
    if status in settings.statuses and not snapshot:
        return "dead"
    return "alive" if is_found(status) else "error"


def recheck_outcome(settings: Settings, status: int, snapshot: bool) -> str:
    if status in settings.statuses and not snapshot:
        return "recheck-gone"
    return {2: "recheck-live", 3: "recheck-moved"}.get(status // 100, "recheck-error")
