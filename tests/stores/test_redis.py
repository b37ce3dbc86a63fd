"""What is particular to Redis: snapshots, replicas, its memory, and how it is reached."""

import contextlib
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis as redis_py

from negative_cache_wsgi import SettingsError, StoreError
from negative_cache_wsgi.cli.check import _findings
from negative_cache_wsgi.stores.contract import NoRoom
from negative_cache_wsgi.stores.redis import redis_server

from ..support.faults import IMPATIENT, hits, paused, stopped, wait_for_hits, warnings_about
from ..support.model_faults import Relay
from ..support.servers import Redis, free_port, wait_until
from ..support.site import SHOP
from .test_contract import connect

PATHS = [f"/hat-{number}" for number in range(10)]
SESSIONS = [f"session-{number}" for number in range(30)]
POLICIES = ["noeviction", "volatile-lru", "allkeys-lfu"]


def ask(server, *command):
    with redis_py.Redis.from_url(server.url, protocol=2) as client:
        return client.execute_command(*command)


@pytest.fixture
def server(tmp_path):
    with Redis("--dir", tmp_path, "--repl-diskless-sync-delay", 0) as server:
        yield server


@pytest.fixture
def replica(server, tmp_path_factory):
    options = "--dir", tmp_path_factory.mktemp("replica"), "--repl-diskless-sync-delay", 0
    with Redis(*options) as replica:
        follow(replica, server)
        yield replica


def follow(replica, primary):
    ask(replica, "REPLICAOF", "127.0.0.1", primary.port)
    wait_until(lambda: ask(replica, "ROLE")[3] == b"connected", what="the replica")


def lose_a_purge_by_promoting(replica, site):
    wait_for_hits(site, PATHS)
    keys = ask(site.primary, "DBSIZE")
    wait_until(lambda: ask(replica, "DBSIZE") == keys and ask(site.primary, "WAIT", 1, 1000))
    ask(replica, "REPLICAOF", "NO", "ONE")
    assert site.cache.purge(SHOP + PATHS[0])


@pytest.mark.parametrize("fault", [stopped, paused])
def test_the_site_outlasts_redis(make_site, server, fault, caplog):
    site = make_site(redis=server.url, **IMPATIENT)
    wait_for_hits(site, PATHS)

    with fault(server):
        assert hits(site, PATHS) == set()
        with pytest.raises(StoreError, match=server.address):
            site.cache.purge(SHOP + PATHS[0])
        site.origin.answers(200)
        assert site.crawl(PATHS[1]).status == 200

    site.origin.answers(404)
    wait_for_hits(site, ["/another"])
    assert hits(site, PATHS) == (set(PATHS[2:]) if fault is paused else set())
    assert len(warnings_about(server.address, caplog)) == 1


@pytest.mark.parametrize("worker_was_there", [True, False])
def test_a_restart_from_an_old_snapshot_brings_nothing_back(make_site, server, worker_was_there):
    site = make_site(redis=server.url)
    wait_for_hits(site, PATHS)
    ask(server, "SAVE")
    site.cache.purge(SHOP + PATHS[0])
    if not worker_was_there:
        site.cache.close()

    with stopped(server):
        pass

    wait_until(lambda: ask(server, "INFO", "persistence")["loading"] == 0)
    assert ask(server, "DBSIZE") > len(PATHS)
    assert not site.crawl(PATHS[0]).from_storage


def test_a_failover_to_a_replica_that_missed_a_purge_brings_nothing_back(
    make_site, server, replica
):
    with contextlib.closing(Relay(server)) as endpoint:
        site = make_site(redis=f"redis://{endpoint.address}")
        site.primary = server
        lose_a_purge_by_promoting(replica, site)

        endpoint.upstream = "127.0.0.1", replica.port
        server.stop()

        assert not site.crawl(PATHS[0]).from_storage
        assert site.outcomes["store-lost"] == 1


