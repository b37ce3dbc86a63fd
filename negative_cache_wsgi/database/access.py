"""Opens the database when it is first needed, and hands out connections."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import xxhash
from sqlalchemy import (
    BigInteger,
    ClauseElement,
    ColumnElement,
    Connection,
    QueuePool,
    Table,
    create_engine,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from ..errors import StoreError
from ..settings import Settings
from ..support.background import call_within
from ..support.pool import Pool
from . import migrations, schema
from .backend import Backend
from .forks import holding_off_forks
from .scrub import scrub_if_due

PATIENCE_S = 15.0
# Opening may create the schema, or shake hands over TLS.
_TIMEOUTS_TO_OPEN = 3
_CLOCKS = {
    "postgresql": "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
    "sqlite": "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
}


def number(value: int) -> ColumnElement[int]:
    """A constant written into a statement for `Database.sql`."""
    return literal_column(str(value))


class _Cursor:
    def __init__(self, connection: Any) -> None:
        self._execute = connection.cursor().execute
        self.close = connection.close

    def rows(self, query: tuple[str, Sequence[Any]]) -> list[Any]:
        rows: list[Any] = self._execute(*query).fetchall()
        return rows


class Database:
    """One process's way to the database. Every failure is a StoreError."""

    def __init__(self, settings: Settings, backend: Backend) -> None:
        self.backend = backend
        self.site = xxhash.xxh32_intdigest(settings.namespace.encode()) >> 1
        self.request_timeout_s = settings.store_timeout_ms / 1000
        self._preparing = threading.Lock()
        self._engine = create_engine(
            backend.engine_url,
            creator=lambda: backend.connect(PATIENCE_S, for_requests=False),
            poolclass=QueuePool,
            pool_size=2,
            max_overflow=8,
            pool_timeout=PATIENCE_S,
            pool_pre_ping=backend.path is None,
            hide_parameters=True,
        )
        self.driver_error: type[Exception] = self._engine.dialect.loaded_dbapi.Error
        # The time in milliseconds, on which every host of a fleet agrees.
        self.clock = literal_column(_CLOCKS[self._engine.dialect.name], BigInteger)
        self._pool = Pool(
            f"a request's read of {backend.name}",
            lambda: _Cursor(self.connect_for_requests()),
            (self.driver_error,),
            lambda cursor: cursor.rows((self.sql(select(schema.versions.c.version)), ())),
            backend.max_request_connections,
            self.request_timeout_s,
        )

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """The rows of one SELECT from `sql()`, within a request's time.

        While the database is down, it raises StoreError at once.
        """
        return self._pool.run(_Cursor.rows, (sql, values))

    def recover(self) -> None:
        """Tries a database that is down now, and not after the pause."""
        self._pool.recover()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._using(), self._engine.connect() as connection:
            # Once for each connection: a new one may find that the file has been deleted.
            if "prepared" not in connection.info:
                self._prepare(connection, PATIENCE_S)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction."""
        with self.read() as connection, connection.begin():
            self.backend.lock_for_writing(connection, PATIENCE_S)
            yield connection

    def connect_for_requests(self) -> Any:
        """A bare driver connection with a short timeout, for statements from `sql()`.

        A migration that outlasts the timeout goes on in the background.
        """
        timeout_s = self.request_timeout_s * _TIMEOUTS_TO_OPEN

        def connect() -> Any:
            with self._using(named=False):
                with self._engine.connect() as connection:
                    self._prepare(connection, timeout_s)
                return self.backend.connect(self.request_timeout_s, for_requests=True)

        return call_within(timeout_s, "connect", connect)

    def sql(self, statement: ClauseElement, *parameters: str) -> str:
        """The driver's SQL for a statement. It takes exactly the named values, in that order."""
        dialect = type(self._engine.dialect)(paramstyle="qmark")  # type: ignore[call-arg]
        compiled = statement.compile(dialect=dialect)
        assert tuple(compiled.positiontup) == parameters, compiled.positiontup  # type: ignore[attr-defined]
        return str(compiled).replace("?", self.backend.placeholder)

    def insert_all(
        self,
        connection: Connection,
        table: Table,
        rows: Sequence[Mapping[str, Any]],
        on_conflict: Callable[[Any], Any] = lambda insert: insert,
    ) -> None:
        """`on_conflict` adds its clause to the INSERT. All rows have the same columns."""
        insert = self.backend.insert(table)
        if self.backend.path is None:
            connection.execute(on_conflict(insert), rows)
            return
        # One statement: executemany would win back the GIL for each row, with the file locked.
        names = list(rows[0])
        listed = json.dumps([[row[name] for name in names] for row in rows])
        each = func.json_each(listed).table_valued("value").c.value
        values = select(*(func.json_extract(each, f"$[{n}]") for n in range(len(names))))
        connection.execute(on_conflict(insert.from_select(names, values.where(true()))))

    def try_out(self) -> str:
        sites = schema.sites
        with self.write() as connection:
            connection.execute(sites.update().where(sites.c.id == self.site).values(id=self.site))
        return f"Read and wrote {self.backend.name}."

    def file_identity(self) -> int | None:
        """Changes when a SQLite file is deleted or replaced."""
        try:
            return self.backend.path.stat().st_ino if self.backend.path else None
        except OSError:
            return None

    def is_writable(self) -> bool:
        """False for a SQLite file that a script had better not open.

        A missing one would be made where the app may not look. And even a reader makes a -wal and
        a -shm, which would be this user's and lock the app out.
        """
        return self.backend.path is None or os.access(self.backend.path, os.W_OK)

    def close_idle(self) -> None:
        self._pool.close_connections()
        self._engine.dispose()

    def _prepare(self, connection: Connection, wait_s: float) -> None:
        if not self._is_ready(connection):
            # One thread does the work. The others give up, rather than queue for the database.
            if not self._preparing.acquire(timeout=wait_s):
                raise StoreError(f"The tables of {self.backend.name} are being made or upgraded.")
            try:
                migrations.migrate(connection, self.backend, PATIENCE_S)
                insert = self.backend.insert(schema.sites).values(id=self.site)
                connection.execute(insert.on_conflict_do_nothing())
                connection.commit()
            finally:
                self._preparing.release()
        connection.commit()
        if self.backend.path:
            scrub_if_due(connection, self.clock)
        connection.info["prepared"] = True

    def _is_ready(self, connection: Connection) -> bool:
        site = select(schema.sites.c.id).where(schema.sites.c.id == self.site)
        is_current = (
            migrations.stored_version(connection, self.backend) == migrations.latest_version()
        )
        return is_current and connection.scalar(site) is not None

    @contextmanager
    def _using(self, named: bool = True) -> Iterator[None]:
        try:
            with holding_off_forks() if self.backend.path else nullcontext():
                yield
        except (SQLAlchemyError, OSError) as error:
            self._engine.dispose()
            cause = " ".join(str(error.orig if isinstance(error, DBAPIError) else error).split())
            raise StoreError(f"{self.backend.name} failed: {cause}" if named else cause) from error
