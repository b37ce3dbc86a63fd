"""Picks out the requests that the cache would look up, and hands them back page by page."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter

from ..bots import MAX_AGENT_LENGTH, Crawler, Crawlers
from ..page import Pages
from ..settings import Settings
from ..urls import unescape_octets
from .line import Line
from .spool import Row, Spool

# For a log without hosts. No sitemap names it, so the guard matches by path.
NO_HOST = "log.invalid"

# The time, the status, the method, the crawler, and what requests must share to share an entry.
Ask = tuple[int, int, str, Crawler, tuple[bool, str]]

_REMEMBERED = 8192
_NOT_A_CRAWLER = -1
_ABSOLUTE = re.compile(r"(?is)(https?://[^/?]*)/?(.*)")
_time_of = attrgetter("at")


class Traffic:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._statuses, self._spool = settings.statuses, spool
        self._identify = Crawlers(settings).identify
        self._pages = Pages(settings)
        self._place = lru_cache(_REMEMBERED)(self._find_place)
        self._crawlers: list[Crawler] = []
        self._numbers: dict[Crawler, int] = {}
        self._agents: dict[str, int] = {}
        self._dead_by_number: Counter[int] = Counter()
        self.span: tuple[int, ...] = ()  # the first time and the last
        self.not_looked_up = 0  # dead requests that are off the cached routes, or have credentials

    @property
    def dead_requests(self) -> Counter[str]:
        """By the crawler's name."""
        by_name: Counter[str] = Counter()
        for number, dead in self._dead_by_number.items():
            by_name[self._crawlers[number].name] += dead
        return by_name

    def add(self, lines: list[Line]) -> None:
        times = [*self.span, *map(_time_of, lines)]
        self.span = min(times), max(times)
        rows: list[Row] = []
        dead_clients = []
        statuses, agents, place_of = self._statuses, self._agents, self._place
        for line in lines:
            client: int | str | None = agents.get(line.agent)
            if client == _NOT_A_CRAWLER or line.method not in ("GET", "HEAD"):
                continue
            dead = line.status in statuses
            if client is None:
                client = self._meet(line.agent[:MAX_AGENT_LENGTH], dead)
                if client == _NOT_A_CRAWLER:
                    continue
            if dead:
                dead_clients.append(int(client))
            if line.anonymous and (place := place_of(line.host, line.target)):
                rows.append((place[0], line.at, line.status, line.method, client, place[1]))
            elif dead:
                self.not_looked_up += 1
        self._dead_by_number.update(dead_clients)
        self._spool.add(rows)

    def by_page(self) -> Iterator[tuple[str, Iterator[Ask]]]:
        """Each page that was ever dead, with its requests in order of time."""
        for url, rows in groupby(self._spool.of_dead_pages(self._statuses), itemgetter(0)):
            yield url, self._asks(rows)

    def _asks(self, rows: Iterator[Row]) -> Iterator[Ask]:
        crawlers = self._crawlers
        for _, at, status, method, client, carrier in rows:
            crawler = self._identify(client) if isinstance(client, str) else crawlers[client]
            if crawler:
                yield at, status, method, crawler, (crawler.mobile, carrier)

    def _meet(self, agent: str, needed_now: bool) -> int | str:
        """Looking a User-Agent up is slow, so in a flood it waits until its page proves dead."""
        has_room = len(self._agents) < _REMEMBERED
        if not (has_room or needed_now):
            return agent
        crawler = self._identify(agent)
        if crawler and crawler not in self._numbers:
            self._numbers[crawler] = len(self._crawlers)
            self._crawlers.append(crawler)
        number = self._numbers[crawler] if crawler else _NOT_A_CRAWLER
        if has_room:
            self._agents[agent] = number
        return number

    def _find_place(self, host: str, target: str) -> tuple[str, str] | None:
        """The URL and the carrier of the page, if it is on a cached route."""
        if target[:1] != "/":
            if not (absolute := _ABSOLUTE.match(target)):
                return None
            host, target = absolute[1], "/" + absolute[2]
        scheme, _, authority = host.rpartition("://")
        raw = target if target.isascii() else target.encode().decode("latin-1")
        path, _, query = raw.partition("?")
        page = self._pages.of_request(
            {
                "wsgi.url_scheme": scheme or ("https" if host.endswith(":443") else "http"),
                "HTTP_HOST": authority or NO_HOST,
                "RAW_URI": raw,
                "PATH_INFO": unescape_octets(path) if "%" in path else path,
                "QUERY_STRING": query,
            }
        )
        return (page.url, page.carrier) if page and page.route.negative_cache else None
