"""Tries many windows on a log, in bounded time and memory.

Where that would take long, a sample of the dead pages picks a few windows, and only those are
played in full. No window is recommended on an estimate.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import chain, islice
from math import sqrt
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ..report.units import count
from ..request.page import Page, Pages
from ..request.urls import in_order, wide_form
from ..rules.predictions import BARREN_AFTER_MS, RUN_LENGTH
from ..settings import Settings
from .advice import recommend
from .asks import Ask, Habits
from .candidates import Choices, predicting, windows_to_try
from .result import Policy
from .simulation import Simulation, Slot
from .site import SitemapGuard
from .spool import Shelf, Spool, number_of

MOST_PLAYED_IN_FULL = 25_000  # requests, through every window of the sweep
MOST_SAMPLED, MOST_SAMPLED_OF_A_PAGE = 20_000, 1_000
# The sample may be wrong about the risk, so the best window at each of these multiples is played.
_RISK_MARGINS = (1.1, 2.5)
_BAR_LENGTH = 30

_Item = TypeVar("_Item")
Progress = Callable[[str], None]


class Sampled(NamedTuple):
    page: Page
    asks: list[Ask]
    weight: float = 1


def play_apart(
    windows: Sequence[Settings], pages: Sequence[Sampled], progress: Progress
) -> list[Policy]:
    """Each page by itself: without the site's live pages, the breaker would open far too often."""
    policies = []
    for window in _with_bar(windows, len(windows), "Trying windows on a sample", progress):
        saved = wrong = 0.0
        for page, asks, weight in pages:
            simulation, slot = Simulation(window), Slot()
            for ask in asks:
                page.rest_of_line, page.altered = ask.rest_of_line, ask.altered
                simulation.play(slot, set(), page, ask, "clear")
            saved += weight * simulation.policy.saved
            wrong += weight * simulation.policy.wrong
        policies.append(replace(Policy.of(window), saved=round(saved), wrong=round(wrong)))
    return policies


class WindowSweep:
    def __init__(
        self, site: Settings, spool: Spool, listing: SitemapGuard, progress: Progress
    ) -> None:
        self._site, self._spool, self._listing, self._progress = site, spool, listing, progress
        self._page_at = Pages(predicting(site, site)).of_url
        # Wrong answers come from the pages that return, which may be few. They are drawn apart.
        self._draws = _Draw(site.statuses), _Draw(site.statuses)
        self.had_outage, self.guarded_requests = False, 0

    def survey(self, url: str, asks: Iterator[Ask], habits: Habits) -> None:
        """Call for every dead page, before `policies`."""
        first = list(islice(asks, MOST_SAMPLED_OF_A_PAGE))
        dead_requests, returns = habits.watch(chain(first, asks), url)
        if self._site.sitemaps and self._listing.guard(self._page_at(url)) != "clear":
            self.guarded_requests += dead_requests
        else:
            self._draws[returns > 0].offer(url, first, dead_requests)

    def policies(self, choices: Choices, span_ms: int, dead_urls: int) -> list[Policy]:
        site, own = self._site, Policy.of(self._site)
        windows = windows_to_try(site, span_ms, choices)
        can_predict = span_ms > BARREN_AFTER_MS and dead_urls > RUN_LENGTH
        if choices.fresh or choices.answer_unseen:
            predicts = choices.answer_unseen or own.answer_unseen
            return self._play(windows + [predicting(it, site) for it in windows if predicts])
        if is_long := len(self._spool) > MOST_PLAYED_IN_FULL:
            pages = [page for draw in self._draws for page in draw.pages(self._page_at)]
            tried = play_apart(windows, pages, self._progress)
        else:
            tried = self._play(windows)
        by_window = {Policy.of(each).window: each for each in windows}

        def best(risk: float) -> Settings:
            found = recommend(site, [each.scaled(1, risk) for each in tried], span_ms)[0]
            return by_window.get((found or own).window, windows[0])

        current = [by_window[own.window]] if own.window in by_window else []
        finalists = [*current, *map(best, _RISK_MARGINS)] * is_long
        # Predictions need every page of a section, so they are tried only on these.
        with_unseen = current * own.answer_unseen
        with_unseen += [best(_RISK_MARGINS[0] if is_long else 1)] * can_predict
        finalists += [predicting(each, site) for each in with_unseen]
        played = self._play(list(dict.fromkeys(finalists))) if finalists else []
        policies = [*(replace(each, estimated=is_long) for each in tried), *played]
        return list({(each.window, each.answer_unseen): each for each in policies}.values())

    def _play(self, windows: Sequence[Settings]) -> list[Policy]:
        """Every request, in order of time."""
        caches, spool = [Simulation(window) for window in windows], self._spool
        slots = Shelf(spool, "slots", [Slot() for _ in caches], list[Slot])
        marks = Shelf(spool, "marks", [set[int]() for _ in caches], list[set[int]])
        predicts, its_marks = caches[-1].policy.answer_unseen, marks.take(0)
        for page in map(self._page_at, self._listing.urls() if predicts else ()):
            its_marks = marks.take(number_of(wide_form(page.resource)))
            for cache, own in zip(caches, its_marks, strict=True):
                cache.list_page(own, page)
        doing = f"Playing {count(len(windows), 'window')}"
        for url, ask, key in _with_bar(spool.by_time(), len(spool), doing, self._progress):
            page = self._page_at(url)
            page.rest_of_line, page.altered = ask.rest_of_line, ask.altered
            guard = self._listing.guard(page) if ask.crawler else "clear"
            its_slots = slots.take(number_of(page.origin + in_order(page.resource)))
            its_marks = marks.take(key) if predicts else its_marks
            for cache, slot, own in zip(caches, its_slots, its_marks, strict=True):
                cache.play(slot, own, page, ask, guard)
        self.had_outage |= any(each.epoch.bans.outages for each in caches)
        return [each.policy for each in caches]


class _Draw:
    """Priority sampling: a page's chance grows with its dead requests, and sets its weight."""

    def __init__(self, statuses: tuple[int, ...]) -> None:
        self._statuses, self._room = statuses, MOST_SAMPLED
        self._drawn: list[tuple[float, str, list[Ask], int]] = []
        self._to_beat, self._dead_requests = 0.0, 0

    def offer(self, url: str, first: list[Ask], dead: int) -> None:
        if len(first) < 2:  # No window can answer.
            return
        self._dead_requests += dead
        priority = sqrt(dead) * 2**63 / (number_of(url) + 1)
        if priority > self._to_beat:
            heappush(self._drawn, (priority, url, first, dead))
            self._room -= len(first)
        while self._room < 0:
            self._to_beat, _, dropped, _ = heappop(self._drawn)
            self._room += len(dropped)

    def pages(self, page_at: Callable[[str], Page]) -> Iterator[Sampled]:
        """Weighted so that their dead requests add up to those of all that were offered."""
        stands_for = [max(dead, sqrt(dead) * self._to_beat) for *_, dead in self._drawn]
        scale = self._dead_requests / max(1, sum(stands_for))
        for (_, url, asks, _), share in zip(self._drawn, stands_for, strict=True):
            if dead := sum(bool(ask.crawler) and ask.status in self._statuses for ask in asks):
                yield Sampled(page_at(url), asks, scale * share / dead)


def _with_bar(items: Iterable[_Item], total: int, doing: str, show: Progress) -> Iterator[_Item]:
    for done, item in enumerate(items):
        if done % (total // 100 + 1) == 0:
            bar = "#" * (_BAR_LENGTH * done // total)
            show(f"[{bar:-<{_BAR_LENGTH}}] {done / total:.0%} {doing}")
        yield item
