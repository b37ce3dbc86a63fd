"""Wipes what a migration deleted from a SQLite file's free space and from its log.

That cannot be part of the migration's transaction, so the schema's row says that it is still owed.
"""

import time

from sqlalchemy import ColumnElement, Connection, select
from sqlalchemy.exc import DBAPIError

from ..settings import HOUR_MS
from ..support.background import log
from .schema import versions

_READERS_WAIT_S = 5.0


def scrub_if_due(connection: Connection, clock: ColumnElement[int]) -> None:
    """One worker does it. If that one fails or is killed, another tries an hour later."""
    is_due = versions.c.scrub_at <= clock
    claim = versions.update().where(is_due).values(scrub_at=clock + HOUR_MS)
    try:
        owed = connection.scalar(select(versions.c.version).where(is_due))
        if owed and connection.execute(claim).rowcount and _scrub(connection):
            connection.execute(versions.update().values(scrub_at=None))
    except DBAPIError as error:
        log.warning("Could not wipe deleted data from the database's file: %s", error.orig)
    connection.commit()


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
