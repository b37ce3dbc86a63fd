"""A worker's counts for each dead page, between two saves."""

import re
from operator import attrgetter

from ..rules.decisions import (
    AUDIT,
    AUDIT_PREDICTION,
    FRESH,
    PREDICTED,
    STALE,
    WOULD_PREDICT,
    WOULD_SERVE,
)
from ..rules.history import is_found
from ..settings import DAY_MS, Settings
from .dead_pages import DeadPages, Tally, summed_by_day
from .journal import Event
from .upkeep import in_batches

MAX_TALLIES = 5_000
MAX_NAME_LENGTH = 1_000
LEFT_OUT = "..."
# A query, one that a proxy has escaped into the path, or the like of ";jsessionid=".
_PARAMETERS = re.compile(r"\?|%3F|;(?=[^/;&]*=)|&(?=[^/;&]*=)")
# There are few such pages, and they are the ones to know about.
_WEIGHT_OF_A_WRONG_ANSWER = 100


def name_of(url: str) -> str:
    """The URL without parameters, which may be secret. All URLs that differ in those share it."""
    if parameters := _PARAMETERS.search(url):
        url = url[: parameters.end()] + LEFT_OUT
    return url if len(url) <= MAX_NAME_LENGTH else url[:MAX_NAME_LENGTH] + LEFT_OUT


class PageTallies:
    def __init__(self, settings: Settings, pages: DeadPages) -> None:
        self._statuses, self._pages = frozenset(settings.statuses), pages
        # By day and name.
        self._tallies: dict[tuple[int, str], Tally] = {}
        self._shed: list[Tally] = []

    def take(self, batch: list[Event]) -> None:
        """This loop runs for every hit, and shares the interpreter with requests."""
        tallies, statuses = self._tallies, self._statuses
        for event in batch:
            is_dead = event.status in statuses
            if event.crawler is None or not (is_dead or is_found(event.status)):
                continue
            page, at = event.page, event.at
            day, url = at - at % DAY_MS, page.origin + page.resource
            tally = tallies.get((day, url))
            if tally is None:
                name = name_of(url)
                if name != url and not (is_dead or event.had_entry or _is_refuted(event)):
                    continue  # It may be another page of that name that is alive.
                tally = tallies.get((day, name)) or self._add(day, name)
            tally.status, tally.seen_at = event.status, at
            if event.origin_ms is None:
                if event.confirmed_at > tally.confirmed_at:
                    _confirm(tally, event.confirmed_at)
                tally.unconfirmed += 1
            if event.decision is FRESH:
                tally.requests += 1
                tally.saved += 1
                tally.weight += 2
                tally.answered_at = tally.answered_at or at
            elif is_dead:
                _count_dead(tally, event)
            else:
                _count_found(tally, event)

    def save(self) -> None:
        for keys in in_batches(list(self._tallies)):
            self._pages.add([self._tallies[key] for key in keys], self._shed)
            self._shed.clear()
            for key in keys:
                del self._tallies[key]
        self._pages.trim_if_due()

    def _add(self, day: int, name: str) -> Tally:
        tallies = self._tallies
        if len(tallies) >= MAX_TALLIES:
            lighter_half = sorted(tallies.values(), key=attrgetter("weight"))[: len(tallies) // 2]
            self._shed = summed_by_day([*self._shed, *lighter_half])
            for light in lighter_half:
                del tallies[light.day, light.url]
        tally = tallies[day, name] = Tally(day=day, url=name)
        return tally


def _confirm(tally: Tally, at: int) -> None:
    # Of the URLs that share a name, one that is dead says nothing for the others.
    if not tally.url.endswith(LEFT_OUT):
        tally.confirmed_at, tally.unconfirmed = at, 0


def _count_dead(tally: Tally, event: Event) -> None:
    decision, is_answer = event.decision, event.origin_ms is None
    if event.origin_ms is not None:
        tally.renders += 1
        tally.render_ms += event.origin_ms
        _confirm(tally, event.at - event.origin_ms)
    if is_answer or decision is not STALE:  # which leaves out a re-check
        tally.requests += 1
        # An entry shows that the page was asked for before, even weeks ago and of another worker.
        # That tells it from a flood of URLs that are asked for once.
        tally.weight += 2 if decision is STALE or event.had_entry else 1
    tally.saved += decision is PREDICTED
    tally.would_save += decision is WOULD_SERVE or decision is WOULD_PREDICT
    if is_answer or _was_answered(event):
        tally.answered_at = tally.answered_at or event.at


def _was_answered(event: Event) -> bool:
    return event.decision is STALE or bool(event.decision and event.decision.predicts_answer)


def _is_refuted(event: Event) -> bool:
    """Whether a page that the origin has found was taken for dead."""
    return _was_answered(event) or event.decision in (AUDIT, AUDIT_PREDICTION) or event.denied


def _count_found(tally: Tally, event: Event) -> None:
    tally.found_at = event.at
    tally.maybe_wrong, tally.unconfirmed = tally.maybe_wrong + tally.unconfirmed, 0
    tally.weight += 2 * event.had_entry
    tally.wrong += _was_answered(event)
    if _is_refuted(event):
        tally.weight += _WEIGHT_OF_A_WRONG_ANSWER
        tally.answered_at = tally.answered_at or event.at
