"""Opens the database when it is first needed, and hands out connections."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import Any

import xxhash
from sqlalchemy import (
    BigInteger,
    ClauseElement,
    ColumnElement,
    Connection,
    Executable,
    NullPool,
    Table,
    create_engine,
    exists,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from ..errors import StoreError
from ..settings import Settings
from ..support.background import Periodic
from ..support.pool import Pool, Turns
from . import migrations, schema
from .backend import Backend

PATIENCE_S = 15.0
# Opening may create the schema, or shake hands over TLS.
_TIMEOUTS_TO_OPEN = 3
# A spare connection is closed after one to two such periods.
_SPARE_FOR_S = 4.0
Session = Any  # the backend's kind of connection


def number(value: int) -> ColumnElement[int]:
    """A constant written into a statement for `Database.sql`."""
    return literal_column(str(value))


def overwriting(values: Callable[[Any, Any], dict[str, Any]]) -> Callable[[Any], Any]:
    """An ON CONFLICT clause for an INSERT. `values` gets the old and the new row's columns."""
    return lambda insert: insert.on_conflict_do_update(
        index_elements=list(insert.table.primary_key), set_=values(insert.table.c, insert.excluded)
    )


class Database:
    """One process's way to the database, on one pool. Every failure is a StoreError.

    Inside `read` or `write`, use nothing else that needs the database: it would wait for itself.
    """

    def __init__(self, settings: Settings, backend: Backend) -> None:
        self.backend = backend
        self.site = xxhash.xxh32_intdigest(settings.namespace.encode()) >> 1
        self.request_timeout_s = timeout_s = settings.store_timeout_ms / 1000
        self._engine = create_engine(
            backend.engine_url,
            creator=lambda: backend.connect(PATIENCE_S),
            poolclass=NullPool,
            hide_parameters=True,
        )
        self.driver_error: type[Exception] = self._engine.dialect.loaded_dbapi.Error
        # The time in milliseconds, on which every host of a fleet agrees.
        self.clock = literal_column(backend.clock, BigInteger)
        self._inode = 0 if backend.path else None  # 0: it may have gone before the first look.
        has_site = exists().where(schema.sites.c.id == number(self.site))
        self._version_sql = self.sql(select(schema.versions.c.version).where(has_site))
        remedy = "" if backend.path else " If this is common, raise 'max_database_connections'."
        self.pool: Pool[Session] = Pool(
            backend.name,
            self._open,
            (self.driver_error,),
            self.ping,
            backend.max_connections,
            timeout_s,
            timeout_s * _TIMEOUTS_TO_OPEN,
            remedy,
        )
        self.recover, self.close_idle = self.pool.recover, self.pool.close_connections
        # All but one, so that no transaction keeps requests waiting.
        lendable = range(max(1, backend.max_connections - 1))
        self._lending = Turns(lendable, f"Other work has kept {backend.name} busy.{remedy}")
        self._opened = count()
        self.thinning = Periodic("close spare connections", _SPARE_FOR_S, self.pool.close_spares)

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """The rows of one SELECT from `sql()`, within a request's time.

        While the database is down, it raises StoreError at once.
        """
        return self.pool.run(self.backend.rows, (sql, values))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """No transaction, so it keeps no lock between its statements."""
        turn = self._lending.take(PATIENCE_S)
        try:
            with self.pool.lend(PATIENCE_S) as session, self._patient(session):
                yield session.core
        except (SQLAlchemyError, OSError, self.driver_error) as error:
            raise StoreError(f"{self.backend.name} failed: {_cause(error)}") from error
        finally:
            self._lending.give_back(turn)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction."""
        with self.read() as connection:
            self.backend.lock_for_writing(connection)
            yield connection

    def fetch(self, query: Executable) -> Sequence[Any]:
        with self.read() as connection:
            return connection.execute(query).all()

    def change(self, statement: Executable) -> int:
        """In a transaction of its own. Returns how many rows it changed."""
        with self.write() as connection:
            return connection.execute(statement).rowcount

    def ping(self, session: Session, _: None = None) -> None:
        """One statement, which fails unless the tables are this release's."""
        if self.backend.rows(session, (self._version_sql, ())) != [(migrations.latest_version(),)]:
            raise StoreError("its tables have changed")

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
        on_conflict: Callable[[Any], Any] = lambda insert: insert.on_conflict_do_nothing(),
    ) -> None:
        """For this site. `on_conflict` adds its clause. All rows have the same columns."""
        if not (rows := [{"site": self.site, **row} for row in rows]):
            return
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
        self.change(sites.update().where(sites.c.id == self.site).values(id=self.site))
        return f"Read and wrote {self.backend.name}."

    def let_go_of_deleted_file(self) -> None:
        """A connection would go on using a SQLite file that was deleted or replaced."""
        inode = None
        with suppress(OSError):
            inode = self.backend.path.stat().st_ino if self.backend.path else None
        if inode != self._inode:
            self._inode = inode
            self.close_idle()

    def is_writable(self) -> bool:
        """False for a SQLite file that a script had better not open.

        A missing one would be made where the app may not look. And even a reader makes a -wal and
        a -shm, which would be this user's and lock the app out.
        """
        return self.backend.path is None or os.access(self.backend.path, os.W_OK)

    def _open(self) -> Session:
        if next(self._opened) and self.backend.path is None:
            self.thinning.start()
        with ExitStack() as unless_ready:
            try:
                connection = self._engine.connect()
                # Or SQLAlchemy would end the session when a forked child collects its garbage.
                connection.detach()
                session: Session = connection.connection.dbapi_connection
                unless_ready.callback(session.close)
                session.core = connection
                self._prepare(session)
            except SQLAlchemyError as error:
                raise OSError(_cause(error)) from error
            unless_ready.pop_all()
        return session

    def _prepare(self, session: Session) -> None:
        """For each connection: a new one may find that the file has been deleted."""
        try:
            self.ping(session)
        except (StoreError, self.backend.no_such_table):
            with self._patient(session):
                migrations.migrate(session, self.backend)
                insert = self.backend.insert(schema.sites).values(id=self.site)
                session.core.execute(insert.on_conflict_do_nothing())
        if self.backend.path:
            with self._patient(session):
                migrations.scrub_if_due(session.core, self.clock)

    @contextmanager
    def _patient(self, session: Session) -> Iterator[None]:
        """After an exception the connection is closed, which rolls back."""
        session.patience_s = PATIENCE_S
        with self.backend.lent(session):
            yield
            session.core.commit()
        session.patience_s = self.request_timeout_s


def _cause(error: Exception) -> str:
    return " ".join(str(error.orig if isinstance(error, DBAPIError) else error).split())
