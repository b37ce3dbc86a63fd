"""Carries out what the origin's response does to the store and to targets."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..metrics.journal import Journal, Seen
from ..metrics.recorder import Metrics
from ..request.variables import Headers
from ..rules import effects, history, refusals
from ..rules.decisions import READ_FAILED, STAGING, STALE
from ..rules.effects import Effect
from ..rules.entry import Entry, Epoch, changing
from ..rules.headers import ResponseHead
from ..rules.lifetimes import stricter
from ..rules.sight import sight_of
from ..settings import Settings
from ..sitemaps.guard import Guard
from ..stores.records import Reading, Records
from ..targets.sightings import Sightings
from .breaker import SharedBreaker
from .doubts import Doubts
from .lookup import Lookup
from .probes import Probes
from .storing import Copy, Storer

_UNREAD = Epoch(b"")


class Settler(Struct):
    settings: Settings
    records: Records
    guard: Guard
    storer: Storer
    breaker: SharedBreaker
    doubts: Doubts
    probes: Probes
    sightings: Sightings
    metrics: Metrics
    journal: Journal
    now: Callable[[], int]

    def settle(
        self, lookup: Lookup, status_line: str, headers: Headers, snapshot: bool
    ) -> Copy | None:
        """Acts on a status and headers. If the body is wanted too, returns a copy to fill."""
        page, decision, reading = lookup.page, lookup.decision, lookup.reading
        status, method, now = int(status_line[:3]), lookup.method, self.now()
        epoch = reading.epoch if reading else _UNREAD
        sight = sight_of(epoch, page.route)
        effect = effects.effect_of(
            self.settings, decision, lookup.entry, epoch, sight, method, status, snapshot, now
        )
        if page.sender.staging:
            if effect == "store" and decision is STAGING:
                self.metrics.count(CACHE, decision.name)
            return None
        if status == 200 and not snapshot:
            if decision is STALE:
                self.sightings.add(page, "recheck", False)
            elif method == "GET":
                discovers = page.route.discover_targets and lookup.crawler.discovers
                self.sightings.add(page, "traffic", discovers)
                if reading:
                    self.probes.offer(lookup.request, page.route, sight, now)
        # After a failed read, an entry may well be there.
        if reading is None and decision is not READ_FAILED:
            return None
        took_ms, had_entry = max(0, now - lookup.now), lookup.entry is not None
        self.journal.add(
            Seen(page, lookup.crawler, method, status, now, decision, took_ms, had_entry, snapshot)
        )
        if effect == "keep":
            return None
        if outcome := effects.proxied_outcome(decision, status):
            self.metrics.count(CACHE, outcome)
        try:
            if effect == "doubt":
                self.doubts.add(lookup.request, status_line)
            elif effect == "mark-alive":
                self.records.supersede(page, effects.marked_alive)
            elif effect == "drop":
                self._found(lookup, status, snapshot, now)
            elif reading:
                return self._dead(lookup, reading, effect, ResponseHead(status_line, headers), now)
        except StoreError:
            if reading:
                self.metrics.count(CACHE, "write-failed")
        return None

    def _found(self, lookup: Lookup, status: int, snapshot: bool, now: int) -> None:
        reading = lookup.reading
        before = reading.record if reading else None
        self.records.drop(lookup.page, lambda record: history.found(record, status, now, before))
        if reading and history.is_live(status) and not snapshot:
            self.breaker.alive(reading.epoch.breaker, before.fell_at if before else 0, now)

    def _dead(
        self, lookup: Lookup, reading: Reading, effect: Effect, head: ResponseHead, now: int
    ) -> Copy | None:
        page, records = lookup.page, self.records
        if effects.witness(lookup.decision, lookup.method) != "crawl":
            self.probes.confirmed[page.route] += 1
        if effect in ("confirm", "renew"):
            self._confirm(lookup, reading, effect, head, now)
            return None
        guard = self.guard.check(page)
        fall = partial(history.fallen, listed=guard == "listed", now=now)
        is_evidence = lookup.method == "GET" and not page.altered
        if (
            is_evidence
            and reading.record
            and fall(reading.record)
            and records.update(reading, fall)
        ):
            self.breaker.fell(now)
        if effect == "store":
            return self.storer.begin(lookup, reading, head, guard)
        self.metrics.count(CACHE, "skipped-breaker")
        return None

    def _confirm(
        self, lookup: Lookup, reading: Reading, effect: Effect, head: ResponseHead, now: int
    ) -> None:
        crawler, by = lookup.crawler.name, effects.witness(lookup.decision, lookup.method)
        allowed = refusals.allowed_lifetime(self.settings, head, now)

        def confirm(entry: Entry) -> Entry | None:
            if not effects.may_confirm(self.settings, entry, reading.epoch):
                return None
            entry = effects.confirmed(entry, effect, crawler, by, now)
            return replace(entry, lifetime=stricter(entry.lifetime, allowed), age_s=head.age_s)

        if refusal := refusals.lifetime_refusal(self.settings, head, now):
            self.metrics.count(CACHE, refusal)
            self.storer.remove(lookup, reading)
        elif lookup.entry:
            self.records.update(reading, changing(lookup.entry, confirm))
