"""Leases: one request at a time asks the origin about an entry, and one process walks."""

from msgspec.structs import replace

from ..request.crawlers import Crawler
from ..request.page import Page
from ..settings import Settings
from .decisions import FRESH, GuardSays, decide
from .effects import Confirmation, stored
from .entry import Entry, Epoch, Record

_USUAL_WAIT_MS = 5_000
_LEAST_PATIENCE_MS = 500


def is_held(left_ms: int, length_ms: int) -> bool:
    """A lease too far ahead comes from a clock that was wrong."""
    return 0 < left_ms <= 2 * length_ms


def is_leased(settings: Settings, entry: Entry, now: int) -> bool:
    return is_held(entry.checking_until - now, settings.check_timeout_ms)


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


def is_worth_waiting(
    settings: Settings,
    record: Record,
    entry: Entry,
    epoch: Epoch,
    guard: GuardSays,
    crawler: Crawler,
    page: Page,
    now: int,
) -> bool:
    """Whether the page is known to have been dead, and one more 404 would answer this crawler."""
    if entry.doubted_from or entry.dry_only:
        return False
    heard = Confirmation(page, epoch, crawler.name, "crawl", now)
    renewed = stored(settings, record, entry, entry.status, heard)
    return decide(settings, record, renewed, epoch, guard, crawler, page, now) is FRESH


def longest_wait_ms(settings: Settings, threaded: bool) -> int:
    """A request that waits on a server without threads keeps a whole worker from people."""
    return _USUAL_WAIT_MS * threaded if settings.max_wait_ms is None else settings.max_wait_ms


def is_overdue(settings: Settings, entry: Entry, now: int) -> bool:
    """The lease's holder has taken so much longer than the last render that it may be gone."""
    taken_ms = lease_end(settings, now) - entry.checking_until
    return settings.max_wait_ms is None and taken_ms > max(2 * entry.render_ms, _LEAST_PATIENCE_MS)