def test_a_primary_that_is_demoted_under_its_connections_is_not_read(make_site, server, replica):
    site = make_site(redis=server.url)
    site.primary = server
    lose_a_purge_by_promoting(replica, site)

    follow(server, replica)
    assert not site.crawl(PATHS[0]).from_storage

    ask(server, "REPLICAOF", "NO", "ONE")
    wait_for_hits(site, ["/another"])
    assert hits(site, PATHS) == set()


def test_a_flood_stays_within_max_store_bytes_and_spares_other_keys(make_site, server):
    site, noise = make_site(redis=server.url, max_store_bytes=1 << 19), random.Random(0)
    ask(server, "SET", "session", "mine")

    for number in range(1500):
        site.origin.answers(200 if number % 3 == 2 else 404, noise.randbytes(number % 2 * 900 + 1))
        site.request(f"/hat-{number}")

    used = sum(ask(server, "MEMORY USAGE", key) for key in ask(server, "KEYS", "*"))
    assert 1 << 17 < used <= 1 << 19
    assert [site.request(f"/hat-{n}").from_storage for n in (0, 1498)] == [False, True]
    assert ask(server, "GET", "session") == b"mine"


@pytest.mark.parametrize("policy", POLICIES)
def test_a_full_redis_takes_every_drop(make_site, server, policy):
    site = make_site(redis=server.url)
    wait_for_hits(site, PATHS)

    ask(server, "CONFIG SET", "maxmemory-policy", policy, "maxmemory", 1)
    site.cache.purge(SHOP + PATHS[0])
    make_site(redis=server.url).cache.purge(SHOP + "/never-stored")
    ask(server, "CONFIG SET", "maxmemory", 0)
    assert not site.crawl(PATHS[0]).from_storage

    wait_for_hits(site, PATHS)
    ask(server, "CONFIG SET", "maxmemory", 1)
    site.cache.invalidate()
    ask(server, "CONFIG SET", "maxmemory", 0)
    assert hits(site, PATHS) == set()


def share(server, policy, free_bytes):
    """The site's sessions are the keys that Redis would evict first."""
    for session in SESSIONS:
        ask(server, "SET", session, "mine", "EX", 3600)
    limit = ask(server, "INFO", "memory")["used_memory"] + free_bytes
    ask(server, "CONFIG SET", "maxmemory-policy", policy, "maxmemory", limit)


def assert_unharmed(server):
    assert ask(server, "SET", "cart", bytes(100_000))
    assert ask(server, "INFO", "stats")["evicted_keys"] == 0
    assert ask(server, "EXISTS", *SESSIONS) == len(SESSIONS)


def flood(site, pages, body_bytes=20_000):
    noise = random.Random(0)
    for number in range(pages):
        site.origin.answers(404, noise.randbytes(body_bytes))
        site.request(f"/hat-{number}")


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("body_bytes", [7_000, 30_000])
def test_a_flood_takes_only_what_redis_can_spare(make_site, server, policy, body_bytes):
    share(server, policy, 3 << 20)
    site, pages = make_site(redis=server.url), 3_300_000 // body_bytes

    flood(site, pages, body_bytes)

    assert_unharmed(server)
    assert site.request(f"/hat-{pages - 1}").from_storage


def test_several_sites_that_flood_at_once_leave_the_margin(server):
    share(server, "volatile-lru", 4 << 20)

    def write(number):
        prefix = b"site-%d" % (number % 3)
        with contextlib.closing(redis_server(server.url, prefix, 1 << 30, 5).connect()) as store:
            for n in range(150):
                with contextlib.suppress(NoRoom):
                    size = 900_000 if n % 50 == 0 else n % 2 * 90_000 + 5_000
                    store.write(b"%s:%d:%d" % (prefix, number, n), bytes(size), 60)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, range(6)))

    assert_unharmed(server)


