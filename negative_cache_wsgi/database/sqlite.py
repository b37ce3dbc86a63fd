"""SQLite in WAL mode, shared by the workers of one host."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, Table
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.schema import CreateTable

from ..settings.loading import settings_error
from . import forks
from .ownership import create_for_folders_owner

# ON CONFLICT needs 3.24. A walk binds thousands of values at once; before 3.32, 999 may be bound.
_OLDEST = (3, 32)
_POLL_S = 0.001
_LOG_BYTES = 8 << 20
_MAX_LOG_WAIT_S = 1.0
_RESTART_LOG = "PRAGMA wal_checkpoint(RESTART)"
# Any write empties every other connection's cache, and a small one stays in the CPU's.
_SMALL_CACHE, _LARGE_CACHE = "cache_size = -600", "cache_size = -32000"
_SETTINGS = ("synchronous = NORMAL", "temp_store = MEMORY", f"journal_size_limit = {_LOG_BYTES}")


class _PatientCursor(sqlite3.Cursor):
    connection: "_Session"

    def execute(self, sql: str, values: Any = (), /) -> Any:
        return self.connection.wait_while_locked(super().execute, sql, values)


class _Session(sqlite3.Connection):
    patience_s: float
    server: bytes
    core: Connection

    def __init__(self, file: Path) -> None:
        super().__init__(file, timeout=0, isolation_level=None, check_same_thread=False)
        self.bare = sqlite3.Cursor(self).execute
        self.cursors: list[sqlite3.Cursor] = []

    def cursor(self, factory: Any = _PatientCursor) -> Any:
        self.cursors.append(cursor := super().cursor(factory))
        return cursor

    def wait_while_locked(self, execute: Any, sql: str, values: Any) -> Any:
        """A read can find the file locked too, while another process makes, recovers or closes it.

        SQLite's own wait would stop every greenlet of a gevent worker. And it backs off, so it
        would miss the short gaps between a walk's transactions.
        """
        give_up_at = 0.0
        while True:
            try:
                return execute(sql, values)
            except sqlite3.OperationalError as error:
                give_up_at = give_up_at or time.monotonic() + self.patience_s
                if "locked" not in str(error) or time.monotonic() > give_up_at:
                    raise
            time.sleep(_POLL_S)

    def close(self) -> None:
        try:
            forks.enter(self)
            super().close()
        finally:
            forks.leave(self)


class SQLite:
    engine_url = "sqlite+pysqlite://"
    placeholder = "?"
    clock = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
    no_such_table: type[Exception] = sqlite3.OperationalError
    max_connections = 64  # They take nothing from the site.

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

    def connect(self, patience_s: float) -> _Session:
        create_for_folders_owner(self._file)
        session = forks.open_afresh(lambda: _Session(self._file))
        session.patience_s = patience_s
        try:
            session.server = str(self._file.stat().st_ino).encode()
            for setting in (*_SETTINGS, _SMALL_CACHE):
                self.rows(session, (f"PRAGMA {setting}", ()))
        except (sqlite3.Error, OSError):
            session.close()
            raise
        return session

    def rows(self, session: _Session, statement: tuple[str, Sequence[Any]]) -> list[Any]:
        try:
            forks.enter(session)
            rows: list[Any] = session.wait_while_locked(session.bare, *statement).fetchall()
            return rows
        finally:
            forks.leave(session)

    def change(self, session: _Session, statements: Sequence[tuple[str, Sequence[Any]]]) -> bool:
        try:
            forks.enter(session)
            self._limit_log(session)
            done = [session.wait_while_locked(session.bare, *each).rowcount for each in statements]
            return any(done[-1:])
        finally:
            forks.leave(session)

    @contextmanager
    def lent(self, session: _Session) -> Iterator[None]:
        try:
            forks.enter(session)
            session.cursor().execute(f"PRAGMA {_LARGE_CACHE}")
            yield
            session.bare(f"PRAGMA {_SMALL_CACHE}")
        finally:
            with suppress(sqlite3.Error):
                # One that was not read to its end would keep showing requests the file as it was.
                while session.cursors:
                    session.cursors.pop().close()
                session.rollback()
            forks.leave(session)

    def lock_for_writing(self, connection: Connection) -> None:
        self._limit_log(cast(_Session, connection.connection.dbapi_connection))
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
        self.lock_for_writing(connection)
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

    def insert(self, table: Table) -> Any:
        return insert(table)

    def _limit_log(self, session: _Session) -> None:
        """Holds a writer back while the log is too long: it restarts only when all of them pause.

        A long read pins the log. Writers then go on, and try again when it has grown as much again.
        """
        give_up_at = time.monotonic() + min(session.patience_s / 2, _MAX_LOG_WAIT_S)
        while (size := self._log_size()) > _LOG_BYTES:
            if 0 <= size - self._log_stuck_at < _LOG_BYTES:
                return
            ((busy, _, _),) = session.wait_while_locked(session.bare, _RESTART_LOG, ())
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
