"""A drop that a node has missed reaches it, whatever becomes of the process that owed it."""

import contextlib

import pytest

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.stores import nodes, outbox

from ..database.tables import contents, engine_for
from ..support.faults import hits, wait_for_hits, warnings_about
from ..support.model_faults import Relay
from ..support.servers import Memcached, wait_until
from ..support.site import SHOP

PATHS = [f"/hat-{number}" for number in range(10)]


@pytest.fixture(params=["memcached", "redis"])
def server(request):
    return request.param, request.getfixturevalue(request.param)


@pytest.fixture
def worker(make_site, server, database):
    """Makes a worker with a way of its own to the store, which tends only when it is told to."""
    kind, upstream = server
    with contextlib.ExitStack() as relays:

        def make(is_cut=False, **settings):
            relay = relays.enter_context(contextlib.closing(Relay(upstream)))
            store = [relay.address] if kind == "memcached" else f"redis://{relay.address}"
            site = make_site(**{kind: store}, **database, **settings)
            site.relay, relay.is_cut = relay, is_cut
            site.cache.runtime._tending.stop()
            site.cache.runtime._saving.stop()
            site.cache.runtime._forwarding.stop()
            return site

        yield make


@pytest.fixture
def serving(worker):
    site = worker()
    wait_for_hits(site, PATHS)
    return site


def fail_to_purge(site, *paths):
    for path in paths:
        with pytest.raises(StoreError):
            site.cache.purge(SHOP + path)


def find_alive(site, paths):
    site.origin.answers(200)
    assert hits(site, paths) == set()


def test_a_purge_outlives_the_process_that_could_not_send_it(worker, serving, database, tmp_path):
    script = worker(is_cut=True)
    fail_to_purge(script, PATHS[0])
    script.cache.close()

    serving.tend()

    assert hits(serving, PATHS) == set(PATHS[1:])
    assert contents(engine_for(database, tmp_path))["negative_cache_unsent_drops"] == []


def test_so_does_an_invalidation(worker, serving):
    script = worker(is_cut=True)
    with pytest.raises(StoreError):
        script.cache.invalidate()
    script.cache.close()

    serving.tend()

    assert hits(serving, PATHS) == set()


def test_others_send_the_drops_of_a_worker_that_is_cut_off(worker, serving, monkeypatch):
    monkeypatch.setattr(outbox, "_BATCH", 2)
    cut_off = worker(is_cut=True)
    find_alive(cut_off, PATHS[:5])

    cut_off.tend()
    serving.tend()

    assert hits(serving, PATHS) == set(PATHS[5:])


def test_a_new_worker_answers_nothing_until_they_are_sent(worker, serving):
    killed = worker(is_cut=True)
    find_alive(killed, PATHS[:1])
    killed.tend()
    new = worker()

    assert new.crawl(PATHS[0]).status == 200
    new.tend()
    assert hits(new, PATHS) == set(PATHS[1:])


@pytest.mark.parametrize("noticed_by", ["a request", "the background"])
def test_nor_does_a_worker_whose_store_is_just_back(worker, serving, noticed_by):
    pool, killed = serving.cache.runtime.nodes.only.pool, worker(is_cut=True)
    serving.relay.is_cut = True
    assert hits(serving, PATHS) == set()
    find_alive(killed, PATHS[:1])
    killed.tend()
    serving.relay.is_cut, pool._retry_at = False, 0
    if noticed_by == "the background":
        pool.recover()

    assert serving.crawl(PATHS[0]).status == 200


def test_they_wait_while_the_store_is_down_for_everybody(worker, serving):
    script = worker(is_cut=True)
    fail_to_purge(script, PATHS[0])
    script.cache.close()
    serving.relay.is_cut = True
    serving.tend()

    serving.relay.is_cut = False
    serving.tend()

    assert hits(serving, PATHS) == set(PATHS[1:])


