"""What a crawler's request for a URL would get, and why. It makes the request's own lookup."""

from typing import TypedDict

from msgspec.structs import replace

from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..request.senders import Sender
from ..request.variables import AGENT, Variables
from ..request.variants import Variants
from ..rules import decisions
from ..rules.clients import entry_for, is_crawl
from ..rules.entry import Entry
from ..rules.windows import windows
from .lookup import Finder, Lookup


class Explanation(TypedDict):
    url: str
    answered_by: str  # "storage" or "origin"
    outcome: str
    reason: str
    crawler: str | None
    guard: str | None
    alarms: list[str]  # about the whole site
    # Of the entry, if there is one:
    status: int | None
    age_ms: int | None
    fresh_ms: int | None


def explain(
    finder: Finder, page: Page, crawler: Crawler | None, agent: str, alarms: list[str]
) -> Explanation:
    """Counts nothing and changes no entry."""
    decision = decisions.NO_ROUTE_MATCHES if page.route is NO_ROUTE else decisions.NOT_A_CRAWLER
    guard, entry, now, note = None, None, 0, ""
    if crawler and is_crawl(crawler, "GET", anonymous=True):
        lookup = _look_up(finder, page, crawler, agent)
        decision, entry, now, note = (
            lookup.decision,
            lookup.entry,
            lookup.now,
            _note(finder, lookup),
        )
        if lookup.reading is not None:
            guard = finder.guard.check(page)
            # With nothing to answer from, the news is that nothing will be stored.
            if decision in (decisions.MISS, decisions.EXPIRED):
                decision = decisions.GUARDED.get(guard, decision)
    return Explanation(
        url=page.url,
        answered_by="storage" if decision.answers else "origin",
        outcome=decision.name,
        reason=f"{decision.reason} {note}".strip(),
        crawler=crawler.name if crawler else None,
        guard=guard,
        alarms=alarms,
        status=entry.status if entry else None,
        age_ms=now - entry.checked_at if entry else None,
        fresh_ms=windows(finder.settings, entry)[0] if entry else None,
    )


def _look_up(finder: Finder, page: Page, crawler: Crawler, agent: str) -> Lookup:
    request = {AGENT: agent, "SCRIPT_NAME": ""}
    sender = Sender(takes_gzip=True, variants=finder.variants.usual(request))
    lookup = Lookup(request, "GET", replace(page, sender=sender), crawler)
    finder.look_up(lookup, _likeliest_entry)
    return lookup


def _likeliest_entry(
    entries: list[Entry], variants: Variants, request: Variables, page: Page, mobile: bool
) -> Entry | None:
    """An operator cannot know which headers the proxies add, so the newest entry stands in."""
    alike = (entry for entry in entries if entry.mobile is mobile and entry.altered is page.altered)
    newest = next(alike, None)
    return entry_for(entries, variants, request, page, mobile) or newest


def _note(finder: Finder, lookup: Lookup) -> str:
    page, reading = lookup.page, lookup.reading
    if lookup.failure or reading is None:
        return lookup.failure and f"{lookup.failure}."
    if lookup.entry is not None:
        if page.altered or lookup.entry.variant in page.sender.variants:
            return ""
        return "That holds for requests with the same headers as the one that stored it."
    scheme, _, authority = page.origin.partition("://")
    other = replace(page, origin=f"{'http' if scheme == 'https' else 'https'}://{authority}")
    if _has_entries(_look_up(finder, other, lookup.crawler, lookup.request[AGENT])):
        return f"There is an entry for {other.url}, which is what a proxy may make of it."
    return "There is an entry for another device or spelling." if _has_entries(lookup) else ""


def _has_entries(lookup: Lookup) -> bool:
    return bool(lookup.reading and lookup.reading.record and lookup.reading.record.entries)
