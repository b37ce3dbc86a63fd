"""Brings a database of any earlier release up to the tables in `schema`.

To change a table, change it in `schema` and add a step here. A step spells out its own SQL, since
`schema` moves on, and is never edited once it is released.
"""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, inspect, select
from sqlalchemy.exc import DBAPIError

from ..errors import StoreError
from ..settings import HOUR_MS
from ..support.background import log
from . import schema
from .backend import Backend


def _to_schema_2(connection: Connection) -> None:
    """Adds the state of held unlistings and unfinished walks, and removes stored passwords."""
    run = connection.exec_driver_sql
    zero, flag = "BIGINT NOT NULL DEFAULT 0", "BOOLEAN NOT NULL DEFAULT false"
    walks = ("refreshed_at", "takeovers", "resume_from", "false_starts", "swept_in")
    added = {
        "schema": {"scrub_at": "BIGINT"},
        "sites": {**dict.fromkeys((*walks, "held_urls", "held_since"), zero), "second_look": flag},
        "sitemap_files": {"checked_in": zero, "checked_at": zero, "warning": "TEXT"},
        "hosts": {"is_local": flag},
        "listings": {"added_in": zero, "missed_at": "BIGINT"},
    }
    # In the order in which running workers lock the tables, so that none deadlocks with this.
    for table, columns in added.items():
        for name, kind in columns.items():
            run(f"ALTER TABLE negative_cache_{table} ADD COLUMN {name} {kind}")
    # Ends a walk of the earlier release, and has every file read again under the new rules.
    run("UPDATE negative_cache_sites SET loaded = 0, attempted = 0, lease_token = 0")
    files = "negative_cache_sitemap_files"
    # Under its new name, a worker of the earlier release cannot fill it again.
    run(f"ALTER TABLE {files} RENAME COLUMN children TO child_files")
    run(f"UPDATE {files} SET child_files = '[]', digest = NULL, keyed_for = 0")
    if connection.dialect.name == "postgresql":
        # Writes the table anew, without the old versions of its rows.
        run(f"ALTER TABLE {files} ALTER COLUMN child_files TYPE TEXT USING '[]'")
    else:
        run("UPDATE negative_cache_schema SET scrub_at = 0")


def _to_schema_3(connection: Connection) -> None:
    """Adds the dead pages, and the dry run's sample."""
    run, is_sqlite = connection.exec_driver_sql, connection.dialect.name == "sqlite"
    number, flag = "BIGINT NOT NULL", "BOOLEAN NOT NULL DEFAULT false"

    def zeros(*names: str) -> str:
        return ", ".join(f"{name} {number} DEFAULT 0" for name in names)

    run(
        f"CREATE TABLE negative_cache_dead_pages (site {number}, page_key {number}, "
        f"url TEXT NOT NULL, {zeros('weight', 'status', 'seen_at', 'answered_at', 'found_at')}, "
        "PRIMARY KEY (site, page_key))"
    )
    run(
        f"CREATE TABLE negative_cache_page_days (site {number}, page_key {number}, day {number}, "
        f"{zeros('requests', 'saved', 'would_save', 'wrong', 'renders', 'render_ms')}, "
        f"PRIMARY KEY (site, page_key, day)){' WITHOUT ROWID' * is_sqlite}"
    )
    run("CREATE INDEX negative_cache_page_days_day ON negative_cache_page_days (day)")
    run(f"CREATE TABLE negative_cache_samples (site {number} PRIMARY KEY, last_key {number})")
    requests = "negative_cache_sampled_requests"
    run(
        f"CREATE TABLE {requests} (id {'INTEGER' if is_sqlite else 'BIGSERIAL'} NOT NULL "
        f"PRIMARY KEY, site {number}, page_key {number}, at {number}, status INTEGER NOT NULL, "
        f"method TEXT NOT NULL, crawler TEXT, mobile {flag}, is_excluded {flag}, altered {flag}, "
        f"{zeros('carrier_key')})"
    )
    run(f"CREATE INDEX {requests}_page ON {requests} (site, page_key)")


def _to_schema_4(connection: Connection) -> None:
    """Adds the unsent drops."""
    options = " WITHOUT ROWID" if connection.dialect.name == "sqlite" else ""
    connection.exec_driver_sql(
        "CREATE TABLE negative_cache_unsent_drops (site BIGINT NOT NULL, node BIGINT NOT NULL, "
        f"key TEXT NOT NULL, token BIGINT NOT NULL, PRIMARY KEY (site, node, key)){options}"
    )


def _to_schema_5(connection: Connection) -> None:
    """Adds the workers' agreed time, and the answers that may have been wrong."""
    run, zero = connection.exec_driver_sql, "BIGINT NOT NULL DEFAULT 0"
    run(f"ALTER TABLE negative_cache_sites ADD COLUMN copy_token {zero}")
    # Stops walks by the earlier release, which would list URLs without recalling the copies.
    run("ALTER TABLE negative_cache_sites RENAME COLUMN lease_token TO walk_token")
    for name in ("confirmed_at", "unconfirmed", "maybe_wrong"):
        run(f"ALTER TABLE negative_cache_dead_pages ADD COLUMN {name} {zero}")
    run(
        "CREATE TABLE negative_cache_clocks "
        f"(site BIGINT NOT NULL PRIMARY KEY, agreed {zero}, slowest {zero})"
    )
    key = "BIGINT NOT NULL"
    options = " WITHOUT ROWID" if connection.dialect.name == "sqlite" else ""
    for table in (
        f"serials (site {key}, node {key}, serial {zero}, PRIMARY KEY (site, node))",
        f"histories (site {key}, page_key {key}, dead_since {zero}, dead_at {zero}, "
        f"found_at {zero}, predicted {zero}, PRIMARY KEY (site, page_key)){options}",
        f"marks (site {key}, key {key}, PRIMARY KEY (site, key)){options}",
        f"runs (site {key}, key {key}, origin_key {key}, length {zero}, is_apps BOOLEAN NOT NULL "
        "DEFAULT false, run TEXT NOT NULL, PRIMARY KEY (site, key, origin_key))",
    ):
        run(f"CREATE TABLE negative_cache_{table}")


# The first takes schema 1 to schema 2, and so on.
STEPS: list[Callable[[Connection], None]] = [_to_schema_2, _to_schema_3, _to_schema_4, _to_schema_5]

# A step that is given up for being slow would be started again, and be as slow.
_PATIENCE_S = 3600.0
_READERS_WAIT_S = 5.0


def latest_version() -> int:
    return len(STEPS) + 1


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
        for step in STEPS[version - 1 :]:
            step(connection)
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
