"""The site keeps serving when its database or StatsD fails, and the cache recovers by itself."""

import contextlib
import multiprocessing
import os
import pwd
import resource
import socket
import tempfile
import threading
from pathlib import Path

import pytest

from negative_cache_wsgi import SitemapError, StoreError

from ..support.child import in_child
from ..support.faults import (
    IMPATIENT,
    hits,
    locked,
    paused,
    sqlite_files,
    stopped,
    wait_for_hits,
    warnings_about,
)
from ..support.servers import IS_ROOT, PostgreSQL, wait_until
from ..support.site import BODY, SHOP, Site, urlset
from ..support.statsd import StatsdServer

PATHS = [f"/hat-{number}" for number in range(20)]
# For after a fault. PATHS were seen alive in it, so their 404s would open the breaker.
NEW_PATHS = [f"/cap-{number}" for number in range(20)]
WALKING = {"sitemap_refresh_ms": 50}


@pytest.fixture(scope="module")
def own_postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(params=["in the database", "in memcached"])
def entries(request, memcached):
    return {"memcached": [memcached.address]} if request.param == "in memcached" else {}


def assert_the_origin_answers(site, paths=PATHS):
    for status, body in ((404, BODY), (200, b"Hats")):
        site.origin.answers(status, body)
        replies = [site.request(path) for path in paths]
        assert {(each.status, each.body, each.from_storage) for each in replies} == {
            (status, body, False)
        }
    site.origin.answers(404)


def hits_while_alive(site, paths=PATHS):
    """404s would open the breaker, which would hide the entries that are looked for."""
    site.origin.answers(200)
    found = hits(site, paths)
    site.origin.answers(404)
    return found


@pytest.mark.parametrize("fault", [stopped, paused])
def test_the_site_outlasts_postgresql(make_site, own_postgresql, entries, fault, caplog):
    site = make_site(database=own_postgresql.new_database(), **entries, **IMPATIENT)
    site.lists("/listed")
    site.targets.record(SHOP + "/rendered", "noindex")
    wait_for_hits(site, PATHS)

    with fault(own_postgresql):
        assert_the_origin_answers(site, [*PATHS, "/listed"])

    wait_for_hits(site, ["/another"])
    assert hits_while_alive(site) == set(), "they were seen alive in the meantime"
    assert hits(site, ["/listed", "/listed"]) == set()
    assert site.targets.get(SHOP + "/rendered").reason == "noindex"
    failed = [line.partition(" failed")[0] for line in warnings_about("go to the origin", caplog)]
    assert 0 < len(failed) == len(set(failed)), "the store and the guard each say it once"


def test_calls_that_need_postgresql_raise_while_it_is_away(make_site, own_postgresql):
    site = make_site(database=own_postgresql.new_database())

    with stopped(own_postgresql):
        with pytest.raises(SitemapError, match=own_postgresql.address):
            site.cache.sync_sitemaps()
        for call in (
            site.cache.invalidate,
            lambda: site.cache.purge(SHOP + "/hat"),
            lambda: site.targets.record(SHOP + "/hat", "noindex"),
        ):
            with pytest.raises(StoreError, match=own_postgresql.address):
                call()

    site.cache.invalidate()
    site.targets.record(SHOP + "/hat", "noindex")
    assert site.targets.get(SHOP + "/hat").strikes == 1


def test_a_worker_that_starts_before_postgresql_catches_up(make_site, own_postgresql, caplog):
    url = own_postgresql.new_database().replace("postgres@", "postgres:hunter2@")

    with stopped(own_postgresql):
        site = make_site(database=url, sync=False, **WALKING)
        assert_the_origin_answers(site)

    wait_for_hits(site, NEW_PATHS)
    assert warnings_about(own_postgresql.address, caplog)
    assert "hunter2" not in caplog.text


