"""SQLite in WAL mode, shared by the workers of one host."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.schema import CreateTable

from ..settings.loading import settings_error
from .ownership import create_for_folders_owner

# ON CONFLICT needs 3.24. A walk binds thousands of values at once; before 3.32, 999 may be bound.
_OLDEST = (3, 32)
_BUSY_SLICE_S = 0.01
_POLL_S = 0.001
_LOG_BYTES = 8 << 20
_MAX_LOG_WAIT_S = 1.0
_SETTINGS = ("synchronous = NORMAL", "temp_store = MEMORY", f"journal_size_limit = {_LOG_BYTES}")


class _PatientCursor(sqlite3.Cursor):
    """A read can find the file locked too, while another process makes, recovers or closes it."""

    connection: "_PatientConnection"

    def execute(self, sql: str, values: Any = (), /) -> Any:
        return _wait_while_locked(super().execute, sql, values, self.connection.patience_s)


class _PatientConnection(sqlite3.Connection):
    patience_s: float

    def cursor(self, factory: Any = _PatientCursor) -> Any:
        return super().cursor(factory)


class SQLite:
    engine_url = "sqlite+pysqlite://"
    placeholder = "?"
    max_request_connections = 32

    def __init__(self, path: Path, follows_working_directory: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise settings_error(
                f"'database' needs SQLite {_OLDEST[0]}.{_OLDEST[1]} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Upgrade SQLite, or give a PostgreSQL URL."
            )
        self.follows_working_directory = follows_working_directory
        self.path: Path | None = path
        self._file = path
        self._log, self._log_stuck_at = f"{path}-wal", 0
        self.name = f"the database {path}"

    def connect(self, timeout_s: float, for_requests: bool) -> sqlite3.Connection:
        create_for_folders_owner(self._file)
        connection = sqlite3.connect(
            self._file,
            timeout=timeout_s if for_requests else _BUSY_SLICE_S,
            isolation_level=None,
            check_same_thread=False,
            factory=sqlite3.Connection if for_requests else _PatientConnection,
        )
        if isinstance(connection, _PatientConnection):
            connection.patience_s = timeout_s
        # Any write empties every other connection's cache, and a small one stays in the CPU's.
        cache_kib = 600 if for_requests else 32_000
        try:
            for setting in (*_SETTINGS, f"cache_size = -{cache_kib}"):
                connection.cursor().execute(f"PRAGMA {setting}").close()
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def lock_for_writing(self, connection: Connection, timeout_s: float) -> None:
        self._limit_log(connection.exec_driver_sql, timeout_s)
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def lock_schema(self, connection: Connection, timeout_s: float) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        self.lock_for_writing(connection, timeout_s)
        # SQLite 3.32 lists tables from memory, until a query shows it that they have changed.
        connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()

    def analyse(self, connection: Connection, *tables: Table) -> None:
        """Without statistics, SQLite always takes the index."""

    def use_indexes(self, connection: Connection) -> None:
        """It always does."""

    def stage(self, connection: Connection, table: Table, rows: Sequence[Any]) -> None:
        connection.execute(CreateTable(table, if_not_exists=True))
        connection.execute(table.delete())
        # One statement: executemany would win back the GIL for each row, with the database locked.
        one_row = f"({','.join('?' * len(table.c))})"
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} VALUES {','.join([one_row] * len(rows))}",
            tuple(chain.from_iterable(rows)),
        )

    def among(self, column: Any, ids: Sequence[int]) -> Any:
        return column.in_(ids)

    def write(
        self, execute: Any, statement: str, values: tuple[Any, ...], timeout_s: float
    ) -> bool:
        # SQLite's own wait backs off, and would miss the short gaps between a walk's transactions.
        execute("PRAGMA busy_timeout = 0").fetchall()
        try:
            self._limit_log(execute, timeout_s)
            return bool(_wait_while_locked(execute, statement, values, timeout_s).rowcount)
        finally:
            execute(f"PRAGMA busy_timeout = {int(timeout_s * 1000)}").fetchall()

    def insert(self, table: Table) -> Any:
        return insert(table)

    def _limit_log(self, execute: Callable[[str], Any], timeout_s: float) -> None:
        """Holds a writer back while the log is too long: it restarts only when all of them pause.

        A long read pins the log. Writers then go on, and try again when it has grown as much again.
        """
        give_up_at = time.monotonic() + min(timeout_s / 2, _MAX_LOG_WAIT_S)
        while (size := self._log_size()) > _LOG_BYTES:
            if 0 <= size - self._log_stuck_at < _LOG_BYTES:
                return
            ((busy, _, _),) = execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
            if not busy:
                return
            if time.monotonic() > give_up_at:
                self._log_stuck_at = size
                return
            time.sleep(_POLL_S)

    def _log_size(self) -> int:
        try:
            return os.stat(self._log).st_size
        except FileNotFoundError:
            return 0


def _wait_while_locked(execute: Any, statement: str, values: Any, timeout_s: float) -> Any:
    # Waits in Python: SQLite's own wait would stop every greenlet of a gevent worker.
    give_up_at = time.monotonic() + timeout_s
    while True:
        try:
            return execute(statement, values)
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > give_up_at:
                raise
        time.sleep(_POLL_S)
