"""Holds and sorts requests on disk, so that memory does not grow with the lines."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Generic, Literal, NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from ..errors import ReplayError
from .asks import Ask

# The cache acts only on "page". "passed" goes by it without a look; "unseen" never reached it.
Role = Literal["page", "file", "passed", "unseen"]

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -32768;
    CREATE TABLE requests (
        at, status, is_crawl, ask, url, key, role, dead_for, is_vague, from_shield, request_id);
    CREATE UNIQUE INDEX logged_once ON requests (at, request_id, url) WHERE request_id != '';
"""
_DEAD_PAGES = "SELECT url FROM requests WHERE role = 'page' AND dead_for NOT NULL"

_Value = TypeVar("_Value")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Ask).decode


class Row(NamedTuple):
    ask: Ask
    url: str
    key: int  # the same for all spellings of the page, on all hosts
    role: Role
    dead_for: str | None  # the name of the crawler, if one got a dead status
    is_vague: bool  # the log lacks the scheme or the host
    from_shield: bool
    request_id: str


def number_of(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) >> 1


class Spool:
    """At one time, a page's requests keep their order. Pages come in one that no file changes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.sql = connection
        connection.executescript(_SCHEMA)

    def add(self, rows: Iterable[Row]) -> None:
        self.sql.executemany(
            "INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            ((x.at, x.status, int(bool(x.crawler)), _encode(x), *on) for x, *on in rows),
        )

    def __len__(self) -> int:
        return int(self.sql.execute("SELECT total(role = 'page') FROM requests").fetchone()[0])

    def by_time(self) -> Iterator[tuple[str, Ask, int]]:
        """All that the cache would act on, with the URL and its key."""
        return self._asks("TRUE", "at, key")

    def by_page(self) -> Iterator[tuple[str, Iterator[Ask]]]:
        """Each page that a crawler ever found dead, with its requests in order of time."""
        for url, rows in groupby(self._asks(f"url IN ({_DEAD_PAGES})", "url, at"), itemgetter(0)):
            yield url, map(itemgetter(1), rows)

    def _asks(self, where: str, order: str) -> Iterator[tuple[str, Ask, int]]:
        query = f"SELECT url, ask, key FROM requests WHERE role = 'page' AND {where}"
        for url, ask, key in self.sql.execute(f"{query} ORDER BY {order}, rowid"):
            yield url, _decode(ask), key

    def dead_requests(self, *roles: Role, by: str = "dead_for", most: int = -1) -> dict[str, int]:
        """Counts them for each crawler, or `by` another column. The highest count is first."""
        query = f"""
            SELECT {by}, count(*) FROM requests
            WHERE dead_for NOT NULL AND role IN ({", ".join("?" * len(roles))})
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?"""
        return dict(self.sql.execute(query, [*roles, most]))


class Shelf(Generic[_Value]):
    """Values on disk, of which one at a time is out to be changed."""

    def __init__(self, spool: Spool, table: str, blank: _Value, kind: type[_Value]) -> None:
        self._execute, self._table = spool.sql.execute, table
        self._execute(f"CREATE TABLE IF NOT EXISTS {table} (key INTEGER PRIMARY KEY, value)")
        self._execute(f"DELETE FROM {table}")
        self._key, self._out, self._decode = 0, blank, msgspec.msgpack.Decoder(kind).decode
        self._blank = self._stored = _encode(blank)

    def take(self, key: int) -> _Value:
        if (changed := _encode(self._out)) != self._stored:
            self._execute(f"REPLACE INTO {self._table} VALUES (?, ?)", [self._key, changed])
        row = self._execute(f"SELECT value FROM {self._table} WHERE key = ?", [key]).fetchone()
        self._stored = row[0] if row else self._blank
        self._key, self._out = key, self._decode(self._stored)
        return self._out


@contextmanager
def temporary_spool() -> Iterator[Spool]:
    try:
        # SQLite deletes a database without a name, even if the process is killed.
        with closing(sqlite3.connect("")) as connection:
            yield Spool(connection)
    except sqlite3.OperationalError as error:
        raise ReplayError(
            f"Could not sort the log on disk: {error}. Point TMPDIR at a folder with more room."
        ) from error
