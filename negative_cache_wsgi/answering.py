"""Looks a request up, and answers it from storage if the rules allow."""

from typing import TYPE_CHECKING

from . import policy
from .bots import Crawler
from .encodings import accepts
from .errors import StoreError
from .lookup import Lookup
from .metrics.catalog import BOT_MISS, CACHE, FRESH_ANSWER, ORIGIN_MISS
from .page import Page
from .response import hit_headers
from .wsgi import Environ, Headers

if TYPE_CHECKING:
    from .runtime import Runtime

Answer = tuple[str, Headers, bytes]


def look_up(runtime: "Runtime", environ: Environ, page: Page, crawler: Crawler) -> Lookup:
    """One round trip to the store, and one read of the guard."""
    settings = runtime.settings
    if not runtime.is_cached(page) or runtime.staging_key in environ:
        return Lookup(environ, page, crawler)
    try:
        reading = runtime.records.read(page)
    except StoreError:
        runtime.metrics.count(CACHE, "read-failed")
        return Lookup(environ, page, crawler)
    entries = reading.record.entries if reading.record else []
    entry = runtime.variants.find(entries, environ, crawler.mobile, page.carrier)
    if entry is None:
        return Lookup(environ, page, crawler, reading)
    guard = runtime.guard.check(page, environ, reading.probed)
    now = runtime.now()
    if now >= entry.checked_at:
        runtime.metrics.gap(now - entry.checked_at)
    decision = policy.decide(settings, entry, reading.epoch, guard, crawler.excluded, now)
    return Lookup(environ, page, crawler, reading, entry, decision, now)


def answer(runtime: "Runtime", lookup: Lookup) -> Answer | None:
    """The stored response, or None if the request has to go to the origin after all."""
    entry, reading = lookup.entry, lookup.reading
    assert entry is not None and reading is not None
    gzipped = not entry.encoding and accepts(lookup.environ, "gzip")
    try:
        body = runtime.bodies.held.get((entry.body, gzipped))
        body = body or runtime.bodies.fetch(reading.node, entry.body, gzipped)
        if body is None:
            series = None
        elif lookup.decision is policy.FRESH:
            series = FRESH_ANSWER
        else:
            series = runtime.rechecks.start(lookup, entry, reading)
    except StoreError:
        runtime.metrics.count(CACHE, "read-failed")
        body = series = None
    if body is None or series is None:
        lookup.decision = policy.MISS
        return None
    runtime.metrics.tally((series, lookup.crawler.name))
    fresh_ms = policy.fresh_window(runtime.settings, entry)
    headers = hit_headers(entry, len(body), gzipped, lookup.now - entry.checked_at, fresh_ms)
    return entry.status_line, headers, body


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
