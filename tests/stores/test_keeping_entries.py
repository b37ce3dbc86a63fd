"""Entries are lost only when a drop may be."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.utils.html import format_html
from pymemcache.client.base import Client

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.stores import nodes, records

from ..support.faults import hits, wait_for_hits, warnings_about
from ..support.model_faults import Relay
from ..support.servers import Memcached, wait_until
from ..support.site import GOOGLEBOT_MOBILE, SHOP

PATHS = [f"/hat-{number}" for number in range(10)]


@pytest.fixture
def relay(memcached):
    with contextlib.closing(Relay(memcached)) as relay:
        yield relay


@contextlib.contextmanager
def cut(relay, site):
    relay.is_cut = True
    yield
    relay.is_cut = False
    site.tend()


def test_a_header_that_is_a_subclass_of_str_is_stored(site):
    site.origin.answers(404, headers={"Link": format_html("<{}>; rel=up", "/hats")})
    site.crawl("/hat")

    assert site.crawl("/hat").headers["Link"] == "</hats>; rel=up"
    assert site.outcomes == {"stored": 1}


def test_an_error_of_our_own_is_no_outage(site, monkeypatch, caplog):
    wait_for_hits(site, PATHS)

    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(records, "encode", lambda _: 1 / 0)
        site.cache.purge(SHOP + "/cap")

    assert hits(site, PATHS) == set(PATHS)
    assert warnings_about("failed", caplog) == []


def test_a_connection_that_memcached_closed_for_idling_costs_nothing(make_site, caplog):
    server = Memcached()
    server.command += ["-o", "idle_timeout=1"]
    with server, contextlib.closing(Client(server.address)) as client:
        site = make_site(memcached=[server.address])
        wait_for_hits(site, PATHS)
        wait_until(lambda: client.stats()[b"idle_kicks"], what="memcached to close it")

        assert hits(site, PATHS) == set(PATHS)
        assert warnings_about("failed", caplog) == []


def test_a_worker_too_busy_to_hear_its_database_loses_no_entry(make_site, database):
    wait_for_hits(make_site(**database), PATHS)
    busy, gave_up = make_site(store_timeout_ms=5, sync=False, **database), threading.Event()

    def crawl_and_compute(worker):
        for number in range(300):
            busy.request(f"/cap-{worker}-{number}")
            sum(range(200_000))
            if busy.cache.runtime.nodes.only.pool.down:
                gave_up.set()
            if gave_up.is_set():
                return

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(crawl_and_compute, range(32)))
    wait_until(lambda: busy.tend() or not busy.cache.runtime.nodes.only.pool.down)

    assert gave_up.is_set()
    assert hits(make_site(**database), PATHS) == set(PATHS)


def test_an_outage_costs_only_the_entries_that_were_dropped_during_it(make_site, relay):
    site = make_site(memcached=[relay.address])
    wait_for_hits(site, PATHS)

    with cut(relay, site):
        assert hits(site, PATHS) == set()
        with pytest.raises(StoreError):
            site.cache.purge(SHOP + PATHS[0])
        site.origin.answers(200)
        site.crawl(PATHS[1])

    assert hits(site, PATHS) == set(PATHS[2:])


def test_more_drops_than_a_worker_holds_cost_the_epoch(make_site, relay, monkeypatch):
    monkeypatch.setattr(nodes, "MAX_OWED", 3)
    site = make_site(memcached=[relay.address])
    wait_for_hits(site, PATHS)

    with cut(relay, site):
        site.origin.answers(200)
        hits(site, PATHS[:6])
        assert len(site.cache.runtime.nodes.only.owed) <= 3

    assert hits(site, PATHS) == set()


def test_a_connection_that_closes_during_a_swap_is_a_failure(make_site, relay, monkeypatch):
    site, cas = make_site(memcached=[relay.address]), Client.cas
    site.crawl("/hat")

    def cut_just_before(*arguments):
        relay.is_cut = True
        return cas(*arguments)

    monkeypatch.setattr(Client, "cas", cut_just_before)
    site.crawl("/hat", agent=GOOGLEBOT_MOBILE)

    assert site.cache.runtime.nodes.only.pool.down
