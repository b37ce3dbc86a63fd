"""A burst for a page that is known to have been dead costs one render."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from negative_cache_wsgi.engine.leases import Bursts
from negative_cache_wsgi.engine.lookup import Wait

from ..support.servers import wait_until
from ..support.site import BINGBOT, SHOP

PATIENT = {"max_wait_ms": 60_000}


@pytest.fixture
def waits(monkeypatch):
    """The requests that have begun to wait."""
    found, join = [], Bursts.join

    def noting(self, lookup):
        if isinstance(turn := join(self, lookup), Wait):
            found.append(turn)
        return turn

    monkeypatch.setattr(Bursts, "join", noting)
    return found


@contextmanager
def rendering(site, pool):
    """A first request has reached the origin, which answers it after the block."""
    with site.origin.holding_next_answer() as arrived:
        first = pool.submit(site.request, "/hat")
        assert arrived.wait(30)
        yield
    first.result()


def expire(site):
    site.crawl("/hat")
    site.clock.advance(hours=6)
    site.origin.requests.clear()


def test_a_burst_on_two_workers_costs_one_render(make_site, store, waits):
    workers = [make_site(**PATIENT, **store) for _ in "12"]
    expire(workers[0])

    with ThreadPoolExecutor(21) as pool:
        with workers[0].origin.holding_next_answer() as arrived:
            burst = [pool.submit(workers[n % 2].request, "/hat") for n in range(21)]
            wait_until(lambda: arrived.is_set() and len(waits) == 20)
        replies = [each.result() for each in burst]

    assert workers[0].origin.requests == ["GET /hat"]
    assert sum(reply.from_storage for reply in replies) == 20
    assert sum(worker.outcomes.get("waited", 0) for worker in workers) == 20


@pytest.mark.parametrize(
    ("status", "headers"), [(200, {}), (503, {}), (404, {"Cache-Control": "no-store"})], ids=str
)
def test_if_the_first_stores_nothing_the_others_all_go_on(make_site, waits, status, headers):
    site = make_site(**PATIENT)
    expire(site)
    site.origin.answers(status, headers=headers)

    with ThreadPoolExecutor(6) as pool:
        with rendering(site, pool):
            burst = [pool.submit(site.request, "/hat") for _ in range(5)]
            wait_until(lambda: len(waits) == 5)
        replies = [each.result(30) for each in burst]

    assert [(reply.status, reply.from_storage) for reply in replies] == [(status, False)] * 5


def test_an_origin_that_raises_leaves_nobody_waiting(make_site, waits):
    site = make_site(**PATIENT)
    expire(site)
    site.origin.app = lambda *_: 1 / 0

    for _ in "12":
        with pytest.raises(ZeroDivisionError):
            site.request("/hat")

    assert waits == []


@pytest.mark.parametrize("asked_by", ["a crawler", "a re-check"])
@pytest.mark.parametrize("status", [404, 503])
def test_an_invalidation_during_a_render_leaves_nobody_waiting(
    make_site, store, waits, asked_by, status
):
    site = make_site(max_wait_ms=20, **store)
    site.crawl("/hat")
    site.clock.advance(hours=6 if asked_by == "a crawler" else 2)
    site.origin.answers(status)
    with ThreadPoolExecutor(1) as pool, rendering(site, pool):
        site.cache.invalidate()
    site.settle()

    assert not site.request("/hat").from_storage
    assert waits == []


def test_the_wait_is_bounded(make_site, waits):
    site = make_site(max_wait_ms=20)
    expire(site)

    with ThreadPoolExecutor(1) as pool, rendering(site, pool):
        assert not site.request("/hat").from_storage

    assert len(waits) == 1


@pytest.mark.parametrize("why", ["never seen", "purged", "listed", "excluded", "dry run"])
def test_a_request_that_no_404_would_answer_never_waits(make_site, waits, why):
    site = make_site(exclude_bots=["bingbot"], dry_run=why == "dry run", **PATIENT)
    if why != "never seen":
        expire(site)
    if why == "purged":
        site.cache.purge(f"{SHOP}/hat")

    with ThreadPoolExecutor(1) as pool, rendering(site, pool):
        if why == "listed":
            site.lists("/hat")
        site.request("/hat", **({"agent": BINGBOT} if why == "excluded" else {}))

    assert waits == []


@pytest.mark.wsgi_only
def test_without_threads_nobody_waits_by_default(make_site, waits):
    site = make_site()
    site.crawl("/hat")
    site.clock.advance(hours=7)
    with ThreadPoolExecutor() as pool, rendering(site, pool):
        assert not site.request("/hat", **{"wsgi.multithread": False}).from_storage

    assert waits == []


def test_nobody_waits_for_a_render_that_takes_far_longer_than_the_last(make_site, waits):
    site = make_site()
    site.origin.answers_by(lambda environ: site.clock.advance(seconds=1) or 404)
    site.crawl("/hat")
    site.origin.answers(404)
    site.clock.advance(hours=7)
    with ThreadPoolExecutor() as pool, rendering(site, pool):
        site.clock.advance(seconds=1.9)
        second = pool.submit(site.request, "/hat")
        wait_until(lambda: waits)
        site.clock.advance(seconds=0.2)

        assert not second.result(4).from_storage
