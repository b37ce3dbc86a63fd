"""What differs between databases, and which one the settings name."""

from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Connection, Table, make_url
from sqlalchemy.exc import ArgumentError

from ..settings import Settings
from ..settings.loading import settings_error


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

    def write(
        self, execute: Any, statement: str, values: tuple[Any, ...], timeout_s: float
    ) -> bool:
        """Writes on a request's connection, and says whether a row changed."""

    def insert(self, table: Table) -> Any:
        """An INSERT that takes ON CONFLICT clauses."""


def backend_for(settings: Settings) -> Backend:
    """Opens nothing."""
    path = settings.database
    if "://" in path:
        try:
            url = make_url(path.replace("postgres://", "postgresql://", 1))
        except (ArgumentError, ValueError):
            raise settings_error("'database' is not a path or a valid SQLAlchemy URL.") from None
        if url.get_backend_name() == "postgresql":
            try:
                from .postgresql import PostgreSQL
            except ImportError as error:
                raise settings_error(
                    f"'database' names PostgreSQL, but psycopg did not load ({error}). "
                    "Install this package's 'postgresql' extra."
                ) from None
            return PostgreSQL(url)
        if url.get_backend_name() != "sqlite":
            raise settings_error(f"'database' must be SQLite or PostgreSQL, not {url.drivername}.")
        path = url.database or ":memory:"
    if path == ":memory:":
        raise settings_error("'database' must be a file: workers cannot share one in memory.")
    file = settings.home.database / Path(path).expanduser()
    if file.is_dir():
        raise settings_error(f"'database' must be a file, and {file} is a directory.")
    from .sqlite import SQLite

    is_relative = not Path(path).expanduser().is_absolute()
    return SQLite(file, is_relative and settings.home.is_working_directory)
