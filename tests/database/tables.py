"""A test's own view of a database, past the product."""

import contextlib
import sqlite3
from pathlib import Path

import psycopg
from sqlalchemy import NullPool, create_engine, inspect, text


def engine_for(database, folder):
    url = database.get("database", f"sqlite:///{folder / 'cache.sqlite3'}")
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)


def contents(engine):
    with engine.connect() as connection:
        return {
            table: connection.execute(text(f"SELECT * FROM {table}")).all()
            for table in inspect(connection).get_table_names()
        }


def version(engine):
    (row,) = contents(engine)["negative_cache_schema"]
    return row.version


def restore_schema_1(database, folder):
    """Two namespaces. The default one has walked "sitemap.xml", and "blog" a remote index."""
    dumps = Path(__file__).with_name("schema_1")
    if database:
        with psycopg.connect(database["database"]) as connection:
            connection.execute((dumps / "postgresql.sql").read_text())
    else:
        with contextlib.closing(sqlite3.connect(folder / "cache.sqlite3")) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript((dumps / "sqlite.sql").read_text())
