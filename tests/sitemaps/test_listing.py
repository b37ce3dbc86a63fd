"""Walks that take several runs of rows."""

import itertools

import psycopg
import pytest

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.sitemaps import listing
from negative_cache_wsgi.sitemaps.walker import Walker

from ..support.site import SHOP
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
        pid = connection.connection.dbapi_connection.info.backend_pid
        with psycopg.connect(postgresql.url("postgres")) as admin:
            admin.execute("SELECT pg_terminate_backend(%s)", (pid,))

    write_row = psycopg.Copy.write_row
    before_staging(site, monkeypatch, lose_the_session_in_the_copy)

    with pytest.raises(SitemapError, match=r"were not recorded: the database .* failed"):
        site.cache.sync_sitemaps()
    assert not is_open(site)

    site.cache.sync_sitemaps()
    assert listed(site) == PATHS


def walk_telling(site, on_listed):
    runtime = site.cache.runtime
    walker = Walker(runtime.settings, runtime.database, runtime.now, list, on_listed=on_listed)
    walker.walk_now(accept=True)


def test_a_walk_tells_of_newly_listed_urls_alone_in_small_batches(make_walker, database, web):
    site, batches = make_walker(**database), []
    walk_telling(site, batches.append)
    assert sorted(itertools.chain(*batches)) == sorted(SHOP + path for path in PATHS)
    assert max(map(len, batches)) == 4

    web["/a"] = pages()
    site.cache.sync_sitemaps()
    site.targets.record(f"{SHOP}/rendered", "indexable")
    web.update({"/b": pages("/a/1", "/c/1", "/new", "/rendered"), "/c": pages("/b/1")})
    batches.clear()
    walk_telling(site, batches.append)

    assert set(itertools.chain(*batches)) == {f"{SHOP}/a/1", f"{SHOP}/new", f"{SHOP}/rendered"}


def test_a_walk_that_dies_leaves_no_url_untold(make_walker, database):
    site, told = make_walker(**database), []

    def die_half_way(urls):
        if len(told) > len(PATHS) / 2:
            raise SystemExit
        told.extend(urls)

    with pytest.raises(SystemExit):
        walk_telling(site, die_half_way)
    assert {SHOP + path for path in listed(site)} == set(told)
    walk_telling(site, told.extend)

    assert sorted(told) == sorted(SHOP + path for path in PATHS)
