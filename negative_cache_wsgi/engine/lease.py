"""The lease on an entry that a lookup found, for a re-check or for the first of a burst."""

import contextlib

from msgspec import Struct

from ..errors import StoreError
from ..rules import leases
from ..rules.entry import Entry, changing
from ..settings import Settings
from ..stores.records import Reading, Records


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
