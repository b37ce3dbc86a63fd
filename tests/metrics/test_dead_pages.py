"""The summary of dead pages is bounded, keeps the frequent ones, and holds no secrets."""

import threading

import pytest

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.metrics import dead_pages, journal, page_tallies
from negative_cache_wsgi.metrics.journal import Event
from negative_cache_wsgi.metrics.page_tallies import name_of
from negative_cache_wsgi.request.crawlers import Crawler
from negative_cache_wsgi.rules.decisions import MISS

from ..database.tables import contents, engine_for
from ..support.servers import wait_until
from ..support.site import SHOP

CRAWLER = Crawler("googlebot", False, False, False)


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(dead_pages, "MAX_PAGES", 50)
    monkeypatch.setattr(page_tallies, "MAX_TALLIES", 100)


def flood(site, name, urls):
    runtime = site.cache.runtime
    for number in range(urls):
        page = runtime.pages.of_url(f"{SHOP}/{name}/{number}")
        runtime.journal.add(Event(page, CRAWLER, "GET", 404, runtime.now(), MISS, 10))


def requests_by_path(site):
    site.cache.runtime.journal.flush()
    pages = site.cache.runtime.dead_pages.read().pages
    return {page.url.removeprefix(SHOP): page.counts.requests for page in pages}


def test_pages_asked_for_days_apart_outlive_floods_and_restarts(
    make_site, database, small, tmp_path
):
    site, frequent = make_site(**database), [f"/hats/{number}" for number in range(20)]
    for visit in range(5):
        flood(site, f"before-{visit}", 600)
        for path in frequent:
            site.crawl(path)
        flood(site, f"after-{visit}", 600)
        site.cache.close()
        site.clock.advance(days=3)

    found = requests_by_path(site)

    # Nothing tells a page's very first request from the flood.
    assert all(found[path] >= 4 for path in frequent)
    assert site.cache.runtime.dead_pages.read().everything.counts.requests == 5 * 1220
    tables = contents(engine_for(database, tmp_path))
    assert len(tables["negative_cache_dead_pages"]) == 50
    assert len(tables["negative_cache_page_days"]) <= 30 + 5 * (20 + 1)


def test_a_page_that_came_back_outlives_pages_that_are_asked_for_more(make_site, small):
    site = make_site()
    site.crawl("/back")
    site.clock.advance(hours=2)
    site.origin.answers(200)
    site.crawl("/back")
    for _ in range(5):
        flood(site, "often", 60)

    assert "/back" in requests_by_path(site)


def test_expired_pages_and_days_are_deleted(make_site, database, tmp_path):
    site = make_site(**database)
    for paths in (["/old", "/both"], ["/both"], ["/both"], ["/both"]):
        for path in paths:
            site.crawl(path)
        site.cache.runtime.journal.flush()
        site.clock.advance(days=20)

    tables = contents(engine_for(database, tmp_path))
    assert [row.url for row in tables["negative_cache_dead_pages"]] == [f"{SHOP}/both"]
    assert len(tables["negative_cache_page_days"]) == 3 * 2


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("/p?token=secret&a", "/p?..."),
        ("/p%3Ftoken=secret", "/p%3F..."),
        ("/p;jsessionid=secret/x", "/p;..."),
        ("/p&token=secret", "/p&..."),
        ("/salt&pepper;v2/a=b", "/salt&pepper;v2/a=b"),
        ("/" + "a" * 2000, "/" + "a" * 999 + "..."),
    ],
)
def test_a_name_has_no_parameters_and_a_bounded_length(url, name):
    assert name_of(url) == name


def test_no_query_value_reaches_the_database(make_site, tmp_path):
    site = make_site(dry_run=True, page_url="query:url")
    for token in ("secret-1", "secret-2"):
        site.crawl(f"/render?key=secret-3&url={SHOP}/p%3Ftoken%3D{token}")
    site.origin.answers(200)
    site.crawl(f"/render?url={SHOP}/p%3Ftoken%3Dsecret-4")

    assert requests_by_path(site) == {"/p?...": 2}
    tables = contents(engine_for({}, tmp_path))
    assert tables["negative_cache_dead_pages"][0].status == 404
    assert len(tables["negative_cache_sampled_requests"]) == 3
    assert "secret" not in str(tables)


def test_counts_wait_for_a_database_that_fails(make_site, monkeypatch, caplog):
    site = make_site(dry_run=True)
    site.crawl("/hat")
    runtime = site.cache.runtime

    def fail():
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(runtime.database, "write", fail)
        runtime.journal.flush()
    site.crawl("/hat")

    assert "Could not save the dead pages: the disk is full" in caplog.text
    assert requests_by_path(site) == {"/hat": 2}
    assert list(map(len, runtime.sample.draw().pages)) == [2]


def test_workers_that_save_and_trim_at_once_lose_nothing(make_site, database, small, caplog):
    sites = [make_site(dry_run=True, **database) for _ in range(3)]

    def work(site):
        for _ in range(5):
            flood(site, "shared", 80)
            site.cache.runtime.journal.flush()

    threads = [threading.Thread(target=work, args=[site]) for site in sites]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert "Could not" not in caplog.text
    stored = sites[0].cache.runtime.dead_pages.read()
    assert stored.everything.counts.requests == 3 * 5 * 80


def test_a_running_worker_saves_by_itself(make_site, monkeypatch):
    monkeypatch.setattr(journal, "_SAVE_EVERY_S", 0)
    site = make_site()

    site.crawl("/hat")

    wait_until(lambda: site.cache.runtime.dead_pages.read().pages)


@pytest.mark.parametrize("enabled", [True, False])
def test_only_a_cache_that_is_on_runs_a_thread_for_it(make_site, enabled):
    before = set(threading.enumerate())

    make_site(enabled=enabled).crawl("/hat")

    started = {thread.name for thread in set(threading.enumerate()) - before}
    assert ("negative-cache-save-the-dead-pages" in started) == enabled
