"""Carries out what the origin's response does to the store and to targets."""

from collections.abc import Callable

from msgspec import Struct

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..metrics.recorder import Metrics
from ..request.variables import Headers
from ..rules.decisions import READ_FAILED, STAGING, STALE
from ..rules.effects import Effect, changed, effect_of, proxied_outcome
from ..rules.entry import changing
from ..rules.headers import ResponseHead
from ..settings import Settings
from ..stores.records import Records
from ..targets.sightings import Sightings
from .lookup import Lookup
from .storing import Copy, Storer


class Settler(Struct):
    settings: Settings
    records: Records
    storer: Storer
    sightings: Sightings
    metrics: Metrics
    now: Callable[[], int]

    def settle(
        self, lookup: Lookup, status_line: str, headers: Headers, snapshot: bool
    ) -> Copy | None:
        """Acts on a status and headers. If the body is wanted too, returns a copy to fill."""
        decision, status, now = lookup.decision, int(status_line[:3]), self.now()
        effect = effect_of(
            self.settings, decision, lookup.entry, lookup.method, status, snapshot, now
        )
        if lookup.page.sender.staging:
            if effect == "store" and decision is STAGING:
                self.metrics.count(CACHE, decision.name)
            return None
        if status == 200 and not snapshot:
            self._sighted(lookup)
        if effect == "keep":
            return None
        if outcome := proxied_outcome(decision, status):
            self.metrics.count(CACHE, outcome)
        if effect == "store":
            return self.storer.begin(lookup, ResponseHead(status_line, headers))
        try:
            self._change(lookup, effect, now)
        except StoreError:
            if decision is not READ_FAILED:
                self.metrics.count(CACHE, "write-failed")
        return None

    def _sighted(self, lookup: Lookup) -> None:
        page = lookup.page
        if lookup.decision is STALE:
            self.sightings.add(page, "recheck", False)
        elif lookup.method == "GET":
            discovers = page.route.discover_targets and lookup.crawler.discovers
            self.sightings.add(page, "traffic", discovers)

    def _change(self, lookup: Lookup, effect: Effect, now: int) -> None:
        reading, entry = lookup.reading, lookup.entry
        if effect == "drop":
            # After a failed read too: the entry is still there.
            if reading is not None or lookup.decision is READ_FAILED:
                self.records.drop(lookup.page)
        elif reading is not None and entry is not None:
            if effect == "mark-alive":
                self.records.supersede(reading, lambda each: changed(each, effect, now))
            else:
                self.records.update(reading, changing(entry, lambda it: changed(it, effect, now)))
