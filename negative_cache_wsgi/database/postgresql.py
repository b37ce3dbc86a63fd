"""PostgreSQL through psycopg, shared by a fleet."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, cast

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy import ARRAY, URL, BigInteger, Connection, Table, any_, func, literal, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.schema import CreateTable

_SCHEMA_LOCK = 0x6E65_6763_6163_6865
_CANCEL_WAIT_S = 0.1
# For a few thousand keys, the planner would scan a whole table, or compile for longer than it runs.
_NOT_FOR_LOOKUPS = ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")


class _Session(psycopg.Connection[Any]):
    """Times out on the client, since a server that hangs applies no statement_timeout."""

    patience_s: float
    core: Connection
    bare: psycopg.Cursor[Any]

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.patience_s)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            # A backend that waits for a lock would outlive its client, and keep its slot.
            with suppress(psycopg.Error):
                if psycopg.capabilities.has_cancel_safe():  # The older way has no timeout.
                    self.cancel_safe(timeout=_CANCEL_WAIT_S)
            self.close()
            raise psycopg.OperationalError(f"no answer in {self.patience_s:g} s") from None


class PostgreSQL:
    engine_url = "postgresql+psycopg://"
    placeholder = "%s"
    path: Path | None = None
    follows_working_directory = False
    clock = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)"
    no_such_table: type[Exception] = psycopg.errors.UndefinedTable

    def __init__(self, url: URL, max_connections: int) -> None:
        self.max_connections = max_connections
        self.name = f"the database {url.set(query={}).render_as_string(hide_password=True)}"
        url = url.set(drivername="postgresql+psycopg")
        self._arguments = url.translate_connect_args(username="user", database="dbname")
        self._arguments.update(url.query)

    def connect(self, patience_s: float) -> _Session:
        arguments: dict[str, Any] = {"connect_timeout": 3, **self._arguments}
        session = _Session.connect(autocommit=True, **arguments)
        session.patience_s, session.bare = patience_s, session.cursor()
        try:
            ((pid,),) = session.bare.execute("SELECT pg_backend_pid()")
        except psycopg.Error:
            session.close()
            raise
        # A pooler such as PgBouncer greets its client with a process ID that it has made up.
        if pid != session.info.backend_pid:
            # A statement is prepared in one backend, and the next transaction may get another.
            session.prepare_threshold = None
        return session

    def rows(self, session: _Session, statement: tuple[str, Sequence[Any]]) -> list[Any]:
        return session.bare.execute(*statement).fetchall()

    def change(self, session: _Session, statements: Sequence[tuple[str, Sequence[Any]]]) -> bool:
        with session.pipeline() if len(statements) > 1 else nullcontext():
            for statement in statements:
                session.bare.execute(*statement)
        return session.bare.rowcount > 0

    def lent(self, session: _Session) -> nullcontext[None]:
        return nullcontext()

    def lock_for_writing(self, connection: Connection) -> None:
        # Writers lock only the rows that they change. One that freezes must not keep them.
        connection.exec_driver_sql("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'")

    def lock_schema(self, connection: Connection) -> None:
        # The server may have a statement_timeout that is meant for an app's queries.
        connection.exec_driver_sql(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '60s'; "
            f"SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})"
        )

    def analyse(self, connection: Connection, *tables: Table) -> None:
        # Plans that were made for small tables would scan them until autovacuum came by.
        connection.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in tables)}")

    def use_indexes(self, connection: Connection) -> None:
        if _session(connection).pgconn.transaction_status == TransactionStatus.IDLE:
            self.lock_for_writing(connection)
        settings = (func.set_config(name, "off", True) for name in _NOT_FOR_LOOKUPS)
        connection.execute(select(*settings))

    def stage(self, connection: Connection, table: Table, rows: Sequence[Any]) -> None:
        # Nothing vacuums a temporary table, and behind a pooler the session is not ours to keep.
        connection.exec_driver_sql(f"{CreateTable(table).compile(connection)} ON COMMIT DROP")
        statement = f"COPY {table.name} FROM STDIN (FORMAT BINARY)"
        with _session(connection).bare.copy(statement) as copy:
            copy.set_types([c.type.compile(connection.dialect).lower() for c in table.c])
            for row in rows:
                copy.write_row(row)

    def among(self, column: Any, ids: Sequence[int]) -> Any:
        return column == any_(literal(ids, ARRAY(BigInteger, dimensions=1)))

    def insert(self, table: Table) -> Any:
        return insert(table)


def _session(connection: Connection) -> _Session:
    return cast(_Session, connection.connection.dbapi_connection)
