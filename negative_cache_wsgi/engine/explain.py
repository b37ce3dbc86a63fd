"""What a crawler's request for a URL would get, and why. It makes the request's own lookup."""

from typing import TypedDict

from msgspec.structs import replace

from ..request.crawlers import Crawler
from ..request.page import Page, origins_behind_proxies
from ..request.routes import NO_ROUTE
from ..request.senders import Sender
from ..request.variables import AGENT, Variables
from ..request.variants import Variants
from ..rules import decisions
from ..rules.clients import entry_for, is_crawl
from ..rules.entry import Entry
from ..rules.windows import windows
from .answering import Engine
from .lookup import Lookup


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
    engine: Engine, page: Page, crawler: Crawler | None, agent: str, alarms: list[str]
) -> Explanation:
    """Counts nothing and changes no entry."""
    decision = decisions.NO_ROUTE_MATCHES if page.route is NO_ROUTE else decisions.NOT_A_CRAWLER
    guard, entry, now, note = None, None, 0, ""
    if crawler and is_crawl(crawler, "GET", anonymous=True):
        lookup, note = _behind_proxies(engine, page, crawler, agent)
        decision, entry, now = lookup.decision, lookup.entry, lookup.now
        if lookup.reading is not None:
            guard = engine.finder.guard.check(page)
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
        fresh_ms=windows(engine.settings, entry)[0] if entry else None,
    )


def _behind_proxies(engine: Engine, page: Page, crawler: Crawler, agent: str) -> tuple[Lookup, str]:
    """The lookup that a request for a public URL ends in, and a note on it."""
    lookup = _look_up(engine, page, crawler, agent)
    if lookup.reading is None or _has_entries(lookup):
        return lookup, _note(lookup)
    for origin in origins_behind_proxies(page)[1:]:
        other = _look_up(engine, replace(page, origin=origin), crawler, agent)
        if _has_entries(other):
            note = f"There is an entry for {other.page.url}, which is what a proxy may make of it."
            # Without a proxy's headers, it may as well be the entry of another URL.
            return (other, f"{note} {_note(other)}") if _has_own_headers(other) else (lookup, note)
    return lookup, ""


def _look_up(engine: Engine, page: Page, crawler: Crawler, agent: str) -> Lookup:
    request = {AGENT: agent, "SCRIPT_NAME": ""}
    sender = Sender(takes_gzip=True, variants=engine.finder.variants.usual(request))
    lookup = Lookup(request, "GET", replace(page, sender=sender), crawler)
    engine.foresee(lookup, _likeliest_entry)
    return lookup


def _likeliest_entry(
    entries: list[Entry], variants: Variants, request: Variables, page: Page, mobile: bool
) -> Entry | None:
    """An operator cannot know which headers the proxies add, so the newest entry stands in."""
    alike = (entry for entry in entries if entry.mobile is mobile and entry.altered is page.altered)
    newest = next(alike, None)
    return entry_for(entries, variants, request, page, mobile) or newest


def _note(lookup: Lookup) -> str:
    if lookup.failure or lookup.reading is None:
        return lookup.failure and f"{lookup.failure}."
    if lookup.entry is None:
        return "There is an entry for another device or spelling."
    if _has_own_headers(lookup):
        return "That holds for requests with the same headers as the one that stored it."
    return ""


def _has_own_headers(lookup: Lookup) -> bool:
    page, entry = lookup.page, lookup.entry
    return entry is not None and not page.altered and entry.variant not in page.sender.variants


def _has_entries(lookup: Lookup) -> bool:
    return bool(lookup.reading and lookup.reading.record and lookup.reading.record.entries)
