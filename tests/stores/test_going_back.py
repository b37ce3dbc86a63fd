"""A store keeps its entries unless its data show that a drop was lost, whoever the server is."""

import contextlib
import shutil
import subprocess

import psycopg
import pytest

from ..support.faults import hits, stopped, wait_for_hits
from ..support.model_faults import Relay
from ..support.pgbouncer import PgBouncer
from ..support.servers import Memcached, PostgreSQL, Redis, find_program, wait_until
from ..support.site import BROWSER, SHOP
from .test_redis import ask, follow

PATHS = [f"/hat-{number}" for number in range(5)]
_AT_ONCE = "--repl-diskless-sync-delay", 0
DROPS = {
    "purge": lambda site: site.cache.purge(SHOP + PATHS[0]),
    "invalidation": lambda site: site.cache.invalidate(),
    "prefix": lambda site: site.cache.invalidate(PATHS[0]),
    "doubt": lambda site: site.crawl(PATHS[0], agent=BROWSER),
    "200": lambda site: site.crawl(PATHS[0], headers={"X-Api-Key": "another variant"}),
}


@pytest.fixture
def server(tmp_path):
    with Redis("--dir", tmp_path, *_AT_ONCE) as server:
        yield server


def test_a_backup_and_a_clean_restart_of_redis_keep_every_entry(make_site, server, tmp_path):
    site = make_site(redis=server.url)
    wait_for_hits(site, PATHS)
    site.cache.purge(SHOP + PATHS[0])
    backup = [find_program("redis-cli"), "-p", str(server.port), "--rdb", tmp_path / "backup.rdb"]
    subprocess.run(backup, check=True, capture_output=True)
    shutil.copy(tmp_path / "backup.rdb", tmp_path / "dump.rdb")

    with stopped(server):
        pass
    wait_until(lambda: ask(server, "INFO", "persistence")["loading"] == 0)

    assert hits(make_site(redis=server.url), PATHS[1:]) == hits(site, PATHS) == set(PATHS[1:])


def test_a_restart_of_postgresql_keeps_every_entry(make_site):
    with PostgreSQL() as server:
        database = server.new_database()
        wait_for_hits(site := make_site(database=database), PATHS)
        site.cache.close()
        with stopped(server):
            pass

        assert hits(site, PATHS) == set(PATHS)
        site.cache.close()


@pytest.mark.parametrize("noticed_by", ["the worker", "the database"])
@pytest.mark.parametrize("drop", DROPS)
def test_a_restore_into_a_running_redis_brings_nothing_back(make_site, redis, drop, noticed_by):
    site = make_site(redis=redis.url)
    wait_for_hits(site, PATHS)
    keys = ask(redis, "KEYS", site.cache.runtime.nodes.prefix + b"*")
    backup = {key: ask(redis, "DUMP", key) for key in keys}
    site.origin.answers(200)
    DROPS[drop](site)
    if noticed_by == "the database":
        site.cache.close()

    for key, dumped in backup.items():
        ask(redis, "RESTORE", key, 0, dumped, "REPLACE")

    assert site.crawl(PATHS[0]).status == 200


def test_nor_does_a_failover_that_the_client_retries_unseen(make_site, server, tmp_path_factory):
    with (
        Redis("--dir", tmp_path_factory.mktemp("replica"), *_AT_ONCE) as replica,
        contextlib.closing(Relay(server)) as endpoint,
    ):
        options = "health_check_interval=1&retry_on_timeout=true"
        wait_for_hits(site := make_site(redis=f"redis://{endpoint.address}?{options}"), PATHS)
        follow(replica, server)
        ask(replica, "REPLICAOF", "NO", "ONE")
        site.cache.purge(SHOP + PATHS[0])

        follow(server, replica)
        ask(server, "REPLICAOF", "NO", "ONE")
        site.tend()

        assert not site.crawl(PATHS[0]).from_storage
        assert site.outcomes["store-lost"] == 1


def test_nor_does_postgresql_going_back_behind_pgbouncer(make_site, postgresql, tmp_path):
    with PgBouncer(postgresql, tmp_path) as pooler:
        database = pooler.new_database()
        site, script = make_site(database=database), make_site(database=database)
        wait_for_hits(site, PATHS)
        tables = ["negative_cache_items", "negative_cache_serials"]
        with psycopg.connect(database, prepare_threshold=None, autocommit=True) as connection:
            for table in tables:
                connection.execute(f"CREATE TABLE old_{table} AS TABLE {table}")
            script.cache.purge(SHOP + PATHS[0])
            script.cache.close()
            site.tend()
            for table in tables:
                connection.execute(f"TRUNCATE {table}; INSERT INTO {table} TABLE old_{table}")

        assert not site.crawl(PATHS[0]).from_storage
        site.cache.close()


def test_a_dead_node_keeps_no_doubt_from_a_healthy_one(make_site, memcached, monkeypatch):
    monkeypatch.setattr("negative_cache_wsgi.engine.doubts.MAX_UNREAD", 5)
    with Memcached() as second, contextlib.closing(Relay(second)) as relay:
        site = make_site(memcached=[memcached.address, relay.address])
        wait_for_hits(site, paths := [f"/hat-{number}" for number in range(40)])
        relay.is_cut = True
        site.origin.answers_by(lambda it: 200 if it["HTTP_USER_AGENT"] == BROWSER else 404)
        on_first = hits(site, paths)

        for path in sorted(paths, key=on_first.__contains__):
            site.crawl(path, agent=BROWSER)
        assert on_first and hits(site, on_first) == set()

        relay.is_cut = False
        site.tend()
        assert hits(site, paths) == on_first
        site.cache.close()


def test_two_stores_on_one_database_do_not_keep_emptying_each_other(make_site, memcached, redis):
    """As during a move from one to the other."""
    sites = make_site(memcached=[memcached.address]), make_site(redis=redis.url)
    sites[0].cache.invalidate()
    for site in sites * 2:
        site.tend()
    for site in sites:
        wait_for_hits(site, PATHS)

    for site in sites * 2:
        site.tend()

    assert [hits(site, PATHS) for site in sites] == [set(PATHS)] * 2


def test_a_purge_on_a_copy_that_lacks_the_entry_holds_when_the_original_is_back(make_site, redis):
    site = make_site(redis=redis.url)
    wait_for_hits(site, PATHS)
    runtime = site.cache.runtime
    keys = ask(redis, "KEYS", runtime.nodes.prefix + b"*")
    original = {key: ask(redis, "DUMP", key) for key in keys}
    ask(redis, "DEL", runtime.records.place(runtime.pages.of_url(SHOP + PATHS[0]))[1])

    assert not site.cache.purge(SHOP + PATHS[0])
    for key, dumped in original.items():
        ask(redis, "RESTORE", key, 0, dumped, "REPLACE")

    assert not site.crawl(PATHS[0]).from_storage
