"""The schema is made once, when first needed, and a newer one is left alone."""

import contextlib
import os
import sys
import threading
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from negative_cache_wsgi import NegativeCache, SitemapError, StoreError
from negative_cache_wsgi.database import sqlite
from negative_cache_wsgi.database.migrations import latest_version

from ..support.child import Child, in_child
from ..support.faults import locked, sqlite_files, warnings_about
from ..support.site import SHOP, Origin, Site
from .tables import contents, engine_for, version


@pytest.fixture
def engine(database, tmp_path):
    return engine_for(database, tmp_path)


def upgrade(engine):
    with engine.begin() as connection:
        connection.execute(text("UPDATE negative_cache_schema SET version = version + 1"))


def record_on_cue(pipe, folder, database, number):
    site = Site(folder, sync=False, sitemaps=[], **database)
    pipe.send("ready")
    pipe.recv()
    site.targets.record(f"{SHOP}/hat-{number}", "indexable")


def test_processes_that_start_together_create_the_schema_once(database, engine, tmp_path):
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(Child(record_on_cue, tmp_path, database, number))
            for number in range(8)
        ]
        assert {worker.receive() for worker in workers} == {"ready"}
        for worker in workers:
            worker.send()
        for worker in workers:
            worker.receive()

    tables = contents(engine)
    assert version(engine) == latest_version()
    assert len(tables["negative_cache_sites"]) == 1
    assert len(tables["negative_cache_targets"]) == len(workers)


def test_a_read_waits_while_another_process_makes_the_file(tmp_path, monkeypatch):
    file = tmp_path / "cache.sqlite3"
    backend = sqlite.SQLite(file, follows_working_directory=False)
    reader = backend.connect(30)
    with contextlib.closing(reader), contextlib.ExitStack() as maker:
        maker.enter_context(locked(file))
        until_it_is_done = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: maker.close())
        monkeypatch.setattr(sqlite, "time", until_it_is_done)

        assert reader.cursor().execute("SELECT * FROM sqlite_master").fetchall() == []


def test_the_tables_of_an_app_in_the_same_database_are_left_alone(make_site, database, engine):
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE targets (name TEXT)"))
        connection.execute(text("INSERT INTO targets VALUES ('sales')"))

    site = make_site(**database)
    site.crawl("/old-hat")

    assert site.crawl("/old-hat").from_storage
    assert contents(engine)["targets"] == [("sales",)]


def test_a_newer_schema_is_refused_and_left_untouched(
    make_site, database, engine, tmp_path, caplog
):
    def files():
        return {path: path.read_bytes() for path in sqlite_files(tmp_path / "cache.sqlite3")}

    earlier = make_site(**database)
    earlier.crawl("/old-hat")
    earlier.cache.close()
    upgrade(engine)
    before = contents(engine), files()
    message = f"version {latest_version() + 1}, newer than .* Upgrade negative-cache-wsgi"

    site = make_site(sync=False, namespace="another", sitemap_refresh_ms=10, **database)
    replies = [site.crawl("/old-hat") for _ in range(3)]
    with pytest.raises(SitemapError, match=message):
        site.cache.sync_sitemaps()
    for refused in (
        site.cache.invalidate,
        site.targets.due,
        lambda: site.cache.purge(SHOP + "/old-hat"),
        lambda: site.targets.record(SHOP + "/old-hat", "indexable"),
    ):
        with pytest.raises(StoreError, match=message):
            refused()
    site.cache.close()

    assert {(reply.status, reply.from_storage) for reply in replies} == {(404, False)}
    assert warnings_about("Upgrade negative-cache-wsgi", caplog)
    assert (contents(engine), files()) == before


def test_a_newer_schema_stops_answers_from_memcached(make_site, database, engine, memcached):
    settings = {"memcached": [memcached.address], **database}
    make_site(**settings).crawl("/old-hat")
    upgrade(engine)

    site = make_site(sync=False, **settings)

    assert not site.crawl("/old-hat").from_storage
    assert site.outcomes == {"read-failed": 1}  # It cannot learn which drops the node has missed.


def side_effects_of_building(_, settings):
    def held():
        return os.listdir("/dev/fd"), threading.enumerate()

    calls, before = [], held()
    watched = ("socket.", "sqlite3.connect", "_thread.start")
    sys.addaudithook(lambda event, _: event.startswith(watched) and calls.append(event))
    cache = NegativeCache(Origin(), settings)
    assert cache.settings.enabled
    assert held() == before
    return calls


@pytest.mark.parametrize("where", ["{}/new/cache.sqlite3", "postgresql://127.0.0.1:1/shop"])
def test_building_the_cache_opens_no_socket_starts_no_thread_and_makes_no_file(where, tmp_path):
    settings = {
        "enabled": True,
        "routes": [{"prefix": "/", "negative_cache": True}],
        "sitemaps": ["http://127.0.0.1:1/sitemap.xml"],
        "memcached": ["127.0.0.1:1", "127.0.0.1:2"],
        "statsd": "127.0.0.1:1",
        "database": where.format(tmp_path),
    }

    assert in_child(side_effects_of_building, settings) == []
    assert list(tmp_path.iterdir()) == []


def test_a_result_that_was_left_unread_hides_no_later_write_from_requests(make_site):
    site, other = make_site(), make_site()
    database = site.cache.runtime.database
    with database.read() as connection:
        unread = connection.exec_driver_sql("SELECT name FROM sqlite_master")

    other.targets.record(SHOP + "/hat", "indexable")

    assert database.query("SELECT url FROM negative_cache_targets") == [(SHOP + "/hat",)]
    del unread
