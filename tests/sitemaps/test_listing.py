"""Walks that take several runs of rows, which PostgreSQL writes while the next is parsed."""

import itertools
import threading

import psycopg
import pytest

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.sitemaps import behind, listing

from .web import index, is_open, listed, pages

FILES = {f"/{file}": [f"/{file}/{number}" for number in range(10)] for file in "abcd"}
PATHS = set(itertools.chain(*FILES.values()))


@pytest.fixture
def make_walker(make_site, web, monkeypatch):
    monkeypatch.setattr(listing, "_RUN_ROWS", 8)
    monkeypatch.setattr(listing, "_TRANSACTION_ROWS", 4)
    web.update({file: pages(*paths) for file, paths in FILES.items()}, **{"/index": index(*FILES)})
    return lambda **settings: make_site(sitemaps=[f"{web.url}/index"], sync=False, **settings)


def before_staging(site, monkeypatch, act):
    """Calls `act` with each transaction's number and connection."""
    backend, numbers = site.cache.runtime.database.backend, itertools.count()
    stage = backend.stage

    def acting_first(connection, *arguments):
        act(next(numbers), connection)
        stage(connection, *arguments)

    monkeypatch.setattr(backend, "stage", acting_first)


def test_every_run_is_written_before_the_walk_returns(make_walker, database):
    site = make_walker(**database)

    assert site.cache.sync_sitemaps().urls == len(PATHS)
    assert listed(site) == PATHS


def test_the_next_file_is_fetched_while_postgresql_takes_a_run(
    make_walker, postgresql, web, monkeypatch
):
    site, asked, waits = make_walker(database=postgresql.new_database()), threading.Event(), []
    web["/b"] = lambda _: asked.set() or pages(*FILES["/b"])
    before_staging(site, monkeypatch, lambda *_: waits.append(asked.wait(5)))

    site.cache.sync_sitemaps()

    assert set(waits) == {True}


@pytest.mark.parametrize("transaction", [0, 11], ids=["first run", "last run"])
def test_a_run_that_fails_keeps_the_guard_shut_until_it_is_written_again(
    make_walker, postgresql, monkeypatch, transaction
):
    site = make_walker(database=postgresql.new_database())

    def lose_the_session_in_the_copy(number, connection):
        if number == transaction:
            monkeypatch.setattr(psycopg.Copy, "write_row", lambda *_: end_session(connection))

    def end_session(connection):
        monkeypatch.setattr(psycopg.Copy, "write_row", write_row)
        pid = connection.connection.driver_connection.info.backend_pid
        with psycopg.connect(postgresql.url("postgres")) as admin:
            admin.execute("SELECT pg_terminate_backend(%s)", (pid,))

    write_row = psycopg.Copy.write_row
    before_staging(site, monkeypatch, lose_the_session_in_the_copy)

    with pytest.raises(SitemapError, match=r"were not recorded: the database .* failed"):
        site.cache.sync_sitemaps()
    assert not is_open(site)

    site.cache.sync_sitemaps()
    assert listed(site) == PATHS


def test_a_walk_needs_no_second_thread(make_walker, postgresql, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(behind, "spawn", refuse)
    site = make_walker(database=postgresql.new_database())

    site.cache.sync_sitemaps()

    assert listed(site) == PATHS