def test_a_drop_is_saved_once_and_again_when_it_is_owed_anew(worker, serving):
    cut_off = worker(is_cut=True)
    fail_to_purge(cut_off, PATHS[0])
    for site in (cut_off, serving):
        site.tend()
    wait_for_hits(serving, PATHS)

    for site in (cut_off, serving):
        site.tend()
    assert hits(serving, PATHS) == set(PATHS)

    fail_to_purge(cut_off, PATHS[0])
    for site in (cut_off, serving):
        site.tend()
    assert hits(serving, PATHS) == set(PATHS[1:])


def test_a_drop_saved_again_while_it_is_being_sent_is_not_forgotten(worker, serving):
    cut_off, runtime = worker(is_cut=True), serving.cache.runtime
    find_alive(cut_off, PATHS[:1])
    cut_off.tend()
    taking = runtime.outbox.taking(runtime.nodes.only)
    key = next(taking)

    find_alive(cut_off, PATHS[:1])
    cut_off.tend()

    assert list(taking) == [key]


@pytest.mark.parametrize(("module", "limit"), [(nodes, "MAX_OWED"), (outbox, "MAX_UNSENT")])
def test_too_many_become_one_invalidation(
    worker, serving, database, tmp_path, monkeypatch, module, limit
):
    monkeypatch.setattr(module, limit, 3)
    cut_off = worker(is_cut=True)
    find_alive(cut_off, PATHS[:4])
    cut_off.tend()
    assert len(contents(engine_for(database, tmp_path))["negative_cache_unsent_drops"]) == 1

    serving.tend()

    assert hits(serving, PATHS) == set()


def test_another_namespace_is_not_held_up(worker):
    blog = worker(namespace=f"blog-{id(worker)}", is_cut=True)
    fail_to_purge(blog, PATHS[0])
    blog.cache.close()

    assert [worker().crawl(PATHS[0]).from_storage for _ in range(2)] == [False, True]


def test_one_nodes_drops_hold_up_no_other_node(make_site, memcached):
    with Memcached() as second, contextlib.closing(Relay(second)) as relay:
        addresses, paths = [memcached.address, relay.address], [f"/hat-{n}" for n in range(40)]
        script = make_site(memcached=addresses)
        wait_for_hits(script, paths)
        relay.is_cut = True
        on_first = hits(script, paths)
        find_alive(script, {*paths} - on_first)
        script.cache.close()

        site = make_site(memcached=addresses)
        assert hits(site, on_first) == on_first != set(paths)
        relay.is_cut = False
        assert hits(site, paths) == on_first


def test_a_script_in_another_folder_says_so_and_makes_no_database(
    make_site, memcached, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Relay(memcached)) as relay:
        script = make_site(memcached=[relay.address], database="stray.sqlite3", sync=False)
        relay.is_cut = True
        fail_to_purge(script, PATHS[0])
        script.cache.close()

    assert warnings_about("Could not save the drops", caplog)
    assert not (tmp_path / "stray.sqlite3").exists()


def test_the_background_threads_do_it_all_by_themselves(make_site, memcached):
    serving = make_site(memcached=[memcached.address])
    wait_for_hits(serving, PATHS)
    with contextlib.closing(Relay(memcached)) as relay:
        script = make_site(memcached=[relay.address])
        relay.is_cut = True
        fail_to_purge(script, PATHS[0])
        serving.origin.answers(200)

        wait_until(lambda: serving.crawl(PATHS[0]).status == 200, what="the purge")


def test_a_new_worker_that_cannot_ask_the_database_about_them_answers_nothing(
    worker, serving, monkeypatch
):
    new = worker()

    def busy():
        raise StoreError("Every connection is busy.")

    with monkeypatch.context() as patched:
        patched.setattr(new.cache.runtime.outbox, "poll", busy)
        assert hits(new, PATHS[:1]) == set()
    assert hits(new, PATHS) == set(PATHS)
