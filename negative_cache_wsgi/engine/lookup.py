"""Finds what the store and the guard have to say about a crawl. It counts and changes nothing."""

from collections.abc import Callable

from msgspec import Struct

from ..errors import StoreError
from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.variables import Variables
from ..request.variants import Variants
from ..rules.clients import bypass, entry_for
from ..rules.decisions import MISS, READ_FAILED, Decision, decide
from ..rules.entry import Entry
from ..settings import Settings
from ..sitemaps.guard import Guard
from ..stores.bodies import Bodies
from ..stores.records import Reading, Records


class Lookup(Struct, gc=False):
    request: Variables
    method: str
    page: Page
    crawler: Crawler
    decision: Decision = MISS
    # None where the store has no part in the request: it is bypassed, or has failed.
    reading: Reading | None = None
    entry: Entry | None = None
    now: int = 0
    # If the decision is to answer:
    body: bytes = b""
    gzipped: bool = False
    failure: str = ""


class Finder(Struct):
    settings: Settings
    variants: Variants
    records: Records
    bodies: Bodies
    guard: Guard
    now: Callable[[], int]

    def look_up(self, lookup: Lookup, pick: Callable[..., Entry | None] = entry_for) -> None:
        """Fills the lookup in."""
        page, crawler = lookup.page, lookup.crawler
        if reason := bypass(self.settings, page):
            lookup.decision = reason
            return
        try:
            lookup.reading = reading = self.records.read(page)
            if reading.record is None:
                return
            entries = reading.record.entries
            lookup.entry = entry = pick(
                entries, self.variants, lookup.request, page, crawler.mobile
            )
            if entry is None:
                return
            guard = self.guard.check(page)
            lookup.now = now = self.now()
            decision = decide(self.settings, entry, reading.epoch, guard, crawler, now)
            if decision.answers:
                lookup.gzipped = gzipped = page.sender.takes_gzip and not entry.encoding
                body = self.bodies.fetch(reading.node, entry.body, gzipped)
                if body is None:
                    return
                lookup.body = body
            lookup.decision = decision
        except StoreError as error:
            lookup.decision, lookup.failure = READ_FAILED, str(error)
