"""One render for a burst: while one request asks about a dead page, the others wait for it."""

from collections.abc import Callable

from msgspec import Struct

from ..errors import StoreError
from ..rules import leases
from ..settings import Settings
from ..stores.records import Records
from .lease import Lease
from .lookup import Lookup

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.1

Release = Callable[[], None]


class Wait(Struct):
    """The protocol pauses for `pause_s` in its own way, and then gives this back to the engine."""

    lookup: Lookup
    lease: int | None  # when the lease that it waits for ends, once that is known
    pause_s: float
    left_s: float

    def again(self, lookup: Lookup) -> "Wait | None":
        """None once that lease is gone: waiting for another would put a failing origin in line."""
        lease = lookup.entry.checking_until if lookup.entry else 0
        if self.left_s <= 0 or lease <= lookup.now or self.lease not in (None, lease):
            return None
        pause_s = min(self.pause_s * 1.5, _LONGEST_PAUSE_S, self.left_s)
        return Wait(lookup, lease, pause_s, self.left_s - pause_s)


class Bursts(Struct):
    settings: Settings
    records: Records

    def join(self, lookup: Lookup) -> Wait | Release | None:
        """A request either waits, or takes the lease and must release it, or goes by itself."""
        settings, reading, entry, now = self.settings, lookup.reading, lookup.entry, lookup.now
        if not (reading and reading.record and entry) or not leases.is_worth_waiting(
            settings,
            reading.record,
            entry,
            reading.epoch,
            lookup.guard,
            lookup.crawler,
            lookup.page,
            now,
        ):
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
        pause_s = min(_FIRST_PAUSE_S, settings.max_wait_ms / 1000)
        return Wait(lookup, None, pause_s, settings.max_wait_ms / 1000 - pause_s)
