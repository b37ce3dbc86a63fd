"""Sorts requests by page and time on disk, so that memory does not grow with the lines."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from .errors import ReplayError

# The page's URL, the time, the status, the method, the client, and the page's carrier.
# The client is a crawler's number, or a User-Agent that has not been looked up yet.
Row = tuple[str, int, int, str, int | str, str]


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("PRAGMA temp_store = FILE")
        connection.execute("PRAGMA cache_size = -8192")
        connection.execute("CREATE TABLE requests (url, at, status, method, client, carrier)")

    def add(self, rows: Iterable[Row]) -> None:
        self._connection.executemany("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)", rows)

    def of_dead_pages(self, statuses: tuple[int, ...]) -> Iterator[Row]:
        """The requests for pages that were ever dead. Ties keep the order in which they came."""
        marks = ", ".join("?" * len(statuses))
        return self._connection.execute(
            "SELECT * FROM requests"
            f" WHERE url IN (SELECT url FROM requests WHERE status IN ({marks}))"
            " ORDER BY url, at, rowid",
            statuses,
        )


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
