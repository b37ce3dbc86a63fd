"""A busy process clears URLs from its copy of the listing, and is never behind a walk."""

import contextlib
import itertools
import threading
import time
from types import SimpleNamespace

import pytest

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.database.access import Database
from negative_cache_wsgi.sitemaps import memory, walker

from ..support.child import Child
from ..support.servers import wait_until
from ..support.site import SHOP, Site, urlset

LISTED = [f"/p/{number}" for number in range(50)]


def check(site, path):
    runtime = site.cache.runtime
    return runtime.guard.check(runtime.pages.of_url(SHOP + path))


def queries_in(site, act):
    """Counts the uses of the database by this thread."""
    database, used, me = site.cache.runtime.database, [], threading.get_ident()

    def counting(name):
        def use(*arguments):
            used.append(threading.get_ident())
            return getattr(Database, name)(database, *arguments)

        return use

    with pytest.MonkeyPatch.context() as patch:
        for name in ("query", "read", "write"):
            patch.setattr(database, name, counting(name))
        act()
    return used.count(me)


def uses_memory(site, path="/dead"):
    return queries_in(site, lambda: check(site, path)) == 0


def be_busy(site, path="/dead", checks=10):
    """A third of a second of crawls, and then the background thread's turn."""
    for _ in range(checks):
        check(site, path)
    site.cache.runtime.guard.listed_keys.job.run_once()


@pytest.fixture
def timers(monkeypatch):
    """The clocks of leases. A walk's waits pass at once, and are kept in `waits`."""
    timers = SimpleNamespace(steady=0.0, wall=0.0, waits=[], sleep=time.sleep)
    timers.monotonic, timers.time = lambda: timers.steady, lambda: timers.wall
    monkeypatch.setattr(memory, "time", timers)
    monkeypatch.setattr(memory, "_READS_WORTH_A_LOAD", 10)
    monkeypatch.setattr(memory, "_PAGE_ROWS", 7)
    return timers


@pytest.fixture
def make_worker(make_site, database, timers):
    def wait(seconds):
        timers.waits.append(seconds)
        timers.steady += seconds

    def make(**settings):
        site = make_site(**database, **settings)
        site.cache.runtime.guard.listed_keys.job.stop()  # `be_busy` takes its turns
        site.cache.runtime.walker.stopping.wait = wait
        return site

    return make


@pytest.fixture
def site(make_worker):
    site = make_worker()
    site.lists(*LISTED, *(f"https://{host}.example/p/1" for host in "abcdefghijk"))
    be_busy(site)
    assert uses_memory(site)
    return site


def test_a_copy_has_every_listed_url_of_its_own_site(site, make_worker):
    other = make_worker(namespace="other", sync=False)
    other.lists("/theirs")

    assert {check(site, path) for path in LISTED} == {"listed"}
    assert check(site, "/theirs") == "clear"


def test_a_path_is_copied_though_most_of_its_targets_are_not_listed(make_worker):
    site = make_worker()
    for path, host in itertools.product(LISTED[:4], "abcdefghij"):
        site.targets.record(f"https://{host}.example{path}", "indexable")
    site.lists(*LISTED[:4])
    be_busy(site)

    assert uses_memory(site)
    assert {check(site, path) for path in LISTED[:4]} == {"listed"}


def test_a_walk_that_lists_a_url_outlasts_every_lease(site, make_worker, timers):
    make_worker().lists(*LISTED, "/dead")

    assert len(timers.waits) == 1
    assert check(site, "/dead") == "listed"
    be_busy(site, "/other")
    be_busy(site, "/other")
    assert uses_memory(site, "/other")
    assert check(site, "/dead") == "listed"


def test_no_lease_is_given_while_the_walk_waits(site, make_worker, timers):
    walking = make_worker()

    def wait(seconds):
        timers.steady += seconds
        for _ in range(3):
            be_busy(site, "/other")

    walking.cache.runtime.walker.stopping.wait = wait
    walking.lists(*LISTED, "/dead")

    assert check(site, "/dead") == "listed"


def test_a_url_that_is_listed_during_a_load_is_not_missed(make_worker, monkeypatch):
    site, walking, page = make_worker(), make_worker(), memory.ListedKeys._page

    def then_walk(self, after):
        read = page(self, after)
        walking.lists("/dead")
        return read

    monkeypatch.setattr(memory.ListedKeys, "_page", then_walk)
    be_busy(site)

    assert check(site, "/dead") == "listed"


