"""Tries many windows on a log, in bounded time and memory.

Where that would take long, a sample of the dead pages picks a few windows, and only those are
played in full. No window is recommended on an estimate.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from math import sqrt
from sqlite3 import Connection
from typing import NamedTuple, TypeVar

from msgspec import msgpack
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from ..report.units import count
from ..request.page import Page, Pages
from ..rules.predictions import BARREN_AFTER_MS, RUN_LENGTH, Evidence
from ..settings import Settings
from .advice import recommend
from .asks import Ask
from .candidates import Choices, predicting, windows_to_try
from .result import Policy
from .simulation import Known, Simulation
from .site import Listing
from .spool import Spool, page_key

MOST_PLAYED_IN_FULL = 40_000  # requests, through every window of the sweep
MOST_SAMPLED, MOST_SAMPLED_OF_A_PAGE = 20_000, 1_000
MOST_IN_MEMORY = 50_000  # pages times windows
# The sample may be wrong about the risk, so the best window at each of these multiples is played.
_RISK_MARGINS = (0.85, 1.2, 3)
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
            simulation, known = Simulation(window), Known()
            for ask in asks:
                page.carrier, page.altered = ask.carrier, ask.altered
                simulation.play(known, page, ask, "clear")
            saved += weight * simulation.policy.saved
            wrong += weight * simulation.policy.wrong
        policies.append(replace(Policy.of(window), saved=round(saved), wrong=round(wrong)))
    return policies


class Sweep:
    def __init__(self, site: Settings, spool: Spool, listing: Listing, progress: Progress) -> None:
        self._site, self._spool, self._listing, self._progress = site, spool, listing, progress
        self._page_at = Pages(predicting(site, site)).of_url
        # Wrong answers come from the pages that return, which may be few. They are drawn apart.
        self._draws = _Draw(site.statuses), _Draw(site.statuses)
        self.had_outage = False

    def is_guarded(self, url: str) -> bool:
        return bool(self._site.sitemaps) and self._listing.guard(self._page_at(url)) != "clear"

    def offer(self, url: str, first: list[Ask], dead_requests: int, returned: bool) -> None:
        """A dead page for the sample, with its first requests."""
        self._draws[returned].offer(url, first, dead_requests)

    def policies(self, choices: Choices, span_ms: int, dead_urls: int) -> list[Policy]:
        site, own = self._site, Policy.of(self._site)
        windows = windows_to_try(site, span_ms, choices)
        is_swept = not (choices.fresh or choices.answer_unseen)
        if is_swept and len(self._spool) > MOST_PLAYED_IN_FULL:
            pages = [page for draw in self._draws for page in draw.pages(self._page_at)]
            policies = [
                replace(each, estimated=True) for each in play_apart(windows, pages, self._progress)
            ]
            finalists = self._picked(windows, policies, span_ms, _RISK_MARGINS)
            exact = {each.window: each for each in self._play(finalists)}
            policies = [exact.get(each.window, each) for each in policies]
        else:
            policies = self._play(windows)
        can_predict = span_ms > BARREN_AFTER_MS and dead_urls > RUN_LENGTH
        if choices.answer_unseen or own.answer_unseen or (is_swept and can_predict):
            if is_swept:
                windows = self._picked(windows, [x for x in policies if not x.estimated], span_ms)
            policies += self._play([predicting(window, site) for window in windows])
        return policies

    def _picked(
        self,
        windows: list[Settings],
        by: list[Policy],
        span_ms: int,
        margins: Iterable[float] = (1,),
    ) -> list[Settings]:
        """The site's own window and the best ones, or else the gentlest."""
        best = (recommend(self._site, [x.scaled(1, m) for x in by], span_ms)[0] for m in margins)
        wanted = {each.window for each in (Policy.of(self._site), *best) if each}
        return [each for each in windows if Policy.of(each).window in wanted] or windows[:1]

    def _play(self, windows: Sequence[Settings]) -> list[Policy]:
        """Every request, in order of time."""
        simulations, spool = [Simulation(window) for window in windows], self._spool
        shelf, doing = _Shelf(spool.sql, len(windows)), f"Playing {count(len(windows), 'window')}"
        if simulations[0].policy.answer_unseen:
            doing += " with answer_unseen"
            for page in map(self._page_at, self._listing.urls()):
                for simulation, known in zip(
                    simulations, shelf[page_key(page.resource)], strict=True
                ):
                    simulation.learn(known, Evidence("live", page))
        for url, ask, key in _with_bar(spool.by_time(), len(spool), doing, self._progress):
            page = self._page_at(url)
            page.carrier, page.altered = ask.carrier, ask.altered
            guard = self._listing.guard(page) if ask.crawler else "clear"
            for simulation, known in zip(simulations, shelf[key], strict=True):
                simulation.play(known, page, ask, guard)
        self.had_outage |= any(each.epoch.bans.outages for each in simulations)
        return [simulation.policy for simulation in simulations]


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
        priority = sqrt(dead) * 2**64 / (xxh3_64_intdigest(url.encode()) + 1)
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


class _Shelf(dict[int, list[Known]]):
    """What each window knows of each page. What does not fit in memory waits on disk."""

    def __init__(self, sql: Connection, windows: int) -> None:
        self._sql, self._windows = sql, windows
        self._decode = msgpack.Decoder(list[Known]).decode
        sql.execute("CREATE TABLE IF NOT EXISTS shelf (key INTEGER PRIMARY KEY, known)")
        sql.execute("DELETE FROM shelf")

    def __missing__(self, key: int) -> list[Known]:
        if len(self) * self._windows >= MOST_IN_MEMORY:
            rows = ((each, msgpack.encode(self[each])) for each in sorted(self))
            self._sql.executemany("REPLACE INTO shelf VALUES (?, ?)", rows)
            self.clear()
        row = self._sql.execute("SELECT known FROM shelf WHERE key = ?", [key]).fetchone()
        self[key] = self._decode(row[0]) if row else [Known() for _ in range(self._windows)]
        return self[key]


def _with_bar(items: Iterable[_Item], total: int, doing: str, show: Progress) -> Iterator[_Item]:
    for done, item in enumerate(items):
        if done % (total // 100 + 1) == 0:
            bar = "#" * (_BAR_LENGTH * done // total)
            show(f"[{bar:-<{_BAR_LENGTH}}] {done / total:.0%} {doing}")
        yield item