@pytest.mark.parametrize("policy", POLICIES)
def test_an_idle_cache_gives_room_back_as_the_site_grows(make_site, server, policy):
    share(server, policy, 6 << 20)
    site = make_site(redis=server.url)
    with connect(site) as store:
        store.write_all([(b"small-%d" % n, bytes(400), 86_400 * (n % 3 + 1)) for n in range(2000)])
    flood(site, 100)

    for number in range(45):
        ask(server, "SET", f"upload-{number}", bytes(110_000))
        if number % 10 == 0:
            site.tend()

    assert_unharmed(server)
    assert not site.request("/hat-99").from_storage
    ask(server, "DEL", *ask(server, "KEYS", "upload-*"))
    wait_for_hits(site, PATHS)


def test_check_says_how_much_room_there_is(make_site, server):
    def room():
        (found,) = (each for each in _findings(site.cache) if each.part == "room")
        return f"{found.status}: {found.message}"

    site = make_site(redis=server.url)
    assert room() == "ok: About 256.0 MB, which is what 'max_store_bytes' allows."
    share(server, "volatile-lru", 9 << 19)
    flood(site, 50)
    assert re.match(r"ok: About 2\.\d MB, which is what Redis can spare", room())
    share(server, "volatile-lru", 1 << 19)
    assert room().startswith("failed: Redis has no memory to spare")


def test_a_user_is_told_the_least_acl_that_runs(make_site, server):
    url = f"redis://cache:secret@{server.address}/3"
    for too_little in (["+select"], ["+info", "+eval", "+mget", "+persist"], ["~*"]):
        ask(server, "ACL SETUSER", "cache", "on", ">secret", *too_little)
        with pytest.raises(StoreError, match="ACL needs") as refused:
            make_site(redis=url).cache.invalidate()
    acl = str(refused.value).partition("needs ")[2].split()
    ask(server, "ACL SETUSER", "cache", "reset", "on", ">secret", *acl)
    share(server, "noeviction", 3 << 20)
    ask(server, "CONFIG RESETSTAT")
    ask(server, "ACL LOG", "RESET")

    site = make_site(redis=url)
    wait_for_hits(site, ["/once-the-refused-invalidations-are-made-good"])
    flood(site, 60)
    wait_for_hits(site, PATHS)
    assert site.cache.purge(SHOP + PATHS[0])
    site.cache.invalidate()
    site.tend()

    used = {name.replace("cmdstat_", "+") for name in ask(server, "INFO", "commandstats")}
    assert {name for name in used if "|" not in name} - {"+auth"} == set(acl[1:])
    assert [each for each in ask(server, "ACL LOG") if b"client" not in each[7]] == []


def test_tls_and_a_password_come_from_the_url(make_site, tmp_path, caplog):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext"
    files = "-keyout", key, "-out", certificate
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key

    with Redis(*tls, "--tls-auth-clients", "no", "--requirepass", "hunter/2"):
        url = f"rediss://:hunter%2F2@127.0.0.1:{port}/3"
        wait_for_hits(make_site(redis=f"{url}?ssl_ca_certs={certificate}"), PATHS)
        for wrong in (url, f"{url.replace('%2F', '')}?ssl_ca_certs={certificate}"):
            with pytest.raises(StoreError, match=r"certificate|password") as refused:
                make_site(redis=wrong).cache.invalidate()
            assert "hunter" not in str(refused.value) + caplog.text


def test_cluster_is_refused_by_name(make_site, tmp_path):
    options = "--dir", tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()
    with Redis(*options) as node, pytest.raises(StoreError, match="Cluster"):
        make_site(redis=node.url).cache.invalidate()


@pytest.mark.parametrize(
    "url", ["127.0.0.1:6379", "redis://:hunter/2@127.0.0.1", "redis://:hunter2@127.0.0.1?colour=1"]
)
def test_a_bad_url_stops_the_start_and_is_not_repeated(make_site, url):
    with pytest.raises(SettingsError, match="'redis' must be a URL") as refused:
        make_site(redis=url)

    assert "hunter" not in str(refused.value)
