"""What crawlers' requests for a URL would get, and why. It makes the requests' own lookups."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

from msgspec.structs import replace

from ..errors import StoreError
from ..request.crawlers import MAX_AGENT_LENGTH, Crawler, agent_named
from ..request.header_facts import HeaderFacts
from ..request.page import Page, origins_behind_proxies
from ..request.routes import NO_ROUTE
from ..request.variables import AGENT, Variables
from ..request.variants import Variants
from ..rules import decisions
from ..rules.clients import entry_for
from ..rules.entry import Entry, History
from ..rules.windows import windows
from .lookup import Lookup

if TYPE_CHECKING:
    from .answering import Engine

# Any crawler that the origin has not yet told itself.
_ANY_OTHER = Crawler("*", mobile=False, excluded=False, discovers=False)
_NO_GUARD = (
    "There is no database here, so the guard could not be asked: a URL that a sitemap lists would "
    "go to the origin. Predictions, and history that the store has lost, are left out too."
)


class Answered(TypedDict):
    url: str
    device: str
    outcome: str
    crawlers: list[str]


class Explanation(TypedDict):
    url: str
    answered_by: str  # "storage" or "origin"
    outcome: str
    reason: str
    crawler: str | None
    device: str | None
    guard: str | None
    alarms: list[str]  # about the whole site
    # Of the entry, if there is one:
    status: int | None
    age_ms: int | None
    fresh_ms: int | None
    answered: list[Answered]  # in a dry run, those that would be
    # The page's history, in milliseconds since 1970:
    dead_since: int | None
    confirmed_at: int | None
    found_at: int | None  # alive, moved, listed or purged


class _NoDatabase:
    """Takes the place of the guard and of the predictor."""

    def check(self, _: Page) -> decisions.GuardSays:
        return "clear"

    def predict(self, *_: object, **__: object) -> None:
        pass


def explain(
    engine: Engine, page: Page, name_or_agent: str, alarms: list[str], has_database: bool
) -> Explanation:
    """Counts nothing and changes no entry. A crawler's name stands for both of its devices."""
    if not has_database:
        absent: Any = _NoDatabase()
        engine = replace(engine, finder=replace(engine.finder, guard=absent), predictor=absent)
    named = agent_named(name_or_agent[:MAX_AGENT_LENGTH])
    agent = (named or name_or_agent)[:MAX_AGENT_LENGTH]
    crawler = engine.identify(agent)
    word = engine.exists.word_on(page.url) if engine.exists and page.route.negative_cache else None
    places = _places(engine, page, word if isinstance(word, bool) else None)
    decision = decisions.NO_ROUTE_MATCHES if page.route is NO_ROUTE else decisions.NOT_A_CRAWLER
    guard, entry, now, notes = None, None, 0, list[str]()
    if crawler:
        devices = _on_each_device(engine, crawler) if named else [crawler]
        asks = [_behind_proxies(engine, places, each, agent) for each in devices]
        lookup, notes = max(asks, key=lambda ask: (_is_answered(ask[0]), bool(ask[0].entry)))
        crawler, decision, entry, now = lookup.crawler, lookup.decision, lookup.entry, lookup.now
        if lookup.reading and not has_database:
            notes.append(_NO_GUARD)
        elif lookup.reading:
            guard = engine.finder.guard.check(page)
            # With nothing to answer from, the news is that nothing will be stored.
            if decision in (decisions.MISS, decisions.EXPIRED):
                decision = decisions.GUARDED.get(guard, decision)
    if isinstance(word, str):
        notes.append(f"'exists' failed, so the windows decide: {word}.")
    pasts = [_history(engine, place, has_database) for place in places]
    past = max(pasts, key=lambda each: (each.dead_at, each.found_at))
    return Explanation(
        url=page.url,
        answered_by="storage" if decision.answers else "origin",
        outcome=decision.name,
        reason=" ".join([decision.reason, *notes]),
        crawler=crawler.name if crawler else None,
        device=_device(engine, crawler) if crawler else None,
        guard=guard,
        alarms=alarms,
        status=entry.status if entry else None,
        age_ms=now - entry.checked_at if entry else None,
        fresh_ms=windows(engine.settings, entry)[0] if entry else None,
        answered=[each for place in places for each in _answered(engine, place, crawler)],
        dead_since=past.dead_since or None,
        confirmed_at=past.dead_at or None,
        found_at=past.found_at or None,
    )


