"""No one worker's clock decides what has expired."""

import pytest

from negative_cache_wsgi.metrics.upkeep import agreed_time
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS

from ..database.tables import contents, engine_for
from ..support.site import SHOP


def crawl_and_save(site, path, days_ahead=0):
    site.clock.advance(days=days_ahead)
    site.crawl(path)
    site.cache.close()
    site.clock.advance(days=-days_ahead)


@pytest.mark.parametrize("days_ahead", [400, -400])
def test_a_worker_with_a_wrong_clock_deletes_nothing(make_site, database, days_ahead):
    right, wrong = (make_site(dry_run=True, **database) for _ in range(2))
    for _ in range(3):
        crawl_and_save(right, "/hat")
        crawl_and_save(wrong, "/cap", days_ahead)
        crawl_and_save(wrong, "/cap", days_ahead)
        right.clock.advance(days=2)

    runtime = right.cache.runtime
    pages = {page.url: page.counts.requests for page in runtime.dead_pages.read().pages}
    totals, drawn = runtime.counters.totals(), runtime.sample.draw()
    assert pages[f"{SHOP}/hat"] == totals.counts["origin_fetch.miss"] == 3
    assert list(map(len, drawn.pages)) == [3]
    assert drawn.last_ms - drawn.first_ms == totals.hours[-1] - totals.hours[0] == 4 * DAY_MS


@pytest.mark.parametrize("error_ms", [400 * DAY_MS, -400 * DAY_MS])
def test_the_agreed_time_is_never_ahead_and_catches_up(make_site, error_ms):
    runtime = make_site().cache.runtime
    start = runtime.now()

    for now in range(start, start + 20 * DAY_MS, 12 * HOUR_MS):
        if now < start + 10 * DAY_MS:
            assert all(agreed_time(runtime.database, now + error_ms) <= now for _ in range(2))
        agreed = agreed_time(runtime.database, now)

    assert now - 6 * DAY_MS <= agreed <= now


def test_counters_are_deleted_once_all_agree_that_they_are_old(make_site, tmp_path):
    site = make_site()
    for days in (0, 36, 3):
        site.clock.advance(days=days)
        crawl_and_save(site, "/hat")

    rows = contents(engine_for({}, tmp_path))["negative_cache_counters"]
    assert len({row.hour for row in rows}) == 2
