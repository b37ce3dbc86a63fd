"""What differs between databases, and which one the settings name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Connection, Table

from ..settings import Settings
from ..settings.loading import settings_error
from .location import read_location


class Backend(Protocol):
    name: str  # for messages: it holds no password
    engine_url: str
    placeholder: str
    path: Path | None
    follows_working_directory: bool
    max_request_connections: int

    def connect(self, timeout_s: float, for_requests: bool) -> Any:
        """A driver connection. One for requests commits each statement by itself."""

    def lock_for_writing(self, connection: Connection, timeout_s: float) -> None: ...

    def lock_schema(self, connection: Connection, timeout_s: float) -> None: ...

    def analyse(self, connection: Connection, *tables: Table) -> None:
        """Call after tables have grown a lot."""

    def use_indexes(self, connection: Connection) -> None:
        """For the rest of the transaction, rows are looked up rather than tables scanned."""

    def stage(self, connection: Connection, table: Table, rows: Sequence[Any]) -> None:
        """Makes a temporary table that holds just these rows. Call once in a transaction."""

    def among(self, column: Any, ids: Sequence[int]) -> Any:
        """An IN for thousands of values."""

    def write(
        self, execute: Any, statement: str, values: tuple[Any, ...], timeout_s: float
    ) -> bool:
        """Writes on a request's connection, and says whether a row changed."""

    def insert(self, table: Table) -> Any:
        """An INSERT that takes ON CONFLICT clauses."""


def backend_for(settings: Settings) -> Backend:
    """Opens nothing."""
    location = read_location(settings.database)
    if not isinstance(location, Path):
        try:
            from .postgresql import PostgreSQL
        except ImportError as error:
            raise settings_error(
                f"'database' names PostgreSQL, but psycopg did not load ({error}). "
                "Install this package's 'postgresql' extra."
            ) from None
        return PostgreSQL(location)
    file = settings.home.database / location
    if file.is_dir():
        raise settings_error(f"'database' must be a file, and {file} is a directory.")
    from .sqlite import SQLite

    return SQLite(file, not location.is_absolute() and settings.home.is_working_directory)
