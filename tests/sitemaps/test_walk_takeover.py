"""Walks that overlap, stall or die, and what the guard does meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.database.schema import sites
from negative_cache_wsgi.rules import breaker
from negative_cache_wsgi.sitemaps import listing
from negative_cache_wsgi.sitemaps.lease import LEASE_MS

from ..support.child import Child
from ..support.faults import hits, wait_for_hits
from ..support.servers import wait_until
from ..support.site import SHOP, Site, urlset
from .web import listed

FILES = 4
OLD = [f"/old-{number}" for number in range(40)]
NEW = [*(f"/new-{number}" for number in range(20)), *OLD[20:]]


@pytest.fixture(autouse=True)
def _guard_alone(monkeypatch):
    """Listed pages give 404 in bulk here. The breaker would open, and hide a gap in the guard."""
    monkeypatch.setattr(breaker, "_FALL", 0)


@pytest.fixture
def settings(database, tmp_path):
    files = [tmp_path / f"part-{number}.xml" for number in range(FILES)]
    return {"sitemaps": files, "namespace": str(tmp_path), **database}


@pytest.fixture
def publish(settings):
    """Spreads paths over the sitemap files, in order."""

    def write(paths):
        size = -(-len(paths) // FILES)
        for number, file in enumerate(settings["sitemaps"]):
            some = paths[number * size : (number + 1) * size]
            file.write_text(urlset(SHOP + path for path in some))

    write(OLD)
    return write


def let_the_lease_run_out(site):
    """It is timed by the database's clock, which a test cannot move."""
    with site.cache.runtime.database.write() as connection:
        connection.execute(sites.update().values(lease_until=sites.c.lease_until - LEASE_MS))


def walk_half_way(pipe, folder, settings):
    listing._RUN_ROWS = 1  # writes as it goes, as a large walk does

    def wait_for_the_test(report):
        if report.files == FILES // 2:
            pipe.send("half-way")
            pipe.recv()

    try:
        Site(folder, sync=False, **settings).cache.sync_sitemaps(wait_for_the_test)
    except SitemapError as error:
        return str(error)


def test_a_killed_walker_leaves_the_old_listing_whole_and_another_takes_over(
    make_site, settings, publish, tmp_path
):
    site = make_site(sitemap_refresh_ms=3_600_000, **settings)
    publish(NEW)

    with Child(walk_half_way, tmp_path, settings) as walker:
        assert walker.receive() == "half-way"
        walker.kill()

    assert listed(site) == {*OLD, *NEW[:20]}
    assert hits(site, [*OLD, "/dead"] * 2) == {"/dead"}

    let_the_lease_run_out(site)
    wait_until(lambda: listed(site) == set(NEW), what="the walk to be taken over")
    assert hits(site, [*OLD, *NEW] * 2) == set(OLD[:20])


def test_what_a_killed_walker_added_goes_if_the_sitemaps_change_back(
    make_site, settings, publish, tmp_path
):
    site = make_site(**settings)
    publish(NEW)
    with Child(walk_half_way, tmp_path, settings) as walker:
        assert walker.receive() == "half-way"

    publish(OLD)
    let_the_lease_run_out(site)
    site.cache.sync_sitemaps()

    assert listed(site) == set(OLD)


def test_a_first_walk_that_is_killed_leaves_the_guard_shut(make_site, settings, publish, tmp_path):
    with Child(walk_half_way, tmp_path, settings) as walker:
        assert walker.receive() == "half-way"

    site = make_site(sync=False, sitemap_refresh_ms=50, **settings)

    assert hits(site, [*OLD, "/dead"] * 2) == set()
    let_the_lease_run_out(site)
    wait_for_hits(site, ["/dead"])
    assert listed(site) == set(OLD)


def test_a_walker_that_stalled_cannot_undo_the_walk_that_took_over(
    make_site, settings, publish, tmp_path
):
    site = make_site(**settings)
    publish(OLD[::-1])

    with Child(walk_half_way, tmp_path, settings) as walker:
        assert walker.receive() == "half-way"
        publish(NEW)
        let_the_lease_run_out(site)
        site.cache.sync_sitemaps()
        publish(OLD)
        walker.send()

        assert "another worker has taken it over" in walker.receive()
    assert listed(site) == set(NEW)


def test_one_worker_walks_at_a_time(make_site, settings, publish):
    workers = [make_site(sync=False, **settings) for _ in range(4)]
    together, steps = threading.Barrier(len(workers)), []

    def walk(site):
        together.wait(30)
        site.cache.sync_sitemaps(lambda report: steps.append(report.files))

    with ThreadPoolExecutor(len(workers)) as pool:
        list(pool.map(walk, workers))

    assert steps == list(range(1, FILES + 1)) * len(workers)


def test_a_background_walk_leaves_a_live_walker_alone(make_site, settings, publish, tmp_path):
    site = make_site(sync=False, sitemap_refresh_ms=3_600_000, **settings)

    with Child(walk_half_way, tmp_path, settings) as walker:
        assert walker.receive() == "half-way"
        site.cache.runtime.walker.walk_if_due()
        assert listed(site) == set(OLD[:20])
        walker.send()

        assert walker.receive() is None
    assert listed(site) == set(OLD)


def test_the_guard_holds_and_hits_go_on_after_every_write_of_a_walk_that_moves_urls(
    make_site, settings, publish, memcached, monkeypatch
):
    walker = make_site(**settings)
    site = make_site(memcached=[memcached.address], **settings)
    site.crawl("/dead")
    monkeypatch.setattr(listing, "_RUN_ROWS", 8)
    monkeypatch.setattr(listing, "_TRANSACTION_ROWS", 8)
    backend, answered = walker.cache.runtime.database.backend, []
    lock_for_writing, this_thread = backend.lock_for_writing, threading.current_thread()

    def crawling_inside_each_transaction(*arguments):
        lock_for_writing(*arguments)
        if threading.current_thread() is this_thread:
            paths = [*OLD[::3], "/dead"] * 2
            answered.append({path for path in paths if site.request(path).from_storage})

    monkeypatch.setattr(backend, "lock_for_writing", crawling_inside_each_transaction)
    publish(OLD[::-1])

    walker.cache.sync_sitemaps()

    assert len(answered) > 4 * FILES
    assert answered == [{"/dead"}] * len(answered)
    assert listed(site) == set(OLD)


def test_a_url_that_moves_to_a_file_that_the_walk_has_passed_stays_listed(
    make_site, settings, publish
):
    site = make_site(**settings)

    def regenerate_after_the_first_file(report):
        if report.files == 1:
            publish([*OLD[1:], "/new"])

    site.cache.sync_sitemaps(regenerate_after_the_first_file)

    assert set(OLD[1:]) - listed(site) == set()
