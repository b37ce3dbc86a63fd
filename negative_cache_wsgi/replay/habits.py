"""What the log shows whatever the window: when crawlers ask again, and which pages come back."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from heapq import nlargest

from ..metrics.catalog import GAP_BOUNDS_MS
from ..rules.history import is_found
from .asks import Ask

PAGES_SHOWN = 10
_PAGES_HELD = 1000


class Ranking:
    """The URLs with the highest counts."""

    def __init__(self) -> None:
        self.pages = 0
        self._best: list[tuple[str, int]] = []

    def add(self, url: str, count: int) -> None:
        self.pages += 1
        self._best.append((url, count))
        if len(self._best) > _PAGES_HELD:
            self._best = self.top()

    def top(self) -> list[tuple[str, int]]:
        return nlargest(PAGES_SHOWN, self._best, key=lambda ranked: ranked[1])


class Habits:
    def __init__(self, statuses: tuple[int, ...]) -> None:
        self._statuses = statuses
        # By crawler and bucket: the time from a dead answer to its next ask for that page.
        self.gaps: dict[str, Counter[int]] = defaultdict(Counter)
        self.repeats = 0  # dead requests after a page's first, which are all that can be saved
        self.turn_page()

    def turn_page(self) -> None:
        self.dead_requests = self.returns = 0
        self._is_dead = False
        self._told_dead_at: dict[str, int] = {}

    def watch(self, asks: Iterable[Ask]) -> None:
        statuses, gaps, told_dead_at = self._statuses, self.gaps, self._told_dead_at
        for ask in asks:
            if ask.crawler is None:
                continue
            now, status, name = ask.at, ask.status, ask.crawler.name
            if (before := told_dead_at.pop(name, None)) is not None:
                gaps[name][GAP_BOUNDS_MS[bisect_right(GAP_BOUNDS_MS, now - before) - 1]] += 1
            if status in statuses:
                told_dead_at[name] = now
                self.dead_requests += 1
                self.repeats += self._is_dead
                self._is_dead = True
            elif self._is_dead and is_found(status):
                self.returns += 1
                self._is_dead = False
