"""A re-check that cannot see live pages is found out, and no longer believed."""

import pytest

from ..support.faults import warnings_about
from ..support.site import SHOP

SERVER_OBJECT = {"server.tenant": object()}


def confirm_an_entry_and_crawl_a_live_page(site, alive):
    site.crawl("/hat", **SERVER_OBJECT)
    site.clock.advance(hours=2)
    alive.add("/hat")
    site.crawl("/hat", **SERVER_OBJECT)
    site.crawl("/home", **SERVER_OBJECT)


def test_an_origin_that_404s_every_head_gets_gets_from_every_worker(make_site, store, caplog):
    site, other, alive = make_site(**store), make_site(**store), {"/home"}
    site.origin.answers_by(
        lambda it: 200 if it["PATH_INFO"] in alive and it["REQUEST_METHOD"] == "GET" else 404
    )
    site.crawl("/cap")

    confirm_an_entry_and_crawl_a_live_page(site, alive)

    assert site.outcomes["probe-head-blind"] == 1
    assert site.counted("origin_fetch.")["probe"] == 2
    assert warnings_about("re-checks use GET", caplog)
    assert other.crawl("/hat").status == 200
    assert other.crawl("/cap").from_storage
    assert site.origin.requests[-1] == "GET /cap"


@pytest.mark.wsgi_only
def test_if_get_is_blind_too_stale_requests_go_to_the_origin_until_it_sees(make_site, caplog):
    site, alive = make_site(), {"/home"}
    site.origin.answers_by(
        lambda it: 200 if it["PATH_INFO"] in alive and "server.tenant" in it else 404
    )
    site.crawl("/cap")

    confirm_an_entry_and_crawl_a_live_page(site, alive)

    assert site.outcomes["probe-blind"] == 1
    assert warnings_about("stale requests go to the origin", caplog)
    explained = site.cache.explain(f"{SHOP}/cap")
    assert (explained["outcome"], len(explained["alarms"])) == ("recheck-blind", 1)
    assert site.crawl("/hat", **SERVER_OBJECT).status == 200
    assert [site.crawl("/cap").from_storage for _ in "12"] == [False, True]

    site.clock.advance(hours=1)
    site.origin.answers_by(lambda it: 200 if it["PATH_INFO"] in alive else 404)
    site.crawl("/home")
    assert site.crawl("/cap").from_storage
    assert site.cache.explain(f"{SHOP}/cap")["alarms"] == []


def test_a_route_is_probed_once_an_hour_and_only_once_rechecks_are_relied_on(make_site):
    site = make_site()
    site.origin.answers_by(lambda it: 200 if it["PATH_INFO"] == "/home" else 404)
    for path in ("/home", "/hat"):
        site.crawl(path)
    site.clock.advance(hours=2)
    assert "probe-ok" not in site.outcomes

    for step in range(36):
        if step in (0, 6):
            site.crawl("/hat")
        site.crawl("/home")
        site.clock.advance(minutes=10)

    assert site.outcomes["probe-ok"] == site.origin.requests.count("HEAD /home") == 2


def test_a_dry_run_never_probes(make_site):
    site, alive = make_site(dry_run=True), {"/home"}
    site.origin.answers_by(lambda it: 200 if it["PATH_INFO"] == "/home" else 404)

    confirm_an_entry_and_crawl_a_live_page(site, alive)

    assert site.origin.requests == ["GET /hat", "GET /hat", "GET /home"]


@pytest.mark.parametrize(("dead_pages", "probes"), [(1, 4), (10, 12)])
def test_probes_that_pass_become_rare_where_rechecks_are_few(make_site, dead_pages, probes):
    site = make_site()
    site.origin.answers_by(lambda it: 200 if it["PATH_INFO"] == "/home" else 404)

    for _ in range(13):
        for path in (*(f"/hat-{number}" for number in range(dead_pages)), "/home"):
            site.crawl(path)
        site.clock.advance(hours=1)

    assert site.outcomes["probe-ok"] == probes
