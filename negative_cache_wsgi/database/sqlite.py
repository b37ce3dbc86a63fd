"""SQLite in WAL mode, shared by the workers of one host.

A fork waits while any thread is inside SQLite: a child would wait for ever for an inherited mutex.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, cast
from weakref import WeakSet

from sqlalchemy import Connection, Table
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.schema import CreateTable

from ..settings.loading import settings_error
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
_FORK_WAIT_S = 2.0

_sessions: WeakSet["_Session"] = WeakSet()
_opening: dict[int, threading.Lock] = {}  # by process, since a lock would come through a fork
_inside: set[object] = set()
_forks: list[None] = []


class _PatientCursor(sqlite3.Cursor):
    connection: "_Session"

    def execute(self, sql: str, values: Any = (), /) -> Any:
        return self.connection.wait_while_locked(super().execute, sql, values)


class _Session(sqlite3.Connection):
    """Each statement commits by itself, unless a `lock_` method has begun a transaction."""

    patience_s: float  # how long a statement may wait
    core: Connection  # the same connection, for SQLAlchemy

    def __init__(self, file: Path) -> None:
        super().__init__(file, timeout=0, isolation_level=None, check_same_thread=False)
        self.bare, self.pid = sqlite3.Cursor(self).execute, os.getpid()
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
        with _forks_held_off(self):
            super().close()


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
        with _opening.setdefault(os.getpid(), threading.Lock()):
            # While one stays open, SQLite believes that this process holds its parent's file locks.
            for inherited in [each for each in _sessions if each.pid != os.getpid()]:
                inherited.close()
            with _forks_held_off(self):
                _sessions.add(session := _Session(self._file))
        session.patience_s = patience_s
        try:
            for setting in (*_SETTINGS, _SMALL_CACHE):
                self.rows(session, (f"PRAGMA {setting}", ()))
        except sqlite3.Error:
            session.close()
            raise
        return session

    def rows(self, session: _Session, statement: tuple[str, Sequence[Any]]) -> list[Any]:
        # Every hit comes here, so the usual case is spelled out.
        try:
            _inside.add(session)
            if not _forks:
                return session.bare(*statement).fetchall()
        except sqlite3.OperationalError:
            pass
        finally:
            _inside.discard(session)
        with _forks_held_off(session):
            return list(session.wait_while_locked(session.bare, *statement))

    def change(self, session: _Session, statements: Sequence[tuple[str, Sequence[Any]]]) -> bool:
        """Says whether the last one changed a row."""
        with _forks_held_off(session):
            self._limit_log(session)
            done = [session.wait_while_locked(session.bare, *each).rowcount for each in statements]
            return any(done[-1:])

    @contextmanager
    def lent(self, session: _Session) -> Iterator[None]:
        """Surrounds every use of `session.core`."""
        with _forks_held_off(session):
            session.cursor().execute(f"PRAGMA {_LARGE_CACHE}")
            try:
                yield
            finally:
                with suppress(sqlite3.ProgrammingError):  # SQLAlchemy has closed it.
                    # One that was not read to its end would show requests the file as it was.
                    while session.cursors:
                        session.cursors.pop().close()
                    session.rollback()
            session.bare(f"PRAGMA {_SMALL_CACHE}")

    def lock_for_writing(self, connection: Connection) -> None:
        self._limit_log(cast(_Session, connection.connection.dbapi_connection))
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
        self.lock_for_writing(connection)
        # SQLite 3.32 lists tables from memory, until a query shows it that they have changed.
        connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()

    def analyse(self, connection: Connection, *tables: Table) -> None:
        """For tables that have grown a lot. Without statistics, SQLite always takes the index."""

    def use_indexes(self, connection: Connection) -> None:
        """For the rest of a transaction, looks rows up rather than scan. SQLite always does."""

    def stage(self, connection: Connection, table: Table, rows: Sequence[Any]) -> None:
        """Makes a temporary table that holds just these rows. Call once in a transaction."""
        connection.execute(CreateTable(table, if_not_exists=True))
        connection.execute(table.delete())
        # One statement: executemany would win back the GIL for each row, with the database locked.
        one_row = f"({','.join('?' * len(table.c))})"
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} VALUES {','.join([one_row] * len(rows))}",
            tuple(chain.from_iterable(rows)),
        )

    def among(self, column: Any, ids: Sequence[int]) -> Any:
        """An IN for thousands of values."""
        return column.in_(ids)

    def insert(self, table: Table) -> Any:
        """An INSERT that takes ON CONFLICT clauses."""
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


@contextmanager
def _forks_held_off(visitor: object) -> Iterator[None]:
    try:
        _inside.add(visitor)
        while _forks:
            _inside.discard(visitor)
            time.sleep(_POLL_S)
            _inside.add(visitor)
        yield
    finally:
        _inside.discard(visitor)


def _before_fork() -> None:
    _forks.append(None)
    give_up_at = time.monotonic() + _FORK_WAIT_S
    while _inside and time.monotonic() < give_up_at:
        time.sleep(_POLL_S)


def _in_child() -> None:
    _forks.clear()
    # The fork has tired of waiting for these, and closing one would hang.
    _sessions.difference_update(_inside)
    _inside.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_forks.pop, after_in_child=_in_child)
