"""Evidence that a gone page is back, on each database."""

import pytest
from sqlalchemy import text

from negative_cache_wsgi.targets import reopening

from ..support.site import BROWSER, SHOP

HAT = f"{SHOP}/hat"
ARMED = {"dry_run": False}


@pytest.fixture
def gone_hat(make_site, database):
    """Makes a worker of a site where /hat is suppressed as gone, and the origin says 200."""

    def make(reopen=ARMED, **settings):
        site = make_site(reopen=reopen, **database, **settings)
        if site.targets.get(HAT) is None:
            site.targets.record(HAT, "http-gone")
        site.origin.answers(200)
        return site

    return make


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"enabled": False},
        {"exclude_bots": ["googlebot"], "discovery_bots": []},
        {"routes": [{"prefix": "/"}]},
    ],
)
def test_a_crawlers_200_makes_a_gone_target_due(gone_hat, settings):
    site = gone_hat(**settings)
    site.crawl("/hat")

    assert site.targets.due() == [HAT]
    assert site.targets.get(HAT).state == "suppressed"
    assert site.reopenings == {"filed.traffic": 1}


def test_by_default_reopening_is_a_dry_run(gone_hat):
    site = gone_hat(reopen={})
    site.crawl("/hat")
    site.crawl("/hat")

    assert site.targets.due() == []
    assert site.reopenings == {"would-file.traffic": 1, "deduped.traffic": 1}


def test_what_is_no_evidence(gone_hat):
    site = gone_hat()
    site.lists("/", "https://other.example/")
    site.targets.record(f"{SHOP}/noindex", "noindex")

    site.crawl("/noindex")
    site.crawl("/hat/")
    site.crawl("/hat", base="https://other.example")
    site.crawl("/hat", agent=BROWSER)
    site.crawl("/hat", method="HEAD")
    site.crawl("/hat", headers={"X-Staging": "1"})
    gone_hat(reopen={"enabled": False, "dry_run": False}).crawl("/hat")
    site.origin.answers(200, snapshot=True)
    site.crawl("/hat")
    site.origin.answers(304)
    site.crawl("/hat")

    assert site.reopenings == {}
    assert HAT not in site.targets.due()


def test_a_200_behind_a_proxy_is_evidence(gone_hat):
    site = gone_hat()
    site.crawl("/hat", base="http://app.internal:8000")

    assert site.targets.due() == [HAT]


def test_a_rechecks_200_is_evidence(gone_hat):
    site = gone_hat()
    site.origin.answers(404)
    site.crawl("/hat")
    site.clock.advance(hours=2)
    site.origin.answers(200)
    site.crawl("/hat")

    assert site.reopenings == {"filed.recheck": 1}


def test_being_listed_again_is_evidence_and_staying_listed_is_not(gone_hat):
    site = gone_hat()
    site.lists("/hat")
    site.lists("/hat", "/boots")
    site.lists("/boots")
    assert site.reopenings == {}

    site.lists("/hat")

    assert site.reopenings == {"filed.sitemap": 1}
    assert site.targets.due()[0] == HAT


def test_filing_is_deduped_across_workers(gone_hat):
    one, two = gone_hat(), gone_hat()
    one.crawl("/hat")
    one.targets.record(HAT, "http-gone")
    two.crawl("/hat")
    assert two.targets.due() == []

    two.clock.advance(hours=6)
    two.crawl("/hat")

    assert two.reopenings == {"deduped.traffic": 1, "filed.traffic": 1}


def test_after_the_cap_the_next_200_tries_again(gone_hat):
    site = gone_hat(reopen={**ARMED, "max_per_minute": 1})
    site.targets.record(f"{SHOP}/boots", "http-gone")
    site.crawl("/boots")
    site.crawl("/hat")
    site.clock.advance(minutes=1)
    site.crawl("/hat")

    assert site.reopenings == {"filed.traffic": 2, "capped.traffic": 1}


def test_after_a_failed_filing_the_next_200_tries_again(make_site):
    def execute(statement):
        with site.cache.runtime.database.write() as connection:
            connection.execute(text(statement))

    site = make_site(reopen={**ARMED, "max_per_minute": 1})
    site.targets.record(HAT, "http-gone")
    site.origin.answers(200)
    execute("CREATE TRIGGER t BEFORE UPDATE ON negative_cache_targets BEGIN SELECT no(); END")
    site.crawl("/hat")
    execute("DROP TRIGGER t")
    site.crawl("/hat")

    assert site.reopenings == {"error.traffic": 1, "filed.traffic": 1}


def test_a_reopened_render_goes_first_and_adds_no_strike(gone_hat):
    site = gone_hat()
    site.lists("/boots")
    site.clock.advance(minutes=1)
    site.crawl("/hat")

    (claim,) = site.targets.claim()
    site.targets.complete(claim, "error")
    site.targets.record(HAT, "http-gone")

    assert (claim.url, claim.reopened) == (HAT, True)
    assert site.targets.get(HAT).strikes == 1
    site.targets.record(HAT, "http-gone")
    assert site.targets.get(HAT) is None


def test_evidence_during_a_render_outlasts_its_verdict(gone_hat):
    site = gone_hat()
    site.clock.advance(days=14)
    (claim,) = site.targets.claim()
    site.crawl("/hat")

    site.targets.complete(claim, "http-gone")

    assert site.targets.due() == [HAT]


def test_under_a_flood_lookups_are_shed_and_counted(make_site, monkeypatch):
    monkeypatch.setattr(reopening, "MAX_WAITING", 3)
    site = make_site()
    site.cache.runtime.live_pages.job.stop()
    site.origin.answers(200)

    assert [site.request(f"/p/{n}").status for n in range(5)] == [200] * 5
    assert site.reopenings == {"shed.traffic": 2}
