"""Picks out the requests that the cache would look up, and hands them back page by page.

Naming a crawler and a page is the slow part, and only pages that were ever dead matter. So `add`
just holds the lines and marks dead paths, and `sift` does that work for the lines on those paths.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from urllib.parse import unquote

from msgspec.structs import replace

from ..request.crawlers import MAX_AGENT_LENGTH, Crawler, Crawlers
from ..request.page import Pages
from ..request.urls import unescape_octets
from ..rules.clients import Scope, is_crawl
from ..settings import Settings
from .logs import Line
from .spool import Row, Spool

# For a log without hosts. No sitemap names it, so the guard matches by path.
NO_HOST = "log.invalid"

Kind = tuple[int, str, Crawler]  # the status, the method, and who asked
Ask = tuple[int, Kind, str]  # with its time before it, and the page's carrier after it

_REMEMBERED = 8192
_LONG_TARGET = 512
_MARKS = 1 << 22
_ABSOLUTE = re.compile(r"(?is)(https?://[^/?]*)/?(.*)")


class Traffic:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._bypass = Scope(replace(settings, enabled=True)).bypass
        self._statuses, self._spool = settings.statuses, spool
        self._identify = Crawlers(settings).identify
        self._pages = Pages(settings)
        self._met: set[str] = set()
        self._people: set[str] = set()
        # A prerender service spells one page in many paths, so there every line counts.
        self._marks = bytearray([bool(settings.page_url)]) * _MARKS
        self._kinds: list[Kind] = []
        self._numbers: dict[Kind, int] = {}
        self.span: tuple[int, ...] = ()  # the first time and the last
        self.dead_requests: Counter[str] = Counter()  # by the crawler's name
        self.not_looked_up = 0  # those that are off the cached routes, or have credentials

    def add(self, lines: list[Line]) -> None:
        times = [line.at for line in lines] + list(self.span)
        self.span = min(times), max(times)
        lines = [line for line in lines if not line.from_edge]
        people, statuses = self._people, self._statuses
        if len(self._met) < _REMEMBERED:
            agents = {line.agent for line in lines if len(line.agent) < MAX_AGENT_LENGTH}
            people.update(agent for agent in agents - self._met if not self._identify(agent))
            self._met |= agents
        reads = [line for line in lines if line.agent not in people]
        for target in {line.target for line in reads if line.status in statuses}:
            self._marks[_mark(target)] = True
        self._spool.hold(reads)

    def sift(self) -> Iterator[int]:
        """Call after the last `add`. Yields the size of each batch as it is done."""
        marks, statuses = self._marks, self._statuses
        kind_of = lru_cache(_REMEMBERED)(self._kind)
        remembered_place = lru_cache(_REMEMBERED)(self._place)
        for lines in self._spool.held():
            rows: list[Row] = []
            dead = []
            for line in lines:
                is_dead = line.status in statuses
                if not (is_dead or marks[_mark(line.target)]):
                    continue
                kind = kind_of(line.status, line.method, line.agent[:MAX_AGENT_LENGTH])
                if kind is None:
                    continue
                if is_dead:
                    dead.append(kind)
                place_of = remembered_place if len(line.target) < _LONG_TARGET else self._place
                if line.anonymous and (place := place_of(line.host, line.target)):
                    rows.append((place[0], line.at, kind, place[1]))
                elif is_dead:
                    self.not_looked_up += 1
            for kind, requests in Counter(dead).items():
                self.dead_requests[self._kinds[kind][2].name] += requests
            self._spool.add(rows)
            yield len(lines)

    def by_page(self) -> Iterator[tuple[str, Iterator[Ask]]]:
        """Each page that was ever dead, and a few others, with its requests in order of time."""
        kinds = self._kinds
        for url, rows in groupby(self._spool.in_order(), itemgetter(0)):
            yield url, ((at, kinds[kind], carrier) for _, at, kind, carrier in rows)

    def _kind(self, status: int, method: str, agent: str) -> int | None:
        crawler = self._identify(agent)
        # Credentials are judged line by line, so that the lines that have them can be counted.
        if crawler is None or not is_crawl(crawler, method, anonymous=True):
            return None
        kind = status, method, crawler
        if kind not in self._numbers:
            self._numbers[kind] = len(self._kinds)
            self._kinds.append(kind)
        return self._numbers[kind]

    def _place(self, host: str, target: str) -> tuple[str, str] | None:
        """The URL and the carrier of the page, if it is on a cached route."""
        if target[:1] != "/":
            host, target = _split_absolute(target)
        scheme, _, authority = host.rpartition("://")
        raw = target if target.isascii() else target.encode().decode("latin-1")
        path, _, query = raw.partition("?")
        page = path and self._pages.of_request(
            {
                "wsgi.url_scheme": scheme or ("https" if host[-4:] == ":443" else "http"),
                "HTTP_HOST": authority or NO_HOST,
                "RAW_URI": raw,
                "PATH_INFO": unescape_octets(path) if "%" in path else path,
                "QUERY_STRING": query,
            }
        )
        return (page.url, page.carrier) if page and not self._bypass(page) else None


def _split_absolute(target: str) -> tuple[str, str]:
    """Some logs give the whole URL. Both parts are empty for a target such as "*"."""
    absolute = _ABSOLUTE.match(target)
    return (absolute[1], "/" + absolute[2]) if absolute else ("", "")


def _mark(target: str) -> int:
    """The same for all spellings of a page. Pages that share a mark cost time, and nothing else."""
    path = (target if target[:1] == "/" else _split_absolute(target)[1]).partition("?")[0]
    return hash(unquote(path) if "%" in path else path) % _MARKS
