"""A request that is cancelled, or that finds every store thread busy."""

import asyncio
import contextlib
import threading

import pytest

from ..support.asgi import AsgiSite, call, on_loop
from ..support.site import SHOP


@pytest.fixture
def site_class():
    return AsgiSite


@contextlib.contextmanager
def no_thread_free(site):
    threads, free = site.cache.runtime.store_threads, threading.Event()
    for _ in range(100):
        threads.run(free.wait)
    patient, threads.timeout_s = threads.timeout_s, 0.01
    try:
        yield
    finally:
        threads.timeout_s = patient
        free.set()


def test_a_crawl_that_gets_no_thread_goes_to_the_origin(site):
    site.crawl("/hat")

    with no_thread_free(site):
        reply = site.crawl("/hat")

    assert (reply.status, reply.from_storage) == (404, False)
    assert site.crawl("/hat").from_storage
    assert site.outcomes == {"stored": 1, "read-failed": 1}


def test_a_200_that_gets_no_thread_still_drops_the_entry(make_site, store):
    site, other = make_site(**store), make_site(**store)
    site.crawl("/hat")
    site.origin.answers(200)

    with no_thread_free(site):
        assert site.crawl("/hat").status == 200

    assert site.cache.explain(f"{SHOP}/hat")["outcome"] in ("read-failed", "miss")
    site.cache.runtime.tend()
    assert other.crawl("/hat").status == 200


def test_the_origins_response_does_not_queue_behind_the_store(make_site):
    site = make_site()
    site.crawl("/hat")
    site.clock.advance(hours=6)
    site.origin.answers(200)
    render = site.cache.app

    with contextlib.ExitStack() as meanwhile:

        async def app(*arguments):
            meanwhile.enter_context(no_thread_free(site))
            await render(*arguments)

        site.cache.app = app
        assert site.crawl("/hat").status == 200

    site.cache.runtime.tend()
    assert site.cache.explain(f"{SHOP}/hat")["outcome"] == "miss"


@pytest.mark.parametrize("again", [False, True], ids=["once", "again and again"])
def test_a_request_cancelled_at_any_await_gives_its_lease_back(make_site, again):
    site = make_site(max_concurrent_captures=1)
    runtime = site.cache.runtime
    submit, submitted = runtime.store_threads.run, []
    finished = threading.Semaphore(0)

    async def cancelled_at(step, path):
        """The step is held back until its request has been cancelled."""
        task, held = asyncio.ensure_future(call(site.cache, site.scope(path))), threading.Event()

        def run(job):
            submitted.append(job)
            if len(submitted) == step or (again and len(submitted) > step):
                task.cancel()
                task.get_loop().call_soon(held.set)
            gate = held.wait if len(submitted) == step else bool
            submit(lambda: (gate(), job(), finished.release()))

        submitted.clear()
        runtime.store_threads.run = run
        await asyncio.wait([task])
        runtime.store_threads.run = submit
        return task.cancelled()

    # The lookup, the head, a chunk and the end.
    for step in (1, 2, 3, 4):
        path = f"/hat-{step}"
        site.crawl(path)
        site.clock.advance(hours=6)

        assert on_loop(cancelled_at(step, path))
        assert all(finished.acquire(timeout=30) for _ in submitted)

        record = runtime.records.read(runtime.pages.of_url(SHOP + path)).record
        assert not any(entry.checking_until for entry in record.entries)
    assert "capture-busy" not in site.outcomes
