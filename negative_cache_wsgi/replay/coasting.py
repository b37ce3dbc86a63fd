"""A short cut for the commonest traffic: crawlers that keep asking for a page that stays dead.

Each such request is either answered fresh or confirms the entry, so there is no need to build a
record for each. A test holds this to the same outcome as `Simulation.play`.
"""

from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..rules import effects
from ..rules.breaker import is_in_outage
from ..rules.decisions import FRESH, decide
from ..rules.entry import Entry, Epoch, Record, Sight
from ..rules.history import is_for
from ..rules.windows import recheck_method, windows
from ..settings import Settings

# Re-checks see what crawlers see, and the page matters only to invalidations.
SIGHT, PAGE = Sight(), Page("", "", "/", NO_ROUTE)


def can_coast(settings: Settings, record: Record, entry: Entry, epoch: Epoch) -> bool:
    """Whether only its age, or a crawler that it has not told, can stop the entry answering."""
    told = Crawler(max(entry.told, key=entry.told.__getitem__), False, False, False)
    last_ms = entry.checked_at + windows(settings, entry)[0] - 1
    decision = decide(settings, record, entry, epoch, "clear", told, PAGE, last_ms)
    return decision is FRESH and not is_in_outage(epoch.breaker, entry.dead_since)


def coast(
    settings: Settings, record: Record, entry: Entry, crawls: list[tuple[int, str]]
) -> tuple[int, int]:
    """Changes the entry in place. Gives the requests saved, and the longest window that counted."""
    longest = settings.max_fresh_ms or settings.fresh_ms
    # Windows only grow, so they are worked out again only when the last ones are not enough.
    fresh, life, is_known, beyond_all = -1, 0, False, max(longest, settings.life_ms)
    checked_at, told, last_told, saved = entry.checked_at, entry.told, "", 0
    for now, name in crawls:
        age = now - checked_at
        if age < fresh and name == last_told:
            saved += 1
            continue
        if not is_known and age < beyond_all:
            fresh, life = windows(settings, entry)
            is_known = True
        if age < life and (name == last_told or is_for(record, entry, name, life, now)):
            if age < fresh:
                saved += 1
                continue
            if recheck_method(settings, entry, SIGHT, now) == "GET":
                entry.stored_at = now
        else:
            entry.stored_at = now
        if name not in told:
            entry.told = told = effects.confirmed(entry, "confirm", name, "crawl", now).told
        entry.checked_at = told[name] = checked_at = now
        last_told, is_known = name, fresh == longest
    return saved, fresh
