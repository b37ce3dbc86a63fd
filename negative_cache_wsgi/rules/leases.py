"""Who may re-check an entry: one worker at a time, under a lease that runs out by itself."""

from msgspec.structs import replace

from ..settings import Settings
from .entry import Entry


def is_leased(settings: Settings, entry: Entry, now: int) -> bool:
    """A lease too far ahead comes from a clock that was wrong."""
    return now < entry.checking_until <= now + 2 * settings.check_timeout_ms


def lease_end(settings: Settings, now: int) -> int:
    return now + settings.check_timeout_ms


def leased(settings: Settings, entry: Entry, seen: Entry, now: int) -> Entry | None:
    """None if another worker holds the lease, or has settled the entry since it was `seen`."""
    if entry.checked_at != seen.checked_at or is_leased(settings, entry, now):
        return None
    return replace(entry, checking_until=lease_end(settings, now))


def released(entry: Entry, until: int) -> Entry | None:
    """None if the lease that ends at `until` is no longer the entry's."""
    return replace(entry, checking_until=0) if entry.checking_until == until else None
