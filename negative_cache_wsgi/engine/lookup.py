"""Finds what the store and the guard have to say about a crawl. It counts and changes nothing."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.variables import Variables
from ..request.variants import Variants
from ..rules.clients import Scope, entry_for
from ..rules.decisions import EXISTS, MISS, READ_FAILED, Decision, GuardSays, choose
from ..rules.entry import Entry, History
from ..rules.predictions import Basis
from ..settings import Settings
from ..stores.records import Reading, Records

if TYPE_CHECKING:
    from ..sitemaps.guard import Guard
    from ..stores.bodies import Bodies

Word = bool | str | None  # of `exists`. Text is the cause of a failure.


class Lookup(Struct, gc=False):
    request: Variables
    method: str
    page: Page
    crawler: Crawler
    decision: Decision = MISS
    # None where the store has no part in the request: it is bypassed, or has failed.
    reading: Reading | None = None
    entry: Entry | None = None
    guard: GuardSays = "clear"  # asked only where the record has entries
    now: int = 0
    # If the decision is to answer:
    body: bytes = b""
    gzipped: bool = False
    failure: str = ""
    exists: bool | None = None  # what the app said
    history: History | None = None  # with the database's part, once that has been read
    basis: Basis | None = None  # of a prediction

    def heed(self, exists: bool | None) -> None:
        self.exists = exists
        if exists and (self.decision.answers or self.decision.predicts_answer):
            self.decision = EXISTS


class Wait(Struct):
    """The protocol pauses in its own way, and then gives this back to the engine."""

    lookup: Lookup
    pause_s: float
    call: Future[Word] | None = None  # of `exists`. The pause ends when it does.
    lease: int | None = None  # when the lease that it waits for ends, once that is known
    left_s: float = 0

    def block(self) -> None:
        if self.call:
            wait([self.call], self.pause_s)
        else:
            time.sleep(self.pause_s)


class Finder(Struct):
    settings: Settings
    variants: Variants
    records: Records
    bodies: Bodies
    guard: Guard
    scope: Scope
    now: Callable[[], int]

    def look_up(self, lookup: Lookup, pick: Callable[..., Entry | None] = entry_for) -> None:
        """Fills the lookup in."""
        page, crawler = lookup.page, lookup.crawler
        if reason := self.scope.bypass(page):
            lookup.decision = reason
            return
        settings, request, mobile = self.settings, lookup.request, crawler.mobile
        try:
            lookup.reading = reading = self.records.read(page)
            record, epoch = reading.record, reading.epoch
            if record is None or not record.entries:
                return
            lookup.guard = guard = self.guard.check(page)
            lookup.now = now = self.now()
            own, plain = pick(record.entries, self.variants, request, page, mobile), None
            if page.altered:
                as_plain = replace(page, altered=False)
                plain = pick(record.entries, self.variants, request, as_plain, mobile)
            entry, decision = choose(settings, record, own, plain, epoch, guard, crawler, page, now)
            lookup.entry = entry
            if entry and decision.answers:
                lookup.gzipped = gzipped = page.facts.takes_gzip and not entry.as_is
                body = self.bodies.fetch(reading.node, entry.body, gzipped)
                if body is None:
                    return
                lookup.body = body
            lookup.decision = decision
        except StoreError as error:
            lookup.decision, lookup.failure = READ_FAILED, str(error)
