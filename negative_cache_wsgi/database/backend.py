"""Which database the settings name. No error repeats the setting: it may hold a password."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ..errors import SettingsError
from ..settings import Settings
from ..settings.loading import settings_error

if TYPE_CHECKING:
    from .postgresql import PostgreSQL
    from .sqlite import SQLite

# What differs between databases. They have the same methods, which `SQLite` explains.
Backend: TypeAlias = "SQLite | PostgreSQL"

_NOT_A_PATH = re.compile(
    r"""
    ^[^/\\]*[:=@$]                  # postgresql:/db, host=db, user@host/db, $DATABASE_URL
    | \w\w:/ | :[^\\]*@ | password= # a URL or a libpq string that was joined to a folder
    | ^postgres(ql)?(\+\w+)?\W/     # postgresql//host/db
    """,
    re.VERBOSE | re.IGNORECASE,
)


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
