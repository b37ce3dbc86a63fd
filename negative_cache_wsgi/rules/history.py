"""What evidence about a page does to its record: found, fallen, dead, disputed or doubted."""

from msgspec.structs import replace

from ..settings import DAY_MS, HOUR_MS, Settings
from .entry import MAX_ENTRIES, Entry, Epoch, History, Record

# How long a page counts as just alive, or as just fallen.
JUST_MS = DAY_MS
_DISPUTE_REMEMBERED_MS = 14 * DAY_MS


def is_live(status: int) -> bool:
    return 200 <= status < 300 or status == 304


def is_found(status: int) -> bool:
    """The page is alive or has moved, so a stored 404 would have been a wrong answer."""
    return 200 <= status < 400


def purged(record: Record, now: int) -> Record:
    """Without entries, and with its time dead back at nothing."""
    past = record.history
    # A clock that is behind must still date this after the last 404.
    found_at = max(now, past.dead_at)
    return replace(record, entries=[], history=replace(past, dead_since=0, found_at=found_at))


def found(record: Record, status: int, now: int, before: Record | None = None) -> Record:
    """`before` is the record as it was when the origin was asked."""
    was_dead = record.entries or record.fell_at or (before and before.entries)
    return Record(
        record.generation,
        history=purged(record, now).history,
        alive_at=now if is_live(status) else record.alive_at,
        disputed_at=now if was_dead or record.history.dead_since else record.disputed_at,
    )


def fallen(record: Record, listed: bool, now: int) -> Record | None:
    """After a 404. None unless it is the first for a page that should be alive."""
    if (listed or now - record.alive_at < JUST_MS) and now - record.fell_at >= JUST_MS:
        return replace(record, alive_at=0, fell_at=now)
    return None


def with_entry(record: Record, entry: Entry, others: list[Entry]) -> Record:
    return replace(
        record,
        entries=[entry, *others][:MAX_ENTRIES],
        history=after_entry(record.history, entry),
        doubted=False,
        refuted_at=entry.checked_at if record.doubted else record.refuted_at,
    )


def after_entry(past: History, entry: Entry) -> History:
    if entry.altered:
        return past
    # If the count has started again, no other account may bring the old start back.
    found_at = past.dead_since if entry.dead_since > past.dead_since > 0 else past.found_at
    return History(entry.dead_since, entry.checked_at, found_at)


def merged(one: History, other: History) -> History:
    """Two accounts of one page. Each ends the other's time dead if it found the page later."""
    starts = [
        each.dead_since
        for each, rival in ((one, other), (other, one))
        if each.dead_since and (rival.found_at < each.dead_since or rival.found_at <= each.found_at)
    ]
    return History(
        min(starts, default=0),
        max(one.dead_at, other.dead_at),
        max(one.found_at, other.found_at),
        max((each.dead_at, each.predicted) for each in (one, other))[1],
    )


def counted_from(dead_since: int, epoch: Epoch, now: int) -> int:
    """The start of a page's time dead, after a 404. One in an outage has started nothing.

    A clock that is behind the fleet's would make a new 404 look old.
    """
    now = max(now, epoch.clock)
    in_outage = any(ban.since <= dead_since <= ban.made_at for ban in epoch.bans.outages)
    return min(now, dead_since) if dead_since and not in_outage else now


def with_clock(epoch: Epoch, now: int) -> Epoch:
    """It goes back only after a day in which nobody has moved it on: then it was wrong itself."""
    if abs(now - epoch.clock) < HOUR_MS:
        return epoch
    if now > epoch.clock or (epoch.behind_since and now - epoch.behind_since >= DAY_MS):
        return replace(epoch, clock=now, behind_since=0)
    return epoch if epoch.behind_since else replace(epoch, behind_since=now)


def doubted(settings: Settings, record: Record, by_write: bool, now: int) -> Record | None:
    """After a 2xx or 3xx that is no proof: a JavaScript shell gives a person 200 for any URL.

    So a doubt is put off until `fresh_ms` after the last one was refuted.
    """
    if not by_write and (record.doubted or (record.alive_at and not record.entries)):
        return None
    due = now if by_write else max(now, min(now, record.refuted_at) + settings.fresh_ms)
    entries = [replace(it, doubted_from=min(it.doubted_from or due, due)) for it in record.entries]
    return replace(record, entries=entries, doubted=True)


def is_doubted(settings: Settings, entry: Entry, now: int) -> bool:
    """One that is put off for too long comes from a clock that was wrong."""
    return not 0 < entry.doubted_from - now <= settings.fresh_ms


def is_disputed(record: Record, entry: Entry) -> bool:
    """The origin has said both things about the page, and not yet only 404 for a day."""
    return (
        entry.dead_since - record.disputed_at < _DISPUTE_REMEMBERED_MS
        and entry.checked_at - entry.dead_since < DAY_MS
    )


def is_for(record: Record, entry: Entry, crawler: str, life_ms: int, now: int) -> bool:
    """An app may 404 only some clients, so each crawler has to be a witness itself.

    All share an entry for its first hour, unless the page was just alive or in doubt.
    """
    told_ago = abs(now - entry.witnesses.get(crawler, 0))
    if told_ago < DAY_MS or told_ago < 2 * life_ms:
        return True
    is_new = abs(now - entry.dead_since) < HOUR_MS
    return is_new and now - max(record.fell_at, record.refuted_at) >= JUST_MS
