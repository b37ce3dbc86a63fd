"""The report names the true cause of a saving that falls short."""

import socket

import pytest

from negative_cache_wsgi.metrics import counters

from ..support.access_logs import command, json_of
from ..support.servers import Memcached
from ..support.site import BROWSER, SHOP
from .reading import PAGES, REPORT

MISTYPED = [{"prefix": "/prodcuts/", "negative_cache": True}]


def text_of(*arguments):
    return " ".join(command(*arguments).output.split())


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_short_max_age_is_named_and_no_longer_window_is_advised(make_site, as_app, dry_run):
    site = make_site(dry_run=dry_run, fresh_ms="30m")
    site.origin.answers(404, headers={"Cache-Control": "max-age=600"})
    for _ in range(360):
        site.crawl("/hat")
        site.clock.advance(minutes=20)

    report = json_of(*as_app(site))

    first, verdict = report["refusals"][0], report["verdict"]
    assert (first["outcome"], first["count"]) == ("origin-expired", 359)
    assert "max-age" in verdict["reason"] and "'ignore_no_store'" in verdict["reason"]
    assert not verdict["settings"]
    assert ("No window will save what is shown" in text_of(*REPORT)) == dry_run


def test_a_max_age_is_not_blamed_for_the_end_of_the_window(make_site, as_app):
    site = make_site()
    site.origin.answers(404, headers={"Cache-Control": "max-age=600"})
    site.crawl("/hat")
    site.clock.advance(hours=2)
    site.crawl("/hat")

    assert json_of(*as_app(site))["refusals"] == []


def ask_twice_around(site, event):
    paths = [f"/hats/{number}" for number in range(10)]
    for path in paths:
        site.crawl(path)
    site.cache.close()
    site = event() or site
    site.clock.advance(minutes=1)
    for path in paths:
        site.crawl(path)
    return site


def test_a_restart_of_the_store_is_not_called_an_invalidation(make_site, as_app):
    with Memcached() as server:

        def restart():
            server.stop()
            server.start()

        site = make_site(memcached=[server.address])
        site.crawl("/expired-anyway")
        site.clock.advance(hours=7)
        ask_twice_around(site, restart).crawl("/expired-anyway")

        reason = json_of(*as_app(site))["verdict"]["reason"]

    assert "store-lost, 10 times" in reason and "nvalidate" not in reason


def test_a_new_release_is_named_with_its_setting(make_site, as_app):
    site = ask_twice_around(make_site(release="a"), lambda: make_site(release="b"))

    reason = json_of(*as_app(site))["verdict"]["reason"]

    assert "other-release, 10 times" in reason and "Change 'release'" in reason


@pytest.mark.parametrize("page_url", [None, "path"])
def test_a_mistyped_route_is_shown_by_the_sections_that_it_misses(make_site, as_app, page_url):
    site, start = make_site(routes=MISTYPED, page_url=page_url), f"/{SHOP}" * bool(page_url)
    for path in ("/products/a", "/products/b/c", "/old?token=a/b", "/x;id=1/", "/img/a.png"):
        site.crawl(start + path)
    site.crawl(f"{start}/people/a", agent=BROWSER)
    site.origin.answers(200)
    site.crawl(f"{start}/alive/a")

    report = json_of(*as_app(site))

    verdict = report["verdict"]
    assert report["unrouted"] == {"/products/": 2, "/": 2}
    assert (verdict["state"], verdict["headline"]) == (
        "not-ready",
        "Crawlers' 404s match no route.",
    )
    assert "/products/ (2)" in verdict["reason"] and "namespace" not in verdict["reason"]


def test_a_flood_of_sections_is_bounded_and_leaves_the_largest(make_site, database):
    kept = make_site(**database).cache.runtime.counters
    for save in range(3):
        for number in range(1500):
            kept.add_unrouted("/products/a" if number % 100 == 0 else f"/{save}-{number}/a")
        kept.save()

    unrouted = kept.totals().unrouted
    assert (len(unrouted), unrouted["/products/"]) == (counters.MAX_SECTIONS, 45)


def test_a_renderer_that_gives_200_for_everything_is_a_likely_cause(make_site, as_app):
    site = make_site(dry_run=True)
    site.origin.answers(200, b'<meta name="prerender-status-code" content="404">')
    site.crawl("/hat")
    assert "prerender-status-code" in json_of(*as_app(site))["verdict"]["reason"]

    site.origin.answers(404)
    site.crawl("/cap")
    assert "prerender-status-code" not in text_of(*as_app(site))


def test_a_file_holds_one_hosts_counts(make_site, database, as_app):
    site = make_site(**database)
    site.crawl("/hat")

    for arguments in (as_app(site), PAGES):
        assert (f"counts of {socket.gethostname()} alone" in text_of(*arguments)) == (not database)


def test_the_report_says_nothing_of_what_did_not_happen(make_site, as_app):
    site = make_site(dry_run=True)
    site.crawl("/hat")
    site.crawl("/hat")
    site.clock.advance(days=1)
    site.origin.answers(200)
    site.crawl("/hat")

    text = text_of(*as_app(site))

    assert "Found alive" in text
    for absent in ("No page came back", "target", "Reopenings", "Suppressions", "--since"):
        assert absent not in text
