"""What the origin's response does to an entry."""

from typing import Literal

from msgspec.structs import replace

from ..settings import Settings
from .breaker import is_in_outage, is_open
from .decisions import (
    EXCLUDED,
    EXPIRED,
    GUARD_ERROR,
    STALE,
    WOULD_REVALIDATE,
    WOULD_SERVE,
    Decision,
)
from .entry import Entry, Epoch, Record, Sight, Witness
from .history import is_found, is_live
from .sight import is_head_blind
from .windows import recheck_method

Effect = Literal["keep", "store", "confirm", "renew", "withhold", "drop", "doubt", "mark-alive"]

_MAX_TOLD = 24


def effect_of(
    settings: Settings,
    decision: Decision,
    entry: Entry | None,
    epoch: Epoch,
    sight: Sight,
    method: str,
    status: int,
    snapshot: bool,
    now: int,
) -> Effect:
    """After `STALE` the response is the re-check's, and otherwise the proxied request's."""
    rechecks = decision is STALE or decision is WOULD_REVALIDATE
    if is_found(status):
        if decision is WOULD_SERVE:
            # An armed cache would not have seen this, and would go on answering.
            return "mark-alive"
        return "drop" if rechecks or method == "GET" else "doubt"
    if status not in settings.statuses or snapshot:
        return "keep"
    if decision is WOULD_SERVE or decision is GUARD_ERROR:
        return "keep"
    head_confirms = (decision is EXCLUDED or decision is EXPIRED) and not is_head_blind(sight)
    if method == "HEAD" and not (rechecks or head_confirms):
        return "keep"
    if is_open(epoch.breaker, now):
        return "withhold"
    if decision is WOULD_REVALIDATE and entry is not None:
        if recheck_method(settings, entry, sight, now) == "HEAD":
            return "confirm"
        return "store" if method == "GET" else "renew"
    return "store" if method == "GET" else "confirm"


def witness(decision: Decision, method: str) -> Witness:
    return "HEAD" if method == "HEAD" else "GET" if decision is STALE else "crawl"


def stored(
    settings: Settings,
    previous: Entry | None,
    status: int,
    epoch: Epoch,
    crawler: str,
    by: Witness,
    now: int,
) -> Entry:
    """A new entry, which remembers how long the page has been dead, and for whom."""
    dead_since, told = now, {crawler: now}
    if (
        previous is not None
        and (settings.dry_run or not previous.dry_only)
        and not is_in_outage(epoch.breaker, previous.dead_since)
    ):
        dead_since, told = min(now, previous.dead_since), _told(previous, crawler, now)
    return Entry(
        status, epoch.token, now, now, dead_since, told, by, settings.release, epoch.sections_seen
    )


def may_confirm(settings: Settings, entry: Entry, epoch_at_start: Epoch) -> bool:
    """While a slow HEAD was under way, the entry may have been stored anew: by another release,
    or after its section was invalidated. The HEAD says nothing about that one."""
    return entry.release == settings.release and entry.sections_seen <= epoch_at_start.sections_seen


def confirmed(entry: Entry, effect: Effect, crawler: str, by: Witness, now: int) -> Entry:
    """The entry after "confirm" or "renew".

    "renew" is a dry run's HEAD standing in for a GET re-check: it has no new body to show for it.
    """
    told = _told(entry, crawler, now)
    entry = replace(entry, checked_at=now, checked_by=by, told=told, checking_until=0)
    return replace(entry, stored_at=now, dry_only=True) if effect == "renew" else entry


def marked_alive(record: Record) -> Record:
    return replace(record, entries=[replace(entry, dry_only=True) for entry in record.entries])


def _told(entry: Entry, crawler: str, now: int) -> dict[str, int]:
    told = {**entry.told, crawler: now}
    if len(told) > _MAX_TOLD:
        del told[min(told, key=told.__getitem__)]
    return told


def proxied_outcome(decision: Decision, status: int) -> str | None:
    """What a response shows about an answer that was not given."""
    if not is_found(status):
        return None
    if decision.predicts_answer:
        return "would-serve-live" if is_live(status) else "would-serve-moved"
    return "excluded-live" if decision is EXCLUDED else None


def recheck_outcome(settings: Settings, status: int, snapshot: bool) -> str:
    if status in settings.statuses and not snapshot:
        return "recheck-gone"
    return {2: "recheck-live", 3: "recheck-moved"}.get(status // 100, "recheck-error")
