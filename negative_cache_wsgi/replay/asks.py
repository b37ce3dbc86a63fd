"""A page's requests, wherever they were recorded, and what they show whatever the window."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from ..metrics.catalog import GAP_BOUNDS_MS
from ..request.crawlers import Crawler
from ..rules.history import is_found

PAGES_SHOWN = 10


class Ask(Struct, array_like=True, gc=False):
    at: int
    status: int  # what the origin said, or would have said
    method: str
    crawler: Crawler | None  # None unless the request is a crawl
    rest_of_line: str = ""  # these two are its page's
    altered: bool = False


class Habits:
    """When crawlers ask again, and which pages come back."""

    def __init__(self, statuses: tuple[int, ...]) -> None:
        self._statuses = statuses
        # By crawler and bucket: the time from a dead answer to its next ask for that page.
        self.gaps: dict[str, Counter[int]] = defaultdict(Counter)
        self.repeats = 0  # dead requests after a page's first, which are all that a window saves
        self.dead_urls = self.returned_urls = 0
        self.most_returned: Counter[str] = Counter()

    def watch(self, asks: Iterable[Ask], url: str = "") -> tuple[int, int]:
        """Takes all of one page's requests. Gives how many were dead, and its returns."""
        told_dead_at: dict[str, int] = {}
        dead = returns = is_dead = 0
        for ask in asks:
            if ask.crawler is None:
                continue
            now, status, name = ask.at, ask.status, ask.crawler.name
            if (before := told_dead_at.pop(name, None)) is not None:
                self.gaps[name][GAP_BOUNDS_MS[bisect_right(GAP_BOUNDS_MS, now - before) - 1]] += 1
            if status in self._statuses:
                told_dead_at[name] = now
                self.repeats += is_dead
                dead, is_dead = dead + 1, True
            elif is_dead and is_found(status):
                returns, is_dead = returns + 1, False
        self.dead_urls += 1
        if returns:
            self.returned_urls += 1
            self.most_returned[url] = returns
            self.most_returned = Counter(dict(self.most_returned.most_common(PAGES_SHOWN)))
        return dead, returns
