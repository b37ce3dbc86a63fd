"""Looks a request up, and answers it from storage or prepares for the origin's answer."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import StoreError
from ..metrics.catalog import BOT_MISS, CACHE, FRESH_ANSWER, ORIGIN_MISS
from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.variables import Environ, Headers
from ..rules.headers import hit_headers
from ..rules.policy import FRESH, MISS, decide, fresh_window
from .lookup import Lookup

if TYPE_CHECKING:
    from ..runtime import Runtime

Answer = tuple[str, Headers, bytes]


def answerer(runtime: "Runtime") -> Callable[[Environ, Page, Crawler], Answer | Lookup]:
    """The function that every crawler's request goes through. What it needs is bound once."""
    settings, clock, bodies = runtime.settings, runtime.now, runtime.bodies
    read, find, check = runtime.records.read, runtime.variants.find, runtime.guard.check
    tally, count_gap = runtime.metrics.tally, runtime.metrics.gap

    def answer(environ: Environ, page: Page, crawler: Crawler) -> Answer | Lookup:
        """The stored response, or else the lookup that the origin's response will settle."""
        sender = page.sender
        if not runtime.is_cached(page) or sender.staging:
            return Lookup(environ, page, crawler)
        try:
            reading = read(page)
        except StoreError:
            tally((CACHE, "read-failed"))
            return Lookup(environ, page, crawler)
        if reading.record is None:
            return Lookup(environ, page, crawler, reading)
        mobile = crawler.mobile
        entry = find(reading.record.entries, environ, mobile, page.carrier, sender.variants[mobile])
        if entry is None:
            return Lookup(environ, page, crawler, reading)

        guard = check(page, environ, reading.probed)
        now = clock()
        age = now - entry.checked_at
        if age >= 0:
            count_gap(age)
        decision = decide(settings, entry, reading.epoch, guard, crawler.excluded, now)
        if not decision.answers:
            return Lookup(environ, page, crawler, reading, entry, decision, now)

        gzipped = sender.takes_gzip and not entry.encoding
        series: str | None = FRESH_ANSWER
        try:
            body = bodies.held.get((entry.body, gzipped))
            if body is None:
                body = bodies.fetch(reading, entry, gzipped)
            if decision is not FRESH and body is not None:
                lookup = Lookup(environ, page, crawler, reading, entry, decision, now)
                series = runtime.rechecks.start(lookup, entry, reading)
        except StoreError:
            tally((CACHE, "read-failed"))
            body = None
        if body is None or series is None:
            return Lookup(environ, page, crawler, reading, entry, MISS, now)
        tally((series, crawler.name))
        headers = hit_headers(entry, len(body), gzipped, age, fresh_window(settings, entry))
        return entry.status_line, headers, body

    return answer


def prepare_to_proxy(runtime: "Runtime", lookup: Lookup) -> None:
    tally, decision, reading = runtime.metrics.tally, lookup.decision, lookup.reading
    # The app may change the environ.
    lookup.environ = lookup.environ.copy()
    if runtime.settings.enabled:
        tally((BOT_MISS, lookup.crawler.name))
        tally((ORIGIN_MISS,))
    if decision.counted:
        tally((CACHE, decision.name))
    if reading is None:
        return
    try:
        if decision.drops:
            runtime.records.drop(reading)
        elif lookup.environ["REQUEST_METHOD"] == "GET":
            runtime.records.reserve(reading)
    except StoreError:
        pass  # The node's link has logged it, and a write without a generation is refused.
