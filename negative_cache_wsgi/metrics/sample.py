"""A dry run's requests for a sample of pages, from which `report` judges other windows.

A page is sampled if the digest of its URL is at most the site's `last_key`, so all workers pick
the same pages and each page's history is whole. As the table fills, that key is lowered.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, delete, func, select

from ..database.access import Database
from ..database.keys import text_key
from ..database.schema import sampled_requests, samples
from ..request.page import Page
from ..rules.clients import is_write
from ..rules.decisions import GuardSays
from ..rules.history import JUST_MS
from ..settings import DAY_MS, HOUR_MS, Settings
from .journal import Event
from .upkeep import HIGHEST_KEY, TrimSchedule, agreed_time, in_batches, taking_turns

MAX_REQUESTS = 50_000
KEPT_MS = 366 * DAY_MS
_KEPT_BY_A_TRIM = 0.75
_MAX_UNSAVED = 20_000
_MAX_VISITED = 5_000

_request = sampled_requests.c


class Request(Struct, gc=False):
    """A row of `schema.sampled_requests`. A trim reads only the first five columns."""

    id: int
    page_key: int
    at: int
    status: int
    crawler: str | None
    method: str = ""
    mobile: bool = False
    is_excluded: bool = False
    altered: bool = False
    carrier_key: int = 0


_COLUMNS = [_request[name] for name in Request.__struct_fields__]


class Drawn(NamedTuple):
    first_ms: int
    last_ms: int
    share: float  # of all pages
    pages: list[list[Request]]  # each one that was ever dead, with its requests in order of time


class Sample:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        guard: Callable[[Page], GuardSays],
        now: Callable[[], int],
    ) -> None:
        self._settings, self._guard, self._now = settings, guard, now
        self._database, self._site = database, database.site
        self._last_key, self._has_traffic = HIGHEST_KEY, False
        self._unsaved: deque[dict[str, Any]] = deque(maxlen=_MAX_UNSAVED)
        self._visited: dict[int, tuple[int, bool]] = {}
        self._trims = TrimSchedule(MAX_REQUESTS)

    def take(self, batch: list[Event]) -> None:
        # An armed cache does not see what the origin would have said to the requests it answers.
        if not (batch and self._settings.dry_run):
            return
        self._has_traffic = True
        is_clear: dict[int, bool] = {}
        for event in batch:
            key = text_key(event.page.url, self._site)
            if key > self._last_key or not self._is_news(key, event):
                continue
            if key not in is_clear:
                is_clear[key] = self._guard(event.page) == "clear"
            if is_clear[key]:
                self._unsaved.append(self._row(key, event))

    def save(self) -> None:
        if not (self._has_traffic or self._unsaved):
            return
        with self._database.read() as connection:
            self._last_key, self._has_traffic = self._stored_last_key(connection), False
        for rows in in_batches(list(self._unsaved)):
            with taking_turns(self._database) as connection:
                self._last_key = self._stored_last_key(connection)
                sampled = [row for row in rows if row["page_key"] <= self._last_key]
                self._database.insert_all(connection, sampled_requests, sampled)
            self._trims.wrote(len(sampled))
            for _ in rows:
                self._unsaved.popleft()
        if self._trims.is_due(now := self._now()):
            self._trim(agreed_time(self._database, now))
            self._trims.done(now)

    def draw(self) -> Drawn | None:
        """None if it has no dead page."""
        with self._database.read() as connection:
            rows = self._in_order(connection, _COLUMNS)
            # Read last, since a trim lowers it before it deletes.
            last_key = self._stored_last_key(connection)
        # A worker whose clock is far ahead must not stretch the time that is covered.
        now = self._now()
        rows = [row for row in _recent(rows, now) if row.at < now + DAY_MS]
        pages = [
            page
            for page in _by_page(rows)
            if page[0].page_key <= last_key and any(map(self._is_dead, page))
        ]
        times, share = [row.at for row in rows], (last_key + 1) / (HIGHEST_KEY + 1)
        return Drawn(min(times), max(times), share, pages) if pages else None

    def restart(self) -> None:
        """Forgets the requests, and samples every page again."""
        with taking_turns(self._database) as connection:
            connection.execute(delete(sampled_requests).where(_request.site == self._site))
            connection.execute(delete(samples).where(samples.c.site == self._site))

    def _is_dead(self, row: Request) -> bool:
        return row.status in self._settings.statuses

    def _is_news(self, key: int, event: Event) -> bool:
        if event.crawler:
            self._visited.pop(key, None)
            return not (event.snapshot and event.status in self._settings.statuses)
        # This may be a crawler's own HEAD again, which another window would have answered.
        if event.method == "HEAD":
            return False
        # People may ask far more often than crawlers, and a page can only be put in doubt once.
        visit = event.at // HOUR_MS, is_write(event.method)
        if self._visited.get(key) == visit:
            return False
        if len(self._visited) >= _MAX_VISITED:
            self._visited.clear()
        self._visited[key] = visit
        return True

    def _row(self, key: int, event: Event) -> dict[str, Any]:
        crawler, page = event.crawler, event.page
        return {
            "page_key": key,
            "at": event.at,
            "status": event.status,
            "method": "POST" if is_write(event.method) else event.method,
            "crawler": crawler.name if crawler else None,
            "mobile": bool(crawler and crawler.mobile),
            "is_excluded": bool(crawler and crawler.excluded),
            "altered": page.altered,
            "carrier_key": text_key(page.rest_of_line) if page.rest_of_line else 0,
        }

    def _trim(self, now: int) -> None:
        """Makes room: first from requests that no window needs, and then by sampling fewer."""
        size = select(func.count(), func.min(_request.at)).where(_request.site == self._site)
        with self._database.read() as connection:
            stored, oldest = connection.execute(size).one()
            if not stored or (stored <= MAX_REQUESTS and oldest >= now - KEPT_MS - DAY_MS):
                return
            rows = self._in_order(connection, _COLUMNS[:5])
        kept = [row for page in _by_page(_recent(rows, now)) for row in self._needed(page)]
        room = int(MAX_REQUESTS * _KEPT_BY_A_TRIM)
        if len(kept) > room:
            last_key = kept[room].page_key - 1
            kept = [row for row in kept if row.page_key <= last_key]
            higher = samples.c.site == self._site, samples.c.last_key > last_key
            with taking_turns(self._database) as connection:
                connection.execute(samples.update().where(*higher).values(last_key=last_key))
        for some in in_batches(sorted({row.id for row in rows} - {row.id for row in kept})):
            with taking_turns(self._database) as connection:
                connection.execute(delete(sampled_requests).where(_request.id.in_(some)))

    def _needed(self, page: list[Request]) -> Iterator[Request]:
        """From a day before the page was first dead, and without doubts on top of doubts."""
        dead_at = next((row.at for row in page if self._is_dead(row)), None)
        if dead_at is None:
            return
        is_doubted = False
        for row in page:
            if self._is_dead(row):
                dead_at, is_doubted = row.at, False
            if row.at >= dead_at - JUST_MS and (row.crawler or not is_doubted):
                yield row
            # For up to a day after a 404, a window may take no notice of a person's 200.
            is_doubted |= not row.crawler and row.at - dead_at >= DAY_MS

    def _in_order(self, connection: Connection, columns: list[Any]) -> list[Request]:
        order = _request.page_key, _request.at, _request.id
        query = select(*columns).where(_request.site == self._site).order_by(*order)
        return list(starmap(Request, connection.execute(query)))

    def _stored_last_key(self, connection: Connection) -> int:
        key = connection.scalar(select(samples.c.last_key).where(samples.c.site == self._site))
        return HIGHEST_KEY if key is None else int(key)


def _recent(rows: list[Request], now: int) -> list[Request]:
    return [row for row in rows if row.at >= now - KEPT_MS]


def _by_page(rows: Sequence[Request]) -> Iterator[list[Request]]:
    return (list(page) for _, page in groupby(rows, attrgetter("page_key")))