def _places(engine: Engine, page: Page, exists: bool | None) -> list[Lookup]:
    """Readings of the page, and of what a proxy may make of it where that has a record."""
    origins = origins_behind_proxies(page)
    places = [
        Lookup({}, "GET", replace(page, origin=it), _ANY_OTHER, exists=exists) for it in origins
    ]
    for place in places:
        engine.finder.look_up(place, lambda *_: None)
    return [places[0], *(it for it in places[1:] if it.reading and it.reading.record)]


def _behind_proxies(
    engine: Engine, places: list[Lookup], crawler: Crawler, agent: str
) -> tuple[Lookup, list[str]]:
    """The lookup that a request for a public URL ends in, and notes on it."""
    lookup, notes = _look_up(engine, places[0], crawler, agent), []
    holding = next((place for place in places if _entries(place)), places[0])
    if holding is not places[0]:
        notes.append(f"There is an entry for {holding.page.url}, as a proxy may have it.")
        other = _look_up(engine, holding, crawler, agent)
        # Without a proxy's headers, it may as well be the entry of another URL.
        lookup = other if _has_own_headers(engine, other) else lookup
    if lookup.failure:
        notes.append(f"{lookup.failure}.")
    elif _has_own_headers(engine, lookup):
        notes.append("That holds for requests with the same headers as the one that stored it.")
    elif _entries(lookup) and not lookup.entry:
        notes.append("There is an entry for another device or spelling.")
    return lookup, notes


def _answered(engine: Engine, place: Lookup, asking: Crawler | None) -> list[Answered]:
    names = {name for entry in _entries(place) for name in entry.witnesses}
    found = defaultdict(list)
    for name in [*sorted(names | {asking.name} if asking else names), _ANY_OTHER.name]:
        agent = agent_named(name) or name
        crawler = replace(engine.identify(agent) or _ANY_OTHER, name=name)
        for each in _on_each_device(engine, crawler):
            if _is_answered(lookup := _look_up(engine, place, each, agent)):
                found[_device(engine, each), lookup.decision.name].append(name)
    return [
        Answered(url=place.page.url, device=device, outcome=outcome, crawlers=crawlers)
        for (device, outcome), crawlers in found.items()
    ]


def _history(engine: Engine, place: Lookup, has_database: bool) -> History:
    reading = place.reading
    past = reading.record.history if reading and reading.record else History()
    if reading and has_database:
        with contextlib.suppress(StoreError):
            past = engine.records.whole_history(place.page, reading)
    # An altered request confirms only its entry.
    return replace(past, dead_at=max([past.dead_at, *(it.checked_at for it in _entries(place))]))


def _look_up(engine: Engine, place: Lookup, crawler: Crawler, agent: str) -> Lookup:
    request = {AGENT: agent, "SCRIPT_NAME": ""}
    facts = HeaderFacts(takes_gzip=True, variants=engine.finder.variants.usual(request))
    lookup = Lookup(request, "GET", replace(place.page, facts=facts), crawler, exists=place.exists)
    engine.foresee(lookup, partial(_likeliest_entry, crawler.name))
    return lookup


def _likeliest_entry(
    name: str,
    entries: list[Entry],
    variants: Variants,
    request: Variables,
    page: Page,
    mobile: bool,
) -> Entry | None:
    """An operator cannot know which headers come with a crawl, so its own entry stands in."""
    exact = entry_for(entries, variants, request, page, mobile)
    alike = [entry for entry in entries if entry.mobile is mobile and entry.altered is page.altered]
    return max(
        [exact, *alike] if exact else alike, key=lambda it: name in it.witnesses, default=None
    )


def _on_each_device(engine: Engine, crawler: Crawler) -> list[Crawler]:
    devices = [False] if engine.settings.device_independent else [False, True]
    return [replace(crawler, mobile=mobile) for mobile in devices]


def _device(engine: Engine, crawler: Crawler) -> str:
    usual = "any device" if engine.settings.device_independent else "desktop"
    return "mobile" if crawler.mobile else usual


def _is_answered(lookup: Lookup) -> bool:
    return lookup.decision.answers or lookup.decision.predicts_answer


def _has_own_headers(engine: Engine, lookup: Lookup) -> bool:
    page, entry, mobile = lookup.page, lookup.entry, lookup.crawler.mobile
    if entry is None or page.altered:
        return False
    return not entry_for([entry], engine.finder.variants, lookup.request, page, mobile)


def _entries(lookup: Lookup) -> list[Entry]:
    return lookup.reading.record.entries if lookup.reading and lookup.reading.record else []
