"""What differs between databases, and which one the settings name.

No error repeats the `database` setting, since it may hold a password.
"""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import URL, Connection, Table, make_url
from sqlalchemy.exc import ArgumentError

from ..errors import SettingsError
from ..settings import Settings
from ..settings.loading import settings_error

_NOT_A_PATH = re.compile(
    r"""
    ^[^/\\]*[:=@$]                  # postgresql:/db, host=db, user@host/db, $DATABASE_URL
    | \w\w:/ | :[^\\]*@ | password= # a URL or a libpq string that was joined to a folder
    | ^postgres(ql)?(\+\w+)?\W/     # postgresql//host/db
    """,
    re.VERBOSE | re.IGNORECASE,
)


Statement = tuple[str, Sequence[Any]]  # the driver's SQL, and its values


class Session(Protocol):
    """A driver's connection. Each statement commits by itself, unless a backend says BEGIN."""

    patience_s: float  # how long a statement may wait
    server: bytes  # changes whenever the data may have gone back in time, as at a restart
    core: Connection  # the same connection, for SQLAlchemy

    def close(self) -> None: ...


class Backend(Protocol):
    name: str  # for messages: it holds no password
    engine_url: str
    placeholder: str
    path: Path | None
    follows_working_directory: bool
    clock: str
    no_such_table: type[Exception]
    max_connections: int

    def connect(self, patience_s: float) -> Session: ...

    def rows(self, session: Any, statement: Statement) -> list[Any]: ...

    def change(self, session: Any, statements: Sequence[Statement]) -> bool:
        """Says whether the last one changed a row."""

    def lent(self, session: Any) -> AbstractContextManager[object]:
        """Surrounds every use of `session.core`."""

    def lock_for_writing(self, connection: Connection) -> None: ...

    def lock_schema(self, connection: Connection) -> None: ...

    def analyse(self, connection: Connection, *tables: Table) -> None:
        """Call after tables have grown a lot."""

    def use_indexes(self, connection: Connection) -> None:
        """For the rest of the transaction, rows are looked up rather than tables scanned."""

    def stage(self, connection: Connection, table: Table, rows: Sequence[Any]) -> None:
        """Makes a temporary table that holds just these rows. Call once in a transaction."""

    def among(self, column: Any, ids: Sequence[int]) -> Any:
        """An IN for thousands of values."""

    def insert(self, table: Table) -> Any:
        """An INSERT that takes ON CONFLICT clauses."""


def backend_for(settings: Settings) -> Backend:
    """Opens nothing."""
    location = _read_location(settings.database)
    if not isinstance(location, Path):
        try:
            from .postgresql import PostgreSQL
        except ImportError as error:
            raise settings_error(
                f"'database' names PostgreSQL, but psycopg did not load ({error}). "
                "Install this package's 'postgresql' extra."
            ) from None
        return PostgreSQL(location, settings.max_database_connections)
    file = settings.home.database / location
    if file.is_dir():
        raise settings_error(f"'database' must be a file, and {file} is a directory.")
    from .sqlite import SQLite

    return SQLite(file, not location.is_absolute() and settings.home.is_working_directory)


def _read_location(text: str) -> URL | Path:
    """A PostgreSQL URL, or a SQLite file."""
    if "://" in text:
        url = _parse(text)
        if url.get_backend_name() == "postgresql":
            return url
        if url.get_backend_name() != "sqlite":
            raise settings_error(f"'database' must be SQLite or PostgreSQL, not {url.drivername}.")
        if url.host or url.username or "://" in (url.database or ""):
            raise _mistyped()
        text = url.database or ":memory:"
    elif text != ":memory:" and _NOT_A_PATH.search(os.path.splitdrive(text)[1]):
        raise _mistyped()
    if text == ":memory:":
        raise settings_error(
            "'database' must be a file: workers cannot share one in memory. "
            "For tests, use negative_cache_wsgi.testing.empty_cache()."
        )
    return Path(text).expanduser()


def _parse(text: str) -> URL:
    try:
        url = make_url(text.replace("postgres://", "postgresql://", 1))
    except (ArgumentError, ValueError):
        raise _mistyped() from None
    # After a bare "@" or a wrong separator, a password is read as a part that messages name.
    after_password = text.partition("://")[2].partition(":")[2].partition("@")[2]
    parts = (url.username, url.password, url.host, url.database, *url.query.values())
    if re.match(r"[^?]*(\?[^=]*)?@", after_password) or any(
        "password=" in str(part).lower() for part in parts
    ):
        raise _mistyped()
    return url


def _mistyped() -> SettingsError:
    return settings_error(
        "'database' is not a path or a valid SQLAlchemy URL. Write "
        "postgresql://user:password@host/name, with any '@' in the password as %40, "
        "or sqlite:///path for a file."
    )
