"""A deploy that turns live pages into 404s does not outlive its rollback."""

import random

import pytest

from ..support.faults import hits, warnings_about
from ..support.site import SHOP

LISTED = [f"/listed/{number}" for number in range(100)]
UNLISTED = [f"/other/{number}" for number in range(100)]


def crawl_for(site, minutes, paths, seed=0):
    """A request every two seconds. Returns the paths that were answered from storage."""
    chance, answered = random.Random(seed), []
    for path in chance.choices(paths, k=minutes * 30):
        answered += hits(site, [path])
        site.clock.advance(seconds=2)
    return answered


def only_dead(site, dead):
    site.origin.answers_by(lambda environ: 404 if environ["PATH_INFO"] in dead else 200)


def test_nothing_stored_in_an_outage_answers_afterwards_on_any_worker(make_site, store, caplog):
    site, other = make_site(**store), make_site(**store)
    site.lists(*LISTED)
    site.crawl("/old-hat")
    site.clock.advance(minutes=15)

    crawl_for(site, 5, LISTED + UNLISTED)
    assert len(other.cache.explain(f"{SHOP}/old-hat")["alarms"]) == 1
    only_dead(site, {"/old-hat", "/old-cap"})

    assert crawl_for(other, 5, LISTED + UNLISTED, seed=1) == []
    assert (site.outcomes["breaker-opened"], other.outcomes["breaker-closed"]) == (1, 1)
    assert len(warnings_about("breaker is open", caplog)) == 1
    assert other.crawl("/old-hat").from_storage
    assert [other.crawl("/old-cap").from_storage for _ in "12"] == [False, True]


def test_pages_that_were_just_alive_open_it_on_a_site_without_sitemaps(make_site):
    site = make_site(sitemaps=[])
    only_dead(site, ())
    crawl_for(site, 1, UNLISTED)
    only_dead(site, UNLISTED)
    crawl_for(site, 5, UNLISTED, seed=1)
    only_dead(site, ())

    assert crawl_for(site, 5, UNLISTED, seed=2) == []


def test_an_open_breaker_lets_older_entries_answer_and_confirms_nothing(make_site):
    site = make_site()
    site.lists(*LISTED)
    site.crawl("/old-hat")
    site.clock.advance(hours=2)
    hits(site, LISTED[:5])

    assert [site.crawl("/old-hat").headers["Age"] for _ in "12"] == ["7200", "7200"]
    assert site.outcomes["skipped-breaker"] == 2


def test_a_few_dead_urls_in_the_sitemap_do_not_open_it(make_site):
    site = make_site()
    site.lists(*LISTED)
    only_dead(site, LISTED[::20])

    crawl_for(site, 20, LISTED + LISTED[::20] * 10)

    assert "breaker-opened" not in site.outcomes


@pytest.mark.parametrize(("traffic", "minutes"), [(LISTED + UNLISTED, 0), (UNLISTED, 60)])
def test_a_section_that_is_really_deleted_does_not_hold_it_open(make_site, traffic, minutes):
    site = make_site()
    only_dead(site, ())
    hits(site, UNLISTED)
    only_dead(site, UNLISTED)
    hits(site, UNLISTED)
    assert site.outcomes["breaker-opened"] == 1

    crawl_for(site, 2, traffic)
    site.clock.advance(minutes=minutes)

    hits(site, UNLISTED)
    assert hits(site, UNLISTED) == set(UNLISTED)


def test_a_section_that_only_looked_deleted_is_refused_once_a_page_of_it_is_back(make_site):
    site, section = make_site(), LISTED[:10] + UNLISTED
    site.lists(*LISTED)
    only_dead(site, section)
    for paths in (LISTED, UNLISTED):
        hits(site, paths)
        site.clock.advance(minutes=1)
    assert hits(site, UNLISTED) == set(UNLISTED)

    only_dead(site, ())
    site.crawl(LISTED[0])

    assert hits(site, UNLISTED) == set()


def test_an_invalidation_does_not_close_it(make_site):
    site = make_site()
    site.lists(*LISTED)
    hits(site, LISTED)

    site.cache.invalidate()

    assert [site.crawl("/hat").from_storage for _ in "12"] == [False, False]


def test_an_entry_answers_only_on_the_release_that_confirmed_it(make_site, store):
    old, new = make_site(release="v1", **store), make_site(release="v2 é", **store)
    old.crawl("/new-hat")
    assert old.crawl("/new-hat").from_storage
    new.origin.answers(200)

    assert new.crawl("/new-hat").status == 200
    assert new.outcomes == {"other-release": 1}


def test_a_release_keeps_the_time_dead(make_site):
    old, new = (make_site(release=name, max_fresh_ms=6 * 3_600_000) for name in "12")
    old.crawl("/old-hat")
    old.clock.advance(days=2)
    new.crawl("/old-hat")

    assert new.cache.explain(f"{SHOP}/old-hat")["fresh_ms"] == 3 * 3_600_000
