"""Brings a database of any earlier release up to the tables in `schema`.

Tables and columns that it lacks are added, so most changes to `schema` need only a higher VERSION.
Any other needs an entry in `_FORMER_NAMES` or in STEPS.
"""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, inspect, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateColumn

from ..errors import StoreError
from ..settings import HOUR_MS
from ..support.background import log
from . import schema
from .backend import Backend

VERSION = 5
# Each was renamed so that a worker of the earlier release can no longer write it.
_FORMER_NAMES = {
    "child_files": "children",  # It stored passwords there.
    "walk_token": "lease_token",  # Its walks would list URLs without recalling the copies.
}


def _add_what_is_missing(connection: Connection) -> None:
    stored = inspect(connection)
    # In the order in which running workers lock the tables, so that none deadlocks with this.
    for table in filter(stored.has_table, schema.metadata.tables):
        names = {column["name"] for column in stored.get_columns(table)}
        for column in schema.metadata.tables[table].columns:
            if (former := _FORMER_NAMES.get(column.name)) in names:
                connection.exec_driver_sql(f"ALTER TABLE {table} RENAME {former} TO {column.name}")
            elif column.name not in names:
                definition = CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table} ADD {definition}")
    schema.metadata.create_all(connection)


def _forget_passwords(connection: Connection) -> None:
    run, files = connection.exec_driver_sql, schema.sitemap_files.name
    # Ends a walk of the earlier release, and has every file read again under the new rules.
    connection.execute(schema.sites.update().values(loaded=0, attempted=0, walk_token=0))
    run(f"UPDATE {files} SET child_files = '[]', digest = NULL, keyed_for = 0")
    if connection.dialect.name == "postgresql":
        # Writes the table anew, without the old versions of its rows.
        run(f"ALTER TABLE {files} ALTER COLUMN child_files TYPE TEXT USING '[]'")
    else:
        connection.execute(schema.versions.update().values(scrub_at=0))


# By the version that brought each. It finds the tables as `schema` has them now.
STEPS: dict[int, Callable[[Connection], None]] = {2: _forget_passwords}

# A step that is given up for being slow would be started again, and be as slow.
_PATIENCE_S = 3600.0
_READERS_WAIT_S = 5.0


def latest_version() -> int:
    return max(VERSION, *STEPS)


def stored_version(connection: Connection, backend: Backend) -> int:
    """0 for a database without our tables. Raises StoreError for one of a later release."""
    if not inspect(connection).has_table(schema.versions.name):
        return 0
    version = connection.scalar(select(schema.versions.c.version))
    if not isinstance(version, int) or version < 1:
        raise StoreError(
            f"The table {schema.versions.name} in {backend.name} has lost its version. "
            "Restore the database from a backup."
        )
    if version > latest_version():
        raise StoreError(
            f"The schema of {backend.name} is version {version}, newer than the version "
            f"{latest_version()} that this release knows. Upgrade negative-cache-wsgi."
        )
    return version


def migrate(session: Any, backend: Backend) -> None:
    """Creates or upgrades the tables in one transaction, which the caller commits."""
    connection = session.core
    if 0 < stored_version(connection, backend) < latest_version():
        session.patience_s = _PATIENCE_S
    backend.lock_schema(connection)
    # Another worker may have done it while this one waited for the lock.
    version = stored_version(connection, backend)
    if version == 0:
        schema.metadata.create_all(connection)
        connection.execute(schema.versions.insert().values(version=latest_version()))
    elif version < latest_version():
        log.info("Upgrading %s from schema %d to %d.", backend.name, version, latest_version())
        _add_what_is_missing(connection)
        for later in sorted(number for number in STEPS if number > version):
            STEPS[later](connection)
        connection.execute(schema.versions.update().values(version=latest_version()))


def scrub_if_due(connection: Connection, clock: ColumnElement[int]) -> None:
    """Wipes what a step deleted from a SQLite file, which cannot be done in its transaction.

    One worker does it. If that one fails or is killed, another tries an hour later.
    """
    versions = schema.versions
    is_due = versions.c.scrub_at <= clock
    claim = versions.update().where(is_due).values(scrub_at=clock + HOUR_MS)
    try:
        owed = connection.scalar(select(versions.c.version).where(is_due))
        if owed and connection.execute(claim).rowcount and _scrub(connection):
            connection.execute(versions.update().values(scrub_at=None))
    except DBAPIError as error:
        log.warning("Could not wipe deleted data from the database's file: %s", error.orig)


def _scrub(connection: Connection) -> bool:
    run = connection.exec_driver_sql
    # The copy that VACUUM makes is as large as the file.
    run("PRAGMA temp_store = FILE")
    try:
        run("VACUUM")
    finally:
        run("PRAGMA temp_store = MEMORY")
    give_up_at = time.monotonic() + _READERS_WAIT_S
    while run("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
        if time.monotonic() > give_up_at:
            return False
        time.sleep(0.01)
    return True
