"""Several memcached nodes, and what becomes of entries when one of them fails."""

import contextlib
import secrets
import shutil
import signal
import socket
import tempfile
import threading
import time
from pathlib import Path

import pytest
from pymemcache.client.base import Client

from negative_cache_wsgi import StoreError

from ..support.faults import IMPATIENT, hits, paused, stopped, wait_for_hits, warnings_about
from ..support.servers import IS_ROOT, Memcached, wait_until
from ..support.site import BODY, SHOP

# Enough that every node holds some.
PATHS = [f"/hat-{number}" for number in range(60)]


class WarmMemcached(Memcached):
    """Keeps its items in a file across a restart."""

    stop_signal = signal.SIGUSR1

    def __init__(self, folder):
        super().__init__(megabytes=48)
        self.files = folder / "live"
        self.files.mkdir()
        self.command += ["-e", str(self.files / "memory")]

    def start(self):
        if IS_ROOT:
            for path in (self.files.parent, self.files, *self.files.iterdir()):
                shutil.chown(path, "nobody")
        return super().start()

    def stop(self):
        super().stop()
        # It ignores its file if it starts within the second in which it stopped.
        second = int(time.time())
        wait_until(lambda: time.time() > second + 1.01)


@pytest.fixture
def nodes():
    with Memcached() as first, Memcached() as second:
        yield first, second


@pytest.fixture
def warm_node():
    with tempfile.TemporaryDirectory() as folder:
        node = WarmMemcached(Path(folder)).start()
        yield node
        node.signal(signal.SIGKILL)
        node.process.wait(30)


@pytest.fixture
def make_host(make_site, tmp_path):
    """Each host has a SQLite file of its own, so that memcached is all that they share."""

    def make(*nodes):
        database = tmp_path / f"{secrets.token_hex(4)}.sqlite3"
        addresses = [node.address for node in nodes]
        return make_site(memcached=addresses, database=database, **IMPATIENT)

    return make


def ask(node, command):
    with contextlib.closing(Client(node.address, default_noreply=False)) as client:
        return getattr(client, command)()


def fill_and_find_share(site, node):
    """Stores every path, and returns those that `node` holds."""
    wait_for_hits(site, PATHS)
    ask(node, "flush_all")
    share = set(PATHS) - hits(site, PATHS)
    wait_for_hits(site, PATHS)
    assert 0 < len(share) < len(PATHS)
    return share


def test_hosts_agree_on_where_an_entry_lives_whatever_the_order_of_their_nodes(nodes, make_host):
    one, other = make_host(*nodes), make_host(*reversed(nodes))

    assert hits(one, PATHS) == set()

    assert hits(other, PATHS) == set(PATHS)


@pytest.mark.parametrize("fault", [stopped, paused])
def test_a_lost_node_costs_only_its_share_and_is_logged_once(nodes, make_host, fault, caplog):
    site = make_host(*nodes)
    share = fill_and_find_share(site, nodes[0])

    with fault(nodes[0]):
        for _ in range(2):
            replies = {path: site.crawl(path) for path in PATHS}
            assert {(reply.status, reply.content) for reply in replies.values()} == {(404, BODY)}
            assert {path for path, reply in replies.items() if not reply.from_storage} == share

    assert site.outcomes["read-failed"] == 2 * len(share)
    wait_for_hits(site, PATHS)
    assert len(warnings_about(nodes[0].address, caplog)) == 1
    assert warnings_about(nodes[1].address, caplog) == []


def test_only_one_request_waits_for_a_hung_node(nodes, make_host, monkeypatch):
    site = make_host(*nodes)
    wait_for_hits(site, PATHS)
    callers, connect = [], socket.socket.connect

    def noting_the_caller(self, address):
        callers.append(threading.current_thread())
        connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", noting_the_caller)

    # A connection that timed out is closed, so a second wait would need a new one.
    with paused(nodes[0]):
        hits(site, PATHS)
        wait_until(lambda: callers, what="the node to be tried again")
        hits(site, PATHS)

    assert threading.current_thread() not in callers


def test_a_node_that_is_down_at_start_up_joins_when_it_comes(nodes, make_host):
    with stopped(nodes[0]):
        site = make_host(*nodes)
        hits(site, PATHS)
        assert set() < hits(site, PATHS) < set(PATHS)

    wait_for_hits(site, PATHS)


def test_a_purge_holds_on_every_host(nodes, make_host):
    one, other = make_host(*nodes), make_host(*nodes)
    wait_for_hits(one, PATHS)

    for path in PATHS[:30]:
        other.cache.purge(SHOP + path)

    assert hits(one, PATHS) == set(PATHS[30:])


def test_an_invalidation_holds_on_every_host(nodes, make_host):
    one, other = make_host(*nodes), make_host(*nodes)
    wait_for_hits(one, PATHS)

    other.cache.invalidate()

    assert hits(one, PATHS) == set()
    assert one.outcomes["invalidated"] == len(PATHS)