def test_the_wait_of_a_walk_that_died_falls_to_the_next(site, make_worker, timers):
    dying, following = make_worker(), make_worker()
    dying.cache.runtime.walker.stopping.wait = lambda _: True
    with pytest.raises(SitemapError, match="closed during the walk"):
        dying.lists(*LISTED, "/dead")

    assert following.cache.sync_sitemaps().changed == 0
    assert check(site, "/dead") == "listed"


def test_a_walk_waits_only_for_copies_that_lack_a_url(make_worker, timers):
    site = make_worker()
    site.lists(*LISTED)
    be_busy(site)
    site.cache.sync_sitemaps()
    site.lists(*reversed(LISTED[1:]))

    assert uses_memory(site)
    assert timers.waits == []


def test_an_unlisted_url_is_cleared_at_once_and_soon_from_memory(site):
    site.lists(*LISTED[1:])

    assert check(site, LISTED[0]) == "clear"
    be_busy(site, LISTED[0])
    assert uses_memory(site, LISTED[0])


@pytest.mark.parametrize("fails", [False, True], ids=["other settings", "an unread child"])
def test_a_walk_that_shuts_the_guard_shuts_it_for_copies(site, make_worker, tmp_path, fails):
    child = tmp_path / "child.xml"
    child.write_text("<html>" if fails else urlset([]))
    if fails:
        site.sitemap.write_text("<sitemapindex><loc>child.xml</loc></sitemapindex>")
    walking = make_worker(sitemaps=[site.sitemap] if fails else [site.sitemap, child], sync=False)
    with contextlib.suppress(SitemapError):
        walking.cache.sync_sitemaps()

    assert check(site, "/dead") == "error"
    be_busy(site)
    assert check(site, "/dead") == "error"


def test_a_copy_of_a_stale_listing_gets_no_lease(make_worker):
    site = make_worker(sitemap_refresh_ms=3_600_000)
    be_busy(site)
    site.clock.advance(hours=4)
    be_busy(site)

    assert check(site, "/dead") == "error"


@pytest.mark.parametrize("clock", ["steady", "wall"])
def test_either_clock_ends_a_lease(site, timers, clock):
    setattr(timers, clock, memory.LEASE_S)

    assert not uses_memory(site)


def test_an_idle_process_asks_nothing_and_a_busy_one_only_renews(site, timers):
    be_busy(site)
    timers.steady += 3600

    assert queries_in(site, lambda: [be_busy(site, checks=0) for _ in range(5)]) == 0
    assert queries_in(site, lambda: be_busy(site, checks=20)) == 20 + 1
    assert queries_in(site, lambda: be_busy(site, checks=20)) == 1


def test_any_target_is_guarded_from_the_moment_that_it_is_added(make_worker):
    site = make_worker(skip_targets="any")
    be_busy(site)
    make_worker(skip_targets="any").targets.record(f"{SHOP}/dead", "noindex")

    assert check(site, "/dead") == "target"


def test_a_listing_past_the_limit_is_not_copied(make_worker, monkeypatch):
    monkeypatch.setattr(memory, "_MAX_KEYS", 20)
    site = make_worker()
    site.lists(*LISTED)
    be_busy(site)

    assert not uses_memory(site)
    assert {check(site, path) for path in LISTED} == {"listed"}


def crawl_without_a_pause(pipe, folder, settings, lease_s):
    """For each path: says when it is answered with no SQL, and then whether it still is."""
    memory.LEASE_S, memory._READS_WORTH_A_LOAD = lease_s, 10
    site = Site(folder, sync=False, **settings)
    while path := pipe.recv():
        site.crawl(path)
        wait_until(lambda: sum(uses_memory(site, path) for _ in range(10)) == 10, what="a lease")
        pipe.send(site.request(path).from_storage)
        while not pipe.poll():
            check(site, "/other")
        pipe.recv()
        pipe.send(site.request(path).from_storage)


def test_no_other_process_answers_a_url_once_the_walk_has_returned(
    make_site, database, tmp_path, monkeypatch
):
    lease_s, settings = 0.3, {"namespace": str(tmp_path), **database}
    monkeypatch.setattr(walker, "OUTLAST_S", lease_s * memory.OUTLAST_S / memory.LEASE_S)
    site, crawling = make_site(**settings), (crawl_without_a_pause, tmp_path, settings, lease_s)

    with Child(*crawling) as one, Child(*crawling) as other:
        for count, path in enumerate(LISTED[:2], 1):
            for child in (one, other):
                child.send(path)
                assert child.receive() is True
            site.lists(*LISTED[:count])
            one.send()
            other.send()
            assert (one.receive(), other.receive()) == (False, False)
