"""Picks out the requests that the cache would act on, and hands them back page by page.

Naming a crawler and a page is the slow part, and only pages that were ever dead matter. So `add`
just holds the lines and marks dead paths, and `sift` does that work for the lines on those paths.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from ..request.crawlers import MAX_AGENT_LENGTH, Crawler, Crawlers
from ..rules.clients import is_crawl, is_sighting, is_write
from ..rules.history import is_found, is_live
from ..settings import Settings
from .asks import Ask, without_detours
from .logs import Line
from .places import Places, has_host, path_of
from .spool import Row, Spool

_Kind = tuple[int, str, Crawler | None]  # the status, the method, and whose crawl it is

_REMEMBERED = 8192
_MARKS = 1 << 22


class Traffic:
    def __init__(self, settings: Settings, spool: Spool, pages_only: bool) -> None:
        self._statuses, self._spool = settings.statuses, spool
        self._identify = Crawlers(settings).identify
        self._places = Places(settings, pages_only)
        # A prerender service spells one page in many paths, so there every line counts.
        # Paths that share a mark cost time, and nothing else.
        self._marks = bytearray([bool(settings.page_url)]) * _MARKS
        self._kinds: list[_Kind] = []
        self._numbers: dict[_Kind, int] = {}
        self._number_of = lru_cache(_REMEMBERED)(self._number)
        self.span: tuple[int, ...] = ()  # the first time and the last
        self.dead_requests: Counter[str] = Counter()  # by the crawler's name
        self.not_looked_up = 0  # those that are off the cached routes, or have credentials

    def add(self, lines: list[Line]) -> None:
        times = [line.at for line in lines] + list(self.span)
        self.span = min(times), max(times)
        statuses, identify = self._statuses, self._identify
        lines = [line for line in lines if not line.from_edge]
        for target in {
            line.target
            for line in lines
            if line.status in statuses and identify(line.agent[:MAX_AGENT_LENGTH])
        }:
            self._marks[hash(path_of(target)) % _MARKS] = True
        self._spool.hold(lines)

    def sift(self) -> Iterator[int]:
        """Call after the last `add`. Yields the size of each batch as it is done."""
        statuses, kinds, place_of = self._statuses, self._kinds, self._places.of
        for lines in self._spool.held():
            rows: list[Row] = []
            dead, files = [], []
            for line in self._marked(lines):
                agent = line.agent[:MAX_AGENT_LENGTH]
                kind = reader = self._number_of(line.status, line.method, agent)
                if not line.anonymous:
                    kind = self._number_of(line.status, line.method, None)
                url, carrier, altered, is_file = place_of(line.host, line.target)
                is_dead = line.status in statuses and kinds[reader][2] is not None
                if is_file:
                    files += [url] * is_dead
                    continue
                if url:
                    rows.append((url, line.at, kind, carrier, altered))
                if is_dead:
                    dead.append(reader)
                    self.not_looked_up += not (url and line.anonymous)
            for kind, requests in Counter(dead).items():
                if crawler := kinds[kind][2]:
                    self.dead_requests[crawler.name] += requests
            self._spool.add(rows, files)
            yield len(lines)

    def by_page(self, only_once_alive: bool = False) -> Iterator[tuple[str, Iterable[Ask]]]:
        """Each page that was ever dead, and a few others, with its requests in order of time."""
        kinds = self._kinds
        alive = [n for n, (status, _, crawler) in enumerate(kinds) if crawler and is_live(status)]
        has_redirects = any(is_found(status) and not is_live(status) for status, _, _ in kinds)
        in_order = self._spool.in_order(alive if only_once_alive else None)
        for url, rows in groupby(in_order, itemgetter(0)):
            asks: Iterable[Ask] = (
                Ask(at, status, method, crawler, carrier, altered)
                for _, at, kind, carrier, altered in rows
                for status, method, crawler in [kinds[kind]]
            )
            if has_redirects and not has_host(url):
                asks = without_detours(asks, self._statuses)
            yield url, asks

    def other_live_crawls(self) -> Iterator[int]:
        """When a crawler got a page on a cached route that `by_page` leaves out."""
        marks, kinds = self._marks, self._kinds
        for lines in self._spool.held():
            for line in lines:
                if is_live(line.status) and line.method == "GET" and line.anonymous:
                    kind = self._number_of(line.status, "GET", line.agent[:MAX_AGENT_LENGTH])
                    if kinds[kind][2]:
                        path = path_of(line.target)
                        if not marks[hash(path) % _MARKS] and self._places.is_cached(path):
                            yield line.at

    def _marked(self, lines: list[Line]) -> list[Line]:
        marks = self._marks
        return [line for line in lines if marks[hash(path_of(line.target)) % _MARKS]]

    def _number(self, status: int, method: str, agent: str | None) -> int:
        crawler = None if agent is None else self._identify(agent)
        # A client may send any word as its method, and the kinds must stay few.
        known = "OPTIONS" if not is_sighting(method) else "POST" if is_write(method) else method
        kind = status, known, crawler if is_crawl(crawler, method, anonymous=True) else None
        if kind not in self._numbers:
            self._numbers[kind] = len(self._kinds)
            self._kinds.append(kind)
        return self._numbers[kind]
