"""Endless new URLs, bodies and User-Agents leave memory and the embedded store bounded."""

import contextlib
import gc
import random
import sqlite3
import sys
import tracemalloc

import pytest

from negative_cache_wsgi.metrics.page_tallies import PageTallies
from negative_cache_wsgi.request.header_facts import HeaderReader
from negative_cache_wsgi.request.variants import Variants
from negative_cache_wsgi.settings.loading import load_settings
from negative_cache_wsgi.stores import bodies

from ..support.child import Child, in_child
from ..support.site import Site

BOUND = 1 << 20


@pytest.mark.parametrize(
    ("own_bytes", "urls"), [(0, 8000), (900, 2000), (2100, 1200), (4200, 600), (60_000, 60)]
)
def test_the_sqlite_file_stays_within_max_store_bytes(make_site, own_bytes, urls, monkeypatch):
    # The report's list of dead pages comes on top, and has a bound of its own.
    monkeypatch.setattr(PageTallies, "take", lambda *_: None)
    site, noise = make_site(max_store_bytes=BOUND), random.Random(0)
    site.cache.close()
    file = site.settings["database"]
    empty = file.stat().st_size

    for number in range(urls):
        site.origin.answers(404, b"Gone" + noise.randbytes(own_bytes))
        site.request(f"/hat-{number}")

    assert site.outcomes == {"stored": urls}
    assert site.request(f"/hat-{urls - 1}").from_storage
    assert not site.request("/hat-0").from_storage
    site.cache.close()
    assert BOUND / 4 < file.stat().st_size - empty <= BOUND


def test_a_flood_of_live_pages_stays_within_the_bound_too(make_site):
    site = make_site(max_store_bytes=BOUND // 4)
    site.cache.close()
    file = site.settings["database"]
    empty = file.stat().st_size
    site.origin.answers(200)

    for number in range(4000):
        site.request(f"/hat-{number}")

    site.cache.close()
    assert file.stat().st_size - empty <= BOUND // 4


def flood_on_cue(pipe, folder, worker):
    site = Site(folder)
    pipe.send("ready")
    pipe.recv()
    largest = 0
    for number in range(1500):
        site.origin.answers(404, b"Hat %d of %d is gone" % (number, worker))
        site.request(f"/hat-{worker}-{number}")
        largest = max(largest, (folder / "cache.sqlite3-wal").stat().st_size)
    return largest


def test_the_write_ahead_log_stays_bounded_while_several_workers_write(tmp_path):
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Child(flood_on_cue, tmp_path, n)) for n in range(4)]
        assert {worker.receive() for worker in workers} == {"ready"}
        for worker in workers:
            worker.send()

        assert max(worker.receive() for worker in workers) < 32 << 20


def test_a_long_read_stops_no_write_and_the_log_shrinks_after_it(make_site):
    site, noise = make_site(), random.Random(0)
    log = site.settings["database"].with_name("cache.sqlite3-wal")

    def store_pages(numbers):
        for number in numbers:
            site.origin.answers(404, noise.randbytes(500_000))
            site.request(f"/hat-{number}")

    with contextlib.closing(sqlite3.connect(site.settings["database"])) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM negative_cache_sites").fetchall()
        store_pages(range(22))
        assert log.stat().st_size > 10 << 20
    store_pages(range(22, 26))

    assert site.outcomes == {"stored": 26}
    assert log.stat().st_size <= 8 << 20


def test_a_flood_evicts_neither_the_listing_nor_the_epoch(make_site, database):
    site = make_site(max_store_bytes=BOUND // 16, **database)
    site.lists("/listed")

    for number in range(500):
        site.request(f"/hat-{number}")
        assert site.request(f"/hat-{max(0, number - 5)}").from_storage

    assert not site.request("/hat-0").from_storage
    assert [site.request("/listed").from_storage for _ in range(2)] == [False, False]


FLOODS = {
    "dead URLs": lambda n: (f"/hat-{n}", "Googlebot/2.1", b"Hat %d is gone" % n),
    "User-Agents": lambda n: ("/hat", f"{'Googlebot' if n % 2 else 'Firefox'}/{n}", b"Gone"),
}
# More than any memo holds.
WARM_UP, MEASURED = 4200, 1500


def objects_kept_by(_, flood, folder):
    bodies.HELD_BYTES = 100_000
    site = Site(folder, max_store_bytes=BOUND)
    template = site.environ("/")

    def objects_after(numbers):
        for number in numbers:
            path, agent, body = FLOODS[flood](number)
            site.origin.answers(404, body)
            request = {"PATH_INFO": path, "RAW_URI": path, "HTTP_USER_AGENT": agent}
            for _ in range(3):  # The second hit makes the worker hold the body.
                list(site.cache({**template, **request}, lambda *_: None))
        names = site.counted()
        for record in (site.origin.requests, site.origin.environs, site.tally.timings):
            record.clear()
        site.cache.runtime.save()
        site.cache.runtime.counters.save()
        site.cache.runtime.engine.doubts.drain()
        site.cache.runtime.journal.flush()
        gc.collect()
        return sys.getallocatedblocks(), names.keys()

    before, names = objects_after(range(WARM_UP))
    # A leak shows in every stretch. A background job's first query shows in only one.
    for start in range(WARM_UP, WARM_UP + 3 * MEASURED, MEASURED):
        after, later_names = objects_after(range(start, start + MEASURED))
        assert later_names == names
        kept, before = after - before, after
        if kept < MEASURED / 3:
            break
    return kept


@pytest.mark.parametrize("flood", FLOODS)
def test_a_worker_keeps_nothing_for_each_request_in_a_flood_of(flood, tmp_path):
    assert in_child(objects_kept_by, flood, tmp_path) < MEASURED / 3


@pytest.mark.parametrize(("requests", "padding"), [(8000, 0), (300, 20_000)])
def test_a_flood_of_distinct_headers_is_not_remembered(requests, padding):
    settings = load_settings({})
    header_facts = HeaderReader(settings, Variants(settings))
    request = {"wsgi.url_scheme": "https", "HTTP_HOST": "shop.example"}
    tracemalloc.start()
    try:
        for number in range(requests):
            header_facts.of({**request, "HTTP_ACCEPT_ENCODING": f"{'x' * (300 + padding)}{number}"})
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert kept < 2 << 20
