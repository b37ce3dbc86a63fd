"""PostgreSQL through psycopg, shared by a fleet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import ARRAY, URL, BigInteger, Connection, Table, any_, func, literal, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable

_SCHEMA_LOCK = 0x6E65_6763_6163_6865
# For a few thousand keys, the planner would scan a whole table, or compile for longer than it runs.
_NOT_FOR_LOOKUPS = ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")


class _ImpatientConnection(psycopg.Connection[Any]):
    """Times out on the client, since a server that hangs applies no statement_timeout."""

    patience_s: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.patience_s)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                raise
            self.close()
            raise psycopg.OperationalError(f"no answer in {self.patience_s:g} s") from None


class PostgreSQL:
    engine_url = "postgresql+psycopg://"
    placeholder = "%s"
    path: Path | None = None
    follows_working_directory = False
    max_request_connections = 8

    def __init__(self, url: URL) -> None:
        self.name = f"the database {url.set(query={}).render_as_string(hide_password=True)}"
        url = url.set(drivername="postgresql+psycopg")
        self._arguments = url.translate_connect_args(username="user", database="dbname")
        self._arguments.update(url.query)

    def connect(self, timeout_s: float, for_requests: bool) -> _ImpatientConnection:
        arguments: dict[str, Any] = {"connect_timeout": 3, **self._arguments}
        connection = _ImpatientConnection.connect(autocommit=True, **arguments)
        connection.patience_s = timeout_s
        try:
            if _is_pooled(connection):
                # A statement is prepared in one session, and the next transaction may get another.
                connection.prepare_threshold = None
            connection.autocommit = for_requests
        except psycopg.Error:
            connection.close()
            raise
        return connection

    def lock_for_writing(self, connection: Connection, timeout_s: float) -> None:
        # Writers lock only the rows that they change. One that freezes must not keep them.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")

    def lock_schema(self, connection: Connection, timeout_s: float) -> None:
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    def analyse(self, connection: Connection, *tables: Table) -> None:
        # Plans that were made for small tables would scan them until autovacuum came by.
        connection.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in tables)}")

    def use_indexes(self, connection: Connection) -> None:
        settings = (func.set_config(name, "off", True) for name in _NOT_FOR_LOOKUPS)
        connection.execute(select(*settings))

    def stage(self, connection: Connection, table: Table, rows: Sequence[Any]) -> None:
        # Nothing vacuums a temporary table, and behind a pooler the session is not ours to keep.
        connection.exec_driver_sql(f"{CreateTable(table).compile(connection)} ON COMMIT DROP")
        statement = f"COPY {table.name} FROM STDIN (FORMAT BINARY)"
        driver: Any = connection.connection.driver_connection
        try:
            with driver.cursor() as cursor, cursor.copy(statement) as copy:
                copy.set_types([c.type.compile(connection.dialect).lower() for c in table.c])
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            # SQLAlchemy has not seen this statement, so it cannot tell what is left of the session.
            connection.invalidate()
            raise DBAPIError(statement, None, error) from error

    def among(self, column: Any, ids: Sequence[int]) -> Any:
        return column == any_(literal(ids, ARRAY(BigInteger, dimensions=1)))

    def write(
        self, execute: Any, statement: str, values: tuple[Any, ...], timeout_s: float
    ) -> bool:
        return bool(execute(statement, values).rowcount)

    def insert(self, table: Table) -> Any:
        return insert(table)


def _is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """A pooler such as PgBouncer greets its client with a process ID that it has made up."""
    found = connection.execute("SELECT pg_backend_pid()").fetchone()
    return found != (connection.info.backend_pid,)