def test_pages_seen_alive_while_sqlite_was_locked_are_not_answered_afterwards(make_site):
    site = make_site(**IMPATIENT)
    wait_for_hits(site, PATHS)

    with locked(site.settings["database"]):
        assert_the_origin_answers(site, ["/new", *PATHS])
        with pytest.raises(StoreError, match="locked"):
            site.cache.invalidate()

    wait_for_hits(site, ["/another"])
    assert hits_while_alive(site) == set()


def test_a_locked_sqlite_file_does_not_stop_answers_from_memcached(make_site, memcached):
    site = make_site(memcached=[memcached.address])
    site.lists("/listed")

    with locked(site.settings["database"]):
        replies = [site.request(path) for path in ("/hat", "/hat", "/listed", "/listed")]

    assert [reply.from_storage for reply in replies] == [False, True, False, False]


DAMAGE = {
    "not a database": lambda whole: b"<html>" * 2000,
    "cut short": lambda whole: whole[: len(whole) // 3],
    "overwritten after its first page": lambda whole: whole[:4096].ljust(len(whole), b"\xa5"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_sqlite_file_is_survived_until_it_is_removed(make_site, entries, damage, caplog):
    site = make_site(**entries, **WALKING)
    site.lists("/listed")
    wait_for_hits(site, PATHS)
    site.cache.close()
    file = site.settings["database"]
    file.write_bytes(DAMAGE[damage](file.read_bytes()))

    assert_the_origin_answers(site, [*PATHS, "/listed"])
    assert warnings_about(str(file), caplog)

    for path in sqlite_files(file):
        path.unlink(missing_ok=True)
    wait_for_hits(site, NEW_PATHS)
    assert hits(site, ["/listed", "/listed"]) == set()


@pytest.mark.parametrize("with_its_log", [True, False])
def test_a_deleted_sqlite_file_is_made_again(make_site, entries, with_its_log):
    site = make_site(**entries, **WALKING)
    site.lists("/listed")
    wait_for_hits(site, PATHS)
    file = site.settings["database"]

    for path in sqlite_files(file) if with_its_log else [file]:
        path.unlink()

    def is_back():
        assert not site.crawl("/listed").from_storage
        # A connection to the old file may fail before the worker has noticed.
        with contextlib.suppress(StoreError):
            return file.exists() and site.targets.get(SHOP + "/listed")

    wait_until(is_back, what="a new database")
    wait_for_hits(site, PATHS)
    assert hits(site, ["/listed", "/listed"]) == set()


def test_a_new_connection_makes_the_schema_in_a_file_that_was_deleted(make_site):
    site = make_site()
    site.cache.metrics.close()

    with site.cache.runtime.database.read():
        for path in sqlite_files(site.settings["database"]):
            path.unlink()

        assert site.targets.get(SHOP + "/hat") is None


def fill_the_disk(_, folder):
    site = Site(folder)
    site.lists("/listed")
    wait_for_hits(site, PATHS)
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)

    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, unlimited[1]))
    assert_the_origin_answers(site, ["/new", *PATHS])
    with pytest.raises(StoreError):
        site.targets.record(SHOP + "/hat", "noindex")
    with pytest.raises(SitemapError):
        site.cache.sync_sitemaps()
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)

    wait_for_hits(site, ["/another"])
    assert site.targets.get(SHOP + "/hat") is None
    return hits_while_alive(site) | hits(site, ["/listed", "/listed"])


def test_a_full_disk_is_survived_and_pages_seen_alive_meanwhile_are_not_answered(tmp_path):
    assert in_child(fill_the_disk, tmp_path) == set()


def lose_the_right_to_write(_, folder):
    site = Site(folder)
    wait_for_hits(site, PATHS)
    site.cache.close()
    file = site.settings["database"]
    if IS_ROOT:
        nobody = pwd.getpwnam("nobody").pw_uid
        for path in (folder, file):
            os.chown(path, nobody, -1)
        os.seteuid(nobody)

    file.chmod(0o444)
    assert_the_origin_answers(site, ["/new", *PATHS])
    with pytest.raises(StoreError, match="readonly"):
        site.cache.purge(SHOP + "/hat")
    for path in sqlite_files(file):
        with contextlib.suppress(FileNotFoundError):
            path.chmod(0o644)

    wait_for_hits(site, ["/another"])
    return hits_while_alive(site)


