"""Walks come to an end, in fleets whose workers differ or do not last."""

import time

import pytest

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.sitemaps.walker import Walker

from ..support.faults import warnings_about
from ..support.servers import wait_until
from ..support.site import Clock, Site
from ..support.wsgi_servers import COMMANDS, WsgiServer
from .web import index, is_open, listed, pages, walk_if_due

HOURLY = {"sitemap_refresh_ms": 3_600_000, "sync": False}


@pytest.fixture
def settings(database, web):
    web["/index"] = index(*(f"/{number}" for number in range(4)))
    web.update({f"/{number}": pages(f"/p/{number}") for number in range(4)})
    return {"sitemaps": [f"{web.url}/index"], "namespace": web.url, **HOURLY, **database}


def asked(web):
    return [request.path for request in web.requests]


def ignoring(name):
    return [{"prefix": "/", "negative_cache": True, "ignore_params": [name]}]


@pytest.mark.parametrize("releases", ["ab", "abc"])
def test_releases_that_differ_take_turns_ever_more_slowly(make_site, settings, web, releases):
    workers = [make_site(routes=ignoring(name), **settings) for name in releases]

    for _ in range(120):
        for worker in workers:
            walk_if_due(worker)
        worker.clock.advance(seconds=30)

    assert 2 < asked(web).count("/index") <= 8


def test_a_new_release_walks_at_once_and_so_does_the_next(make_site, settings):
    for name in "abc":
        site = make_site(routes=ignoring(name), **settings)
        walk_if_due(site)
        assert site.cache.runtime.guard.is_loaded()
        site.clock.advance(minutes=2)


@pytest.fixture
def two_hosts(settings, tmp_path):
    ahead = Clock()
    ahead.advance(seconds=90)
    hosts = [Site(tmp_path, clock=clock, **settings) for clock in (Clock(), ahead)]
    yield hosts
    for host in hosts:
        host.cache.close()


@pytest.mark.parametrize("first", [0, 1])
def test_a_host_whose_clock_differs_neither_takes_a_walk_over_nor_repeats_it(two_hosts, web, first):
    two_hosts[first].cache.sync_sitemaps(lambda _: walk_if_due(two_hosts[1 - first]))
    for host in two_hosts * 3:
        walk_if_due(host)

    assert asked(web) == ["/index", "/0", "/1", "/2", "/3"]
    assert all(map(is_open, two_hosts))


def end_during_request(site, web, number):
    """The worker is told to stop while it waits for its `number`th file."""
    last, files = len(web.requests) + number, dict(web)

    def answer(request):
        if len(web.requests) == last:
            site.cache.runtime.walker.stopping.set()
        return files[request.path]

    web.update(dict.fromkeys(files, answer))
    walk_if_due(site)
    web.update(files)


def test_each_worker_carries_on_where_the_last_one_ended(make_site, settings, web):
    def run_short_lived_workers():
        for _ in range(12):
            end_during_request(site := make_site(**settings), web, 2)
        return site

    site = run_short_lived_workers()
    assert listed(site) == {"/p/0", "/p/1", "/p/2", "/p/3"}
    assert site.cache.runtime.guard.is_loaded()

    web["/3"] = pages("/p/4")
    site.clock.advance(hours=1)
    assert listed(run_short_lived_workers()) == {"/p/0", "/p/1", "/p/2", "/p/4"}


def test_a_sync_reads_every_file_whatever_an_unfinished_walk_has_read(make_site, settings, web):
    for _ in range(3):
        end_during_request(make_site(**settings), web, 2)
    web["/0"] = pages("/p/0", "/new")
    site = make_site(**settings)

    site.cache.sync_sitemaps()

    assert "/new" in listed(site)


def test_workers_that_never_get_anywhere_slow_down_and_say_why(make_site, settings, web, caplog):
    for _ in range(8):
        end_during_request(site := make_site(**settings), web, 1)
    assert asked(web) == ["/index"] * 3

    site.clock.advance(minutes=1)
    walk_if_due(site := make_site(**settings))

    assert warnings_about("run `sitemaps sync` on a timer", caplog)
    assert is_open(site)


def test_gunicorn_workers_that_last_less_than_one_download_finish_a_walk(
    web, tmp_path, monkeypatch
):
    def slowly(content):
        return lambda _: time.sleep(1) or content

    web.update({"/index": index("/0", "/1"), "/0": slowly(pages("/a")), "/1": slowly(pages("/b"))})
    (tmp_path / "clock").touch()
    monkeypatch.setitem(COMMANDS, "recycling", COMMANDS["gunicorn-sync"] + " --max-requests 5")
    settings = {
        "enabled": True,
        "dry_run": False,
        "routes": [{"prefix": "/", "negative_cache": True}],
        "sitemaps": [f"{web.url}/index"],
        "database": tmp_path / "cache.sqlite3",
        "store_timeout_ms": 10_000,
    }
    options = {"folder": tmp_path, "settings": settings, "syncs_on_load": False}

    with (
        (tmp_path / "log").open("w") as log,
        WsgiServer("recycling", "tests.support.served_shop:app", options, log) as server,
    ):
        wait_until(lambda: server.request("/dead").from_storage, 90, "the walk to end")
        assert not any(server.request("/b").from_storage for _ in range(2))

    assert (tmp_path / "log").read_text().count("Autorestarting") >= 2


@pytest.fixture
def make_idle_site(make_site, settings, monkeypatch):
    """Its background walks do nothing, as when it cannot write the database."""
    monkeypatch.setattr(Walker, "walk_if_due", lambda _: None)
    return lambda **changes: make_site(**{**settings, "sync": True, **changes})


def test_a_listing_that_is_not_refreshed_for_three_periods_shuts_the_guard(make_idle_site):
    site = make_idle_site()
    site.clock.advance(hours=3)
    assert is_open(site)

    site.clock.advance(seconds=1)
    assert not is_open(site)
    assert site.outcomes["guard-error"] == 2

    site.cache.sync_sitemaps()
    assert is_open(site)


@pytest.mark.parametrize("changes", [{"sitemap_refresh_ms": 0}, {"sitemaps": []}], ids=str)
def test_a_listing_without_a_period_or_files_never_goes_stale(make_idle_site, changes):
    site = make_idle_site(**changes)
    site.clock.advance(days=30)

    assert is_open(site)


@pytest.mark.parametrize(
    ("failing", "status", "stays_open"),
    [("2222", 503, False), ("0123", 503, True), ("2222", 404, True)],
    ids=["one file fails on and on", "each file fails once", "a child is gone"],
)
def test_each_file_must_be_refreshed_at_some_time(make_idle_site, web, failing, status, stays_open):
    site, files = make_idle_site(), dict(web)

    for name in failing:
        web.update({**files, f"/{name}": status})
        site.clock.advance(hours=1)
        with pytest.raises(SitemapError):
            site.cache.sync_sitemaps()

    assert is_open(site) is stays_open


def test_a_failing_walk_is_retried_sooner_once_the_listing_is_stale(make_site, settings, web):
    site = make_site(**settings)
    walk_if_due(site)
    web["/2"] = 503
    site.clock.advance(hours=4)
    with pytest.raises(SitemapError):
        site.cache.sync_sitemaps()

    web["/2"] = pages("/p/2", "/new")
    site.clock.advance(seconds=2)
    walk_if_due(site)

    assert "/new" in listed(site)