@pytest.mark.parametrize("fault", [stopped, paused])
def test_a_purge_raises_if_it_misses_the_node_with_the_entry(nodes, make_host, fault):
    site = make_host(*nodes)
    share = fill_and_find_share(site, nodes[0])
    within_reach = min(set(PATHS) - share)

    with fault(nodes[0]):
        with pytest.raises(StoreError, match=nodes[0].address):
            site.cache.purge(SHOP + min(share))
        with contextlib.suppress(StoreError):  # Another spelling may live on the lost node.
            site.cache.purge(SHOP + within_reach)

        assert not site.crawl(within_reach).from_storage


@pytest.mark.parametrize("fault", [stopped, paused])
def test_an_invalidation_reaches_the_other_nodes_before_it_raises(nodes, make_host, fault):
    site = make_host(*nodes)
    wait_for_hits(site, PATHS)

    with fault(min(nodes, key=lambda node: node.address)):
        with pytest.raises(StoreError, match=min(node.address for node in nodes)):
            site.cache.invalidate()

        assert hits(site, PATHS) == set()


def test_a_purge_and_an_invalidation_work_at_once_after_a_restart(nodes, make_host):
    site = make_host(*nodes)
    share = fill_and_find_share(site, nodes[0])

    with stopped(nodes[0]):
        pass
    site.cache.purge(SHOP + min(share))
    with stopped(nodes[0]):
        pass
    site.cache.invalidate()

    assert hits(site, PATHS) == set()


def test_pages_seen_alive_while_a_node_hung_are_not_answered_afterwards(nodes, make_host):
    witness, bystander = make_host(*nodes), make_host(*nodes)
    share = fill_and_find_share(witness, nodes[0])
    untouched, *revived = share

    with paused(nodes[0]):
        witness.origin.answers(200)
        assert {witness.crawl(path).status for path in revived} == {200}

    # No further request reaches the witness: it has to put the node right by itself.
    wait_until(lambda: not any(bystander.cache.explain(SHOP + p)["status"] for p in revived))
    assert {bystander.crawl(path).status for path in revived} == {200}
    assert hits(bystander, PATHS) == set(PATHS) - share | {untouched}


def test_a_verdict_recorded_while_a_node_hung_drops_the_entry_afterwards(nodes, make_host):
    site, renderer = make_host(*nodes), make_host(*nodes)
    first, second, *_ = fill_and_find_share(site, nodes[0])

    with paused(nodes[0]):
        renderer.targets.record(SHOP + first, "indexable")
        renderer.targets.record(SHOP + second, "indexable")

    wait_until(lambda: not site.crawl(second).from_storage, 10, what="the entry to go")


@pytest.mark.parametrize("how", ["purge", "purge while it is empty", "invalidate"])
def test_a_node_that_returns_with_old_data_brings_nothing_back(warm_node, make_host, how):
    site = make_host(warm_node)
    wait_for_hits(site, PATHS)
    with stopped(warm_node):
        backup = shutil.copytree(warm_node.files, warm_node.files.with_name("backup"))

    if how.endswith("empty"):
        ask(warm_node, "flush_all")
    if how.startswith("purge"):
        site.cache.purge(SHOP + PATHS[0])
    else:
        site.cache.invalidate()
    with stopped(warm_node):
        shutil.copytree(backup, warm_node.files, dirs_exist_ok=True)

    assert ask(warm_node, "stats")[b"curr_items"] > len(PATHS)
    assert not site.crawl(PATHS[0], method="HEAD").from_storage
    wait_for_hits(site, ["/another"])
    assert hits(site, PATHS) == set()


def test_a_new_list_of_nodes_is_used_in_full(nodes, make_host):
    wait_for_hits(make_host(nodes[0]), PATHS)

    grown = make_host(*nodes)

    assert hits(grown, PATHS) == set()
    fill_and_find_share(grown, nodes[1])


@pytest.mark.parametrize("how", ["purge", "invalidate"])
def test_a_node_that_is_taken_out_and_put_back_brings_nothing_back(nodes, make_host, how):
    before = make_host(*nodes)
    path = min(fill_and_find_share(before, nodes[1]))
    before.cache.close()

    shrunk = make_host(nodes[0])
    shrunk.crawl(path)
    if how == "purge":
        shrunk.cache.purge(SHOP + path)
    else:
        shrunk.cache.invalidate()
    shrunk.cache.close()

    assert not make_host(*nodes).crawl(path).from_storage


def test_a_purge_by_a_host_with_one_more_node_holds_on_the_others(nodes, make_host):
    path = min(fill_and_find_share(make_host(*nodes), nodes[1]))
    not_yet_deployed = make_host(nodes[0])
    wait_for_hits(not_yet_deployed, [path])

    make_host(*nodes).cache.purge(SHOP + path)

    assert not not_yet_deployed.crawl(path).from_storage
