"""Carries out what the origin's response does to the store and to targets."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..metrics.catalog import AUDITS, CACHE
from ..metrics.journal import Event, Journal
from ..metrics.recorder import Metrics
from ..request.origin import OriginResponse
from ..request.variables import Headers
from ..rules import effects, history, refusals
from ..rules.blindness import blindness_of
from ..rules.decisions import AUDIT, AUDIT_PREDICTION, READ_FAILED, STAGING, STALE
from ..rules.effects import Effect
from ..rules.entry import Entry, Epoch, changing
from ..rules.headers import ResponseHead
from ..rules.lifetimes import age_s_of, stricter
from ..rules.predictions import Evidence
from ..settings import Route, Settings
from ..sitemaps.guard import Guard
from ..stores.books import Books
from ..stores.records import Reading, Records
from ..targets.reopening import LivePages
from .breaker import SharedBreaker
from .doubts import Doubts
from .lookup import Lookup
from .rechecks import Probes
from .storing import BodyBuffer, Storer

_UNREAD = Epoch(b"")


class Settler(Struct):
    settings: Settings
    records: Records
    guard: Guard
    storer: Storer
    breaker: SharedBreaker
    doubts: Doubts
    probes: Probes
    live_pages: LivePages
    books: Books
    metrics: Metrics
    route_labels: dict[Route, str]
    journal: Journal
    now: Callable[[], int]

    def settle(
        self, lookup: Lookup, status_line: str, headers: Headers, snapshot: bool
    ) -> BodyBuffer | None:
        """Acts on a status and headers. If the body is wanted too, returns a copy to fill."""
        page, decision, reading = lookup.page, lookup.decision, lookup.reading
        status, method, now = int(status_line[:3]), lookup.method, self.now()
        epoch = reading.epoch if reading else _UNREAD
        known = blindness_of(epoch, page.route)
        effect = effects.effect_of(
            self.settings, decision, lookup.entry, epoch, known, method, status, snapshot, now
        )
        if page.facts.staging:
            if effect == "store" and decision is STAGING:
                self.metrics.count(CACHE, decision.name)
            return None
        if status == 200 and not snapshot:
            if decision is STALE:
                self.live_pages.add(page, "recheck", False)
            elif method == "GET":
                discovers = page.route.discover_targets and lookup.crawler.discovers
                self.live_pages.add(page, "traffic", discovers)
                if reading:
                    self.probes.offer(lookup.request, page.route, known, now)
        # After a failed read, an entry may well be there.
        if reading is None and decision is not READ_FAILED:
            return None
        took_ms, had_entry = max(0, now - lookup.now), lookup.entry is not None
        seen = page, lookup.crawler, method, status, now, decision, took_ms, had_entry, snapshot
        self.journal.add(Event(*seen, denied=lookup.exists is False))
        if (decision is AUDIT or decision is AUDIT_PREDICTION) and not self.settings.dry_run:
            kind, label = (
                "entry" if decision is AUDIT else "prediction",
                self.route_labels[page.route],
            )
            result = effects.audit_outcome(self.settings, status, snapshot)
            self.metrics.count(AUDITS, kind, result, label)
        if page.route.answer_unseen and history.is_found(status):
            self._tell_books(lookup, status, unseen=effect == "mark-alive")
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

    def settle_recheck(self, lookup: Lookup, response: OriginResponse) -> None:
        status_line, headers, body, snapshot = response
        if buffer := self.settle(lookup, status_line, headers, snapshot):
            buffer.add(body)
            buffer.finish()

    def _tell_books(self, lookup: Lookup, status: int, unseen: bool) -> None:
        kind: Literal["live", "moved"] = "live" if history.is_live(status) else "moved"
        self.books.add(Evidence(kind, lookup.page, exists=lookup.exists, unseen=unseen))
        if lookup.exists is False:
            self.metrics.count(CACHE, "exists-disagreed")
        if lookup.basis:
            self.books.save_soon()  # Other workers are answering on the same basis.

    def _found(self, lookup: Lookup, status: int, snapshot: bool, now: int) -> None:
        reading = lookup.reading
        before = reading.record if reading else None
        self.records.drop(lookup.page, reading, lambda it: history.found(it, status, now, before))
        if reading and history.is_live(status) and not snapshot:
            self.breaker.alive(reading.epoch.breaker, before.fell_at if before else 0, now)
        if reading:
            self._set_clock(reading, now)

    def _set_clock(self, reading: Reading, now: int) -> None:
        if history.with_clock(reading.epoch, now) is not reading.epoch:
            reading.node.amend(partial(history.with_clock, now=now))

    def _dead(
        self, lookup: Lookup, reading: Reading, effect: Effect, head: ResponseHead, now: int
    ) -> BodyBuffer | None:
        page, records = lookup.page, self.records
        self._set_clock(reading, now)
        if effects.checked_by(lookup.decision, lookup.method) != "crawl":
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
        by = effects.checked_by(lookup.decision, lookup.method)
        heard = effects.Confirmation(lookup.page, reading.epoch, lookup.crawler.name, by, now)
        allowed, age_s = refusals.allowed_lifetime(self.settings, head, now), age_s_of(head, now)

        def confirm(entry: Entry) -> Entry | None:
            new = effects.confirmed(self.settings, entry, effect, heard)
            return new and replace(new, lifetime=stricter(new.lifetime, allowed), age_s=age_s)

        if refusal := refusals.lifetime_refusal(self.settings, head, now):
            self.metrics.count(CACHE, refusal)
            self.storer.remove(lookup, reading)
        elif lookup.entry:
            self.records.update(reading, changing(lookup.entry, confirm))
