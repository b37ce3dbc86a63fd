"""What a record remembers about its page: alive, fallen, disputed or doubted."""

from msgspec.structs import replace

from ..settings import DAY_MS, HOUR_MS, Settings
from .entry import MAX_ENTRIES, Entry, Record

# How long a page counts as just alive, or as just fallen.
JUST_MS = DAY_MS
_DISPUTE_REMEMBERED_MS = 14 * DAY_MS


def is_live(status: int) -> bool:
    return 200 <= status < 300 or status == 304


def is_found(status: int) -> bool:
    """The page is alive or has moved, so a stored 404 would have been a wrong answer."""
    return 200 <= status < 400


def found(record: Record, status: int, now: int, before: Record | None = None) -> Record:
    """`before` is the record as it was when the origin was asked."""
    was_dead = record.entries or record.fell_at or (before and before.entries)
    return Record(
        record.generation,
        alive_at=now if is_live(status) else record.alive_at,
        disputed_at=now if was_dead else record.disputed_at,
    )


def emptied(record: Record) -> Record:
    return replace(record, entries=[])


def fallen(record: Record, listed: bool, now: int) -> Record | None:
    """After a 404. None unless it is the first for a page that should be alive."""
    if (listed or now - record.alive_at < JUST_MS) and now - record.fell_at >= JUST_MS:
        return replace(record, alive_at=0, fell_at=now)
    return None


def with_entry(record: Record, entry: Entry, others: list[Entry]) -> Record:
    refuted_at = entry.checked_at if record.doubted else record.refuted_at
    entries = [entry, *others][:MAX_ENTRIES]
    return replace(record, entries=entries, doubted=False, refuted_at=refuted_at)


def doubted(settings: Settings, record: Record, by_write: bool, now: int) -> Record | None:
    """After a 2xx or 3xx that is no proof: a JavaScript shell gives a person 200 for any URL."""
    if not by_write and (
        record.doubted
        or (record.alive_at and not record.entries)
        or 0 <= now - record.refuted_at < settings.fresh_ms
    ):
        return None
    entries = [replace(entry, doubted=True) for entry in record.entries]
    return replace(record, entries=entries, doubted=True)


def is_disputed(record: Record, entry: Entry) -> bool:
    """The origin has said both things about the page, and not yet only 404 for a day."""
    return (
        entry.dead_since - record.disputed_at < _DISPUTE_REMEMBERED_MS
        and entry.checked_at - entry.dead_since < DAY_MS
    )


def is_for(record: Record, entry: Entry, crawler: str, life_ms: int, now: int) -> bool:
    """An app may 404 only some clients, so each crawler has to hear it from the origin itself.

    All share an entry for its first hour, unless the page was just alive.
    """
    told_ago = now - entry.told.get(crawler, 0)
    if told_ago < DAY_MS or told_ago < 2 * life_ms:
        return True
    return now - entry.dead_since < HOUR_MS and now - record.fell_at >= JUST_MS
