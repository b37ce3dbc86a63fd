"""Holds and sorts requests on disk, so that memory does not grow with the lines."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import msgspec

from .errors import ReplayError
from .logs import Line
from .outages import Sign

# The page's URL, the time, the number of the kind of request, and the page's carrier and `altered`.
Row = tuple[str, int, int, str, bool]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Line]).decode


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("PRAGMA temp_store = FILE")
        connection.execute("PRAGMA cache_size = -8192")
        connection.execute("CREATE TABLE batches (lines)")
        connection.execute("CREATE TABLE requests (url, at, kind, carrier, altered)")
        connection.execute("CREATE TABLE files (url)")
        connection.execute("CREATE TABLE signs (at, fell, fell_at)")

    def hold(self, lines: list[Line]) -> None:
        self._connection.execute("INSERT INTO batches VALUES (?)", [_encode(lines)])

    def held(self) -> Iterator[list[Line]]:
        for (lines,) in self._connection.execute("SELECT lines FROM batches ORDER BY rowid"):
            yield _decode(lines)

    def add(self, rows: Iterable[Row], files: Iterable[str]) -> None:
        self._connection.executemany("INSERT INTO requests VALUES (?, ?, ?, ?, ?)", rows)
        self._connection.executemany("INSERT INTO files VALUES (?)", zip(files))

    def in_order(self, kinds: list[int] | None) -> Iterator[Row]:
        """By page and time; ties keep the order in which they came.

        With `kinds`, only the pages that had one of those kinds of request.
        """
        pages = f"SELECT url FROM requests WHERE kind IN ({', '.join(map(str, kinds or ()))})"
        where = "" if kinds is None else f"WHERE url IN ({pages})"
        return self._connection.execute(f"SELECT * FROM requests {where} ORDER BY url, at, rowid")

    def files(self, most: int) -> tuple[int, list[tuple[str, int]]]:
        """How many requests there were, and the files with the most."""
        (total,) = self._connection.execute("SELECT count(*) FROM files").fetchone()
        top = "SELECT url, count(*) FROM files GROUP BY url ORDER BY 2 DESC, url LIMIT ?"
        return total, self._connection.execute(top, [most]).fetchall()

    def add_signs(self, signs: Iterable[Sign]) -> None:
        self._connection.executemany("INSERT INTO signs VALUES (?, ?, ?)", signs)

    def signs(self) -> Iterator[Sign]:
        return self._connection.execute("SELECT * FROM signs ORDER BY at, rowid")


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
