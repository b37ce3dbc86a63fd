"""Keeps what predictions rest on in the database: marks for pages that were seen, and runs.

Evidence is saved in batches, away from the request. Whenever a sign of life cannot be kept, every
section's run starts again.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from msgspec import json
from sqlalchemy import Connection, bindparam, delete, func, null, select, tuple_, union_all

from ..database.access import Database, number
from ..database.keys import path_key, text_key
from ..database.schema import marks, runs, targets
from ..errors import StoreError
from ..metrics.upkeep import in_batches, taking_turns
from ..request.page import Page
from ..rules.blindness import route_name
from ..rules.predictions import Book, Evidence, Run, keys_of, learn
from ..settings import HOUR_MS, Settings
from ..support.background import Periodic, call_within

MAX_MARKS, MAX_RUNS, MAX_WAITING = 5_000_000, 2_000, 20_000
_COUNTS_PER_FILL = 100
_TARGETS_AT_ONCE = 2_000
_decode_run = json.Decoder(Run).decode


class Books:
    def __init__(
        self, settings: Settings, database: Database, page_at: Callable[[str], Page]
    ) -> None:
        self._settings, self._database, self._page_at = settings, database, page_at
        routes = [route for route in settings.routes if route.answer_unseen]
        self.is_used = settings.enabled and bool(routes)
        # The mark which says that the URLs listed before these routes predicted have been read.
        self._seeded_key, self._is_seeded = text_key(f"seeded {[*map(route_name, routes)]}"), False
        self._waiting: deque[Evidence] = deque()
        self._has_lost = self._is_full = False
        self._added = MAX_MARKS  # since the marks were last counted
        self._saving = threading.Lock()
        self.job = Periodic("save the evidence for predictions", 0.25, self.save)
        site = number(database.site)
        self._my_marks, self._my_runs = marks.c.site == site, runs.c.site == site
        of_marks, of_runs = [f"m{n}" for n in range(6)], [f"r{n}" for n in range(3)]
        one_page = union_all(
            select(runs.c.key, runs.c.run).where(
                self._my_runs,
                runs.c.origin_key == bindparam("origin"),
                runs.c.key.in_([*map(bindparam, of_runs)]),
            ),
            select(marks.c.key, null()).where(
                self._my_marks, marks.c.key.in_([*map(bindparam, of_marks)])
            ),
            select(null(), null()).where(targets.c.path_key == bindparam("path")),
        )
        self._page_sql = database.sql(one_page, "origin", *of_runs, *of_marks, "path")

    def about(self, page: Page) -> Book:
        """In one query. Raises StoreError."""
        keys, path, book = keys_of(page), path_key(self._database.site, page.resource), Book()
        values = keys.origin, *keys.runs, *keys.marks, self._seeded_key, path
        for key, run in self._database.query(self._page_sql, values):
            if run is None:
                book.marks.add(keys.live if key is None else key)  # A target has been alive.
            else:
                book.runs[key] = {keys.origin: _decode_run(run)}
        return book if self._seeded_key in book.marks and not self._has_lost else Book()

    def add(self, evidence: Evidence) -> None:
        if evidence.page.route.answer_unseen and self.is_used:
            if len(self._waiting) < MAX_WAITING:
                self._waiting.append(evidence)
            elif evidence.kind != "dead":
                self._has_lost = True
            self.job.start()

    def end_sections(self) -> None:
        """For when pages may have come that nobody knows by name."""
        if self.is_used:
            self._has_lost = True
            self.job.start()

    def listed(self, urls: Iterable[str]) -> None:
        """Raises StoreError unless they are saved."""
        pages = [page for page in map(self._page_at, urls) if page.route.answer_unseen]
        for some in in_batches(pages):
            self._learn([Evidence("live", page) for page in some])

    def save_soon(self) -> None:
        """For news that every worker needs at once. It waits no longer than for the store."""
        if self._waiting or self._has_lost:
            with contextlib.suppress(StoreError, TimeoutError):
                call_within(self._database.request_timeout_s, "save-evidence", self.save)

    def save(self) -> None:
        # Left to workers that serve crawls: a script that purges may exit at any moment.
        heard_at = 0 if self._is_seeded else max((it.at for it in self._waiting.copy()), default=0)
        if heard_at:
            self._seed(heard_at)
        with self._saving:
            if not ((self._waiting or self._has_lost) and self._database.is_writable()):
                return
            for batch in in_batches(list(self._waiting.copy())):
                self._learn(batch)
                for _ in batch:
                    self._waiting.popleft()
            if self._has_lost:
                with taking_turns(self._database) as connection:
                    self._end_sections(connection)
                self._has_lost = False

    def disagreements(self) -> list[str]:
        """For each route and origin, the last URL for which `exists` was wrong."""
        found = self._database.fetch(select(runs.c.run).where(self._my_runs, runs.c.is_apps))
        return sorted({_decode_run(run).ended_by for (run,) in found} - {""})

    def _seed(self, now: int) -> None:
        """Once for a site, since a walk reports only the URLs that are new to it.

        One worker does it. If that one fails, another tries in the next hour.
        """
        claim = text_key(f"seeding {now // HOUR_MS}", self._seeded_key)
        with taking_turns(self._database) as connection:
            found = self._read(connection, [self._seeded_key, claim], []).marks
            self._is_seeded = self._seeded_key in found
            if found:
                return
            self._add_marks(connection, {claim})
        of_site = select(targets.c.id, targets.c.url).where(targets.c.site == self._database.site)
        in_order, last = of_site.order_by(targets.c.id).limit(_TARGETS_AT_ONCE), -1
        while rows := self._database.fetch(in_order.where(targets.c.id > last)):
            self.listed(row.url for row in rows)
            last = rows[-1].id
        with taking_turns(self._database) as connection:
            self._add_marks(connection, {self._seeded_key})

    def _learn(self, batch: Sequence[Evidence]) -> None:
        keys = [keys_of(evidence.page) for evidence in batch]
        wanted = {k for it in keys for k in it.marks}, {k for it in keys for k in it.runs}

        def changes(connection: Connection) -> tuple[set[int], dict[tuple[int, int], Run | None]]:
            book = self._read(connection, *wanted)
            old_marks, old_runs = book.marks.copy(), _flat(book)
            for evidence in batch:
                learn(self._settings, book, evidence)
            new_runs = _flat(book)
            changed = (at for at in old_runs | new_runs if old_runs.get(at) != new_runs.get(at))
            return book.marks - old_marks, {at: new_runs.get(at) for at in changed}

        # Most evidence is no news, and needs no turn at writing.
        with self._database.read() as connection:
            if not any(changes(connection)):
                return
        with taking_turns(self._database) as connection:
            new_marks, changed = changes(connection)
            self._add_marks(connection, new_marks)
            self._change_runs(connection, changed, {it.exists for it in keys})
            if self._is_full:
                self._end_sections(connection)

    def _read(
        self, connection: Connection, of_marks: Iterable[int], of_runs: Iterable[int]
    ) -> Book:
        among = self._database.backend.among
        found = select(marks.c.key).where(self._my_marks, among(marks.c.key, list(of_marks)))
        book = Book(set(connection.scalars(found)))
        wanted = select(runs).where(self._my_runs, among(runs.c.key, list(of_runs)))
        for row in connection.execute(wanted):
            book.runs.setdefault(row.key, {})[row.origin_key] = _decode_run(row.run)
        return book

    def _add_marks(self, connection: Connection, keys: set[int]) -> None:
        if self._added * _COUNTS_PER_FILL >= MAX_MARKS:
            count = connection.execute(select(func.count()).where(self._my_marks)).scalar_one()
            self._added, self._is_full = 0, count >= MAX_MARKS
        if not self._is_full:
            self._database.insert_all(connection, marks, [{"key": key} for key in keys])
            self._added += len(keys)

    def _change_runs(
        self, connection: Connection, changed: dict[tuple[int, int], Run | None], of_app: set[int]
    ) -> None:
        if not changed:
            return
        place = tuple_(runs.c.key, runs.c.origin_key)
        connection.execute(delete(runs).where(self._my_runs, place.in_(list(changed))))
        rows = [
            {"key": key, "origin_key": origin, "length": run.length}
            | {"is_apps": key in of_app, "run": json.encode(run).decode()}
            for (key, origin), run in changed.items()
            if run is not None
        ]
        self._database.insert_all(connection, runs, rows)
        # Anyone can send any Host, so the shortest runs make room.
        kept = select(*place.clauses).where(self._my_runs).order_by(runs.c.length.desc())
        connection.execute(delete(runs).where(self._my_runs, place.in_(kept.offset(MAX_RUNS))))

    def _end_sections(self, connection: Connection) -> None:
        connection.execute(delete(runs).where(self._my_runs, ~runs.c.is_apps))


def _flat(book: Book) -> dict[tuple[int, int], Run]:
    return {(key, origin): run for key, of in book.runs.items() for origin, run in of.items()}
