"""A page's requests, wherever they were recorded, and what they show whatever the window."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from ..metrics.catalog import GAP_BOUNDS_MS
from ..request.crawlers import Crawler
from ..rules.history import is_found


class Ask(Struct, array_like=True, gc=False):
    at: int
    status: int  # what the origin said, or would have said
    method: str
    crawler: Crawler | None  # None unless the request is a crawl
    carrier: str = ""  # these two are its page's
    altered: bool = False


class Habits:
    """When crawlers ask again, and which pages come back."""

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
