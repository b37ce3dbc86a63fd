"""One request at a time asks the origin about an entry. In a burst, the others wait for it."""

import contextlib
from collections.abc import Callable

from msgspec import Struct

from ..errors import StoreError
from ..request.variables import is_threaded
from ..rules import leases
from ..rules.entry import Entry, changing
from ..settings import Settings
from ..stores.records import Reading, Records
from .lookup import Lookup, Wait

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.1

Release = Callable[[], None]


class Lease(Struct):
    settings: Settings
    records: Records
    reading: Reading
    entry: Entry
    since: int  # the time of the lookup

    @property
    def until(self) -> int:
        return leases.lease_end(self.settings, self.since)

    def take(self) -> bool:
        """False if somebody else came first. Raises StoreError."""
        seen = self.entry
        taking = changing(seen, lambda it: leases.leased(self.settings, it, seen, self.since))
        return self.records.update(self.reading, taking)

    def give_back(self) -> None:
        """Even after an invalidation, or the next crawler would wait for nobody."""
        giving_back = changing(self.entry, lambda it: leases.released(it, self.until))
        with contextlib.suppress(StoreError):  # It then runs out by itself.
            self.records.amend(self.reading, giving_back)


class Bursts(Struct):
    settings: Settings
    records: Records

    def join(self, lookup: Lookup) -> Wait | Release | None:
        """A request either waits, or takes the lease and must release it, or goes by itself."""
        settings, reading, entry, now = self.settings, lookup.reading, lookup.entry, lookup.now
        wait_s = leases.longest_wait_ms(settings, is_threaded(lookup.request)) / 1000
        if not (wait_s and reading and reading.record and entry) or lookup.exists:
            return None
        known = reading.record, entry, reading.epoch, lookup.guard
        if not leases.is_worth_waiting(settings, *known, lookup.crawler, lookup.page, now):
            return None
        if not leases.is_leased(settings, entry, now):
            if lookup.method != "GET":
                return None
            lease = Lease(settings, self.records, reading, entry, now)
            try:
                if lease.take():
                    return lease.give_back
            except StoreError:
                return None
        elif leases.is_overdue(settings, entry, now):
            return None
        pause_s = min(_FIRST_PAUSE_S, wait_s)
        return Wait(lookup, pause_s, left_s=wait_s - pause_s)

    def again(self, waited: Wait, lookup: Lookup) -> Wait | None:
        """None once that lease is gone: waiting for another would put a failing origin in line."""
        entry, left_s = lookup.entry, waited.left_s
        if entry is None or left_s <= 0 or waited.lease not in (None, entry.checking_until):
            return None
        if entry.checking_until <= lookup.now or leases.is_overdue(
            self.settings, entry, lookup.now
        ):
            return None
        pause_s = min(waited.pause_s * 1.5, _LONGEST_PAUSE_S, left_s)
        return Wait(lookup, pause_s, lease=entry.checking_until, left_s=left_s - pause_s)
