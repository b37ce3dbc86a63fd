"""Ways to break a part, and to see how a site takes it."""

import contextlib
import logging
import sqlite3

from .servers import wait_until

# Short enough to wait out, and long enough that a busy machine does not look like a hung store.
IMPATIENT = {"store_timeout_ms": 1000}


def hits(site, paths):
    """Crawls each path, and returns those that were answered from storage."""
    return {path for path in paths if site.crawl(path).from_storage}


def wait_for_hits(site, paths):
    wait_until(lambda: hits(site, paths) == set(paths), what="answers from storage")


def warnings_about(subject, caplog):
    messages = [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
    return [message for message in messages if subject in message]


@contextlib.contextmanager
def paused(server):
    server.pause()
    try:
        yield
    finally:
        server.resume()


@contextlib.contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextlib.contextmanager
def locked(sqlite_file):
    with contextlib.closing(
        sqlite3.connect(sqlite_file, timeout=30, isolation_level=None)
    ) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


def sqlite_files(path):
    """The database, with its write-ahead log and shared memory if it has them."""
    return sorted(path.parent.glob(path.name + "*"))