def test_a_read_only_sqlite_file_is_survived_until_it_can_be_written():
    with tempfile.TemporaryDirectory() as folder:
        assert in_child(lose_the_right_to_write, Path(folder)) == set()


@pytest.mark.parametrize("resolver", ["fails", "hangs"])
def test_a_statsd_host_that_does_not_resolve_costs_only_metrics(
    make_site, resolver, monkeypatch, caplog
):
    asked, mended, resolve = threading.Event(), threading.Event(), socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        assert host == "statsd.example"
        asked.set()
        if not mended.wait(30 if resolver == "hangs" else 0):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    with StatsdServer() as statsd:
        site = make_site(statsd=f"statsd.example:{statsd.port}")
        site.crawl("/first")
        assert asked.wait(30)

        wait_for_hits(site, PATHS)
        if resolver == "fails":
            wait_until(lambda: warnings_about("StatsD", caplog))
        assert statsd.counts() == {}

        mended.set()
        site.crawl("/last")
        wait_until(lambda: statsd.counts()["prerender_ops.negative_cache.stored"])
    assert len(warnings_about("StatsD", caplog)) == (resolver == "fails")


def use_fully(site, name):
    paths = [f"/{name}-{number}" for number in range(30)]
    site.targets.record(f"{SHOP}/{name}", "noindex")
    assert hits(site, [*paths, "/listed", "/listed"]) == set()
    assert hits(site, paths) == set(paths)
    assert not {"read-failed", "write-failed", "guard-error"} & site.outcomes.keys()


def fork_workers(site):
    def work(name):
        use_fully(site, name)
        site.cache.close()

    forking = multiprocessing.get_context("fork")
    workers = [forking.Process(target=work, args=(name,), daemon=True) for name in ("a", "b")]
    for worker in workers:
        worker.start()
    return workers


def outcome_of(site, workers):
    use_fully(site, "parent")
    for worker in workers:
        worker.join(30)
        worker.kill()
    use_fully(site, "survivor")
    recorded = {target.url.rpartition("/")[2] for target in site.targets.all("suppressed")}
    return [worker.exitcode for worker in workers], recorded


def fork_after_use(_, folder, store, warms_up):
    site = Site(folder, namespace=str(folder), **store)
    site.lists("/listed")
    if warms_up:
        wait_for_hits(site, PATHS)
    return outcome_of(site, fork_workers(site))


def fork_during_a_walk(_, folder, store):
    site = Site(folder, namespace=str(folder), **store, **WALKING)
    site.lists("/listed")
    site.sitemap.write_text(urlset([SHOP + "/listed", SHOP + "/new"]))
    site.clock.advance(milliseconds=100)
    backend = site.cache.runtime.database.backend
    writing, forked = threading.Event(), threading.Event()
    lock_for_writing = backend.lock_for_writing

    def lingering(*arguments):
        lock_for_writing(*arguments)
        if not writing.is_set():
            writing.set()
            forked.wait(1)  # The fork may be waiting for this transaction.

    backend.lock_for_writing = lingering
    site.request("/warm-up", method="POST")
    assert writing.wait(30)
    workers = fork_workers(site)
    forked.set()
    return outcome_of(site, workers)


ALL_WELL = [0, 0], {"a", "b", "parent", "survivor"}


@pytest.mark.parametrize("warms_up", [False, True])
def test_a_fork_after_use_is_safe(store, warms_up, tmp_path):
    assert in_child(fork_after_use, tmp_path, store, warms_up) == ALL_WELL


def test_a_fork_is_safe_while_the_walk_that_a_warm_up_started_is_writing(database, tmp_path):
    assert in_child(fork_during_a_walk, tmp_path, database) == ALL_WELL
