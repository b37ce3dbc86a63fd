"""Holds and sorts requests on disk, so that memory does not grow with the lines."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import msgspec

from .errors import ReplayError
from .logs import Line

# The page's URL, the time, the number of the kind of request, and the page's carrier.
Row = tuple[str, int, int, str]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Line]).decode


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("PRAGMA temp_store = FILE")
        connection.execute("PRAGMA cache_size = -8192")
        connection.execute("CREATE TABLE batches (lines)")
        connection.execute("CREATE TABLE requests (url, at, kind, carrier)")

    def hold(self, lines: list[Line]) -> None:
        self._connection.execute("INSERT INTO batches VALUES (?)", [_encode(lines)])

    def held(self) -> Iterator[list[Line]]:
        for (lines,) in self._connection.execute("SELECT lines FROM batches ORDER BY rowid"):
            yield _decode(lines)

    def add(self, rows: Iterable[Row]) -> None:
        self._connection.executemany("INSERT INTO requests VALUES (?, ?, ?, ?)", rows)

    def in_order(self) -> Iterator[Row]:
        """By page and time. Ties keep the order in which they came."""
        return self._connection.execute("SELECT * FROM requests ORDER BY url, at, rowid")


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
