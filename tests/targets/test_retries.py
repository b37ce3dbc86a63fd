"""Gone verdicts that come in bulk, and retries on request, on each database."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from negative_cache_wsgi.cli import main
from negative_cache_wsgi.rules.verdicts import is_bulk

from ..support.site import SHOP

HOUR, DAY = 3600, 86_400
HAT, CAP = f"{SHOP}/hat", f"{SHOP}/cap"


@pytest.fixture
def site(make_site, database):
    return make_site(**database)


def listed(site, count):
    urls = [f"{SHOP}/{number}" for number in range(count)]
    site.lists(*urls)
    return urls


def render(site, urls, verdict, seconds_apart=1):
    for url in urls:
        site.targets.record(url, verdict)
        site.clock.advance(seconds=seconds_apart)


def due_within_hours(site):
    soon = site.clock() + 2 * HOUR
    return {target.url for target in site.targets.all("suppressed") if target.due_at <= soon}


def hours_of_renders(site, url, days):
    """Finds every due target gone, as often as one is due."""
    began, hours = site.clock(), []
    while (due_at := min(target.due_at for target in site.targets.all())) < began + days * DAY:
        site.clock.seconds = due_at
        for claim in site.targets.claim(100):
            site.targets.complete(claim, "http-gone")
            hours += [(due_at - began) / HOUR] if claim.url == url else []
    return hours


@pytest.mark.parametrize(
    ("gone", "live", "expected"),
    [(4, 0, False), (5, 4, True), (5, 5, False), (19, 20, False), (20, 80, True), (20, 81, False)],
)
def test_what_is_a_bulk(gone, live, expected):
    assert is_bulk(gone, live) is expected


def test_a_short_outage_among_live_pages_is_retried_from_its_first_verdict(site, caplog):
    urls = listed(site, 150)
    render(site, urls[:1], "http-gone")
    render(site, urls[1:120], "indexable")
    render(site, [HAT, *urls[120:145]], "http-gone")
    render(site, urls[145:], "indexable")

    assert due_within_hours(site) == {HAT, *urls[120:145]}
    assert caplog.text.count("gone in bulk") == 1

    site.clock.advance(hours=1)
    render(site, site.targets.due(), "indexable")
    assert [target.url for target in site.targets.all("suppressed")] == urls[:1]


def test_an_outage_of_one_section_is_a_bulk(site):
    urls = listed(site, 100)
    for number, url in enumerate(urls):
        render(site, [url], "indexable" if number % 4 else "http-gone")

    assert due_within_hours(site) == set(urls[::4])


@pytest.mark.parametrize(
    ("others", "seconds_apart"), [("indexable", 0), ("indexable", 1), ("redirect", 1)]
)
def test_a_steady_share_of_dead_pages_is_no_bulk(make_site, others, seconds_apart):
    site = make_site()
    for number, url in enumerate(listed(site, 260)):
        render(site, [url], others if number % 12 else "http-gone", seconds_apart)

    assert due_within_hours(site) == set()


def test_unlisted_targets_and_other_namespaces_make_no_bulk(site, make_site, database):
    other = make_site(namespace="other", **database)
    render(site, [f"{SHOP}/old/{number}" for number in range(25)], "http-gone")
    render(other, listed(other, 6), "http-gone")
    render(site, listed(site, 1), "http-gone")

    assert due_within_hours(site) == set()


def test_a_slow_queue_of_short_lived_processes_finds_the_bulk(site, make_site, database):
    urls = listed(site, 8)
    for url in urls:
        process = make_site(sync=False, **database)
        retries = [due for due in process.targets.due() if process.targets.get(due).reason]
        render(process, retries, "http-gone", 0)
        render(process, [url], "http-gone", HOUR)

    assert {target.strikes for target in site.targets.all()} == {0}
    assert max(target.due_at for target in site.targets.all()) < site.clock() + 8 * HOUR


def test_workers_side_by_side_miss_none(site, make_site, database):
    urls = listed(site, 60)

    def work(worker):
        for (claim,) in iter(worker.targets.claim, []):
            worker.targets.complete(claim, "http-gone")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [make_site(sync=False, **database) for _ in range(4)]))

    assert due_within_hours(site) == set(urls)


def test_pages_that_are_really_gone_return_to_the_slow_schedule(site):
    urls = listed(site, 6)

    assert hours_of_renders(site, urls[0], days=35) == [0, 1, 2, 4, 8, 16, 32, 64, 400, 736]


def test_retries_do_not_delete_an_unlisted_target(site):
    render(site, [HAT, *listed(site, 6)], "http-gone", 0)

    assert hours_of_renders(site, HAT, days=10) == [1, 2, 4, 8, 16, 32, 64]
    assert site.targets.get(HAT).strikes == 1


def test_an_error_does_not_end_the_retries(site):
    urls = listed(site, 6)
    render(site, urls, "http-gone", 0)
    site.clock.advance(hours=1)
    render(site, urls, "error", 0)
    site.clock.advance(minutes=1)
    render(site, urls, "http-gone", 0)

    assert due_within_hours(site) == set(urls)


def test_retry_picks_by_reason_and_time(site, make_site, database):
    began, other = site.clock(), make_site(namespace="other", **database)
    other.targets.record(HAT, "http-gone")
    site.targets.record(f"{SHOP}/live", "indexable")
    site.targets.record(CAP, "noindex")
    render(site, [f"{SHOP}/early", HAT, f"{SHOP}/late"], "http-gone", HOUR)

    assert site.targets.retry("http-gone", since=began + 1, until=began + HOUR) == 1
    assert site.targets.due() == [HAT]
    assert site.targets.retry("noindex") == 1
    assert site.targets.retry() == 4
    assert (len(site.targets.due()), other.targets.due()) == (4, [])


@pytest.mark.parametrize(("verdict", "days"), [("http-gone", 14), ("noindex", 7)])
def test_a_retry_adds_no_strike(site, verdict, days):
    site.targets.record(HAT, verdict)
    for _ in range(5):
        site.targets.retry()
        site.targets.record(HAT, verdict)

    target = site.targets.get(HAT)
    assert (target.strikes, target.due_at) == (1, site.clock() + days * DAY)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reason": "gone"}, "Unknown reason 'gone'. The reasons are http-gone"),
        ({"since": "6h"}, "since must be seconds since 1970"),
        ({"since": float("nan")}, "since must be seconds since 1970"),
        ({"until": 1_800_000_000_000}, "until must be seconds since 1970"),
        ({"since": 2, "until": 1}, "since is later than until"),
    ],
)
def test_a_bad_retry_changes_nothing(make_site, arguments, message):
    site = make_site()
    site.targets.record(HAT, "http-gone")

    with pytest.raises(ValueError, match=message):
        site.targets.retry(**arguments)
    assert site.targets.due() == []


def test_the_retry_command(make_site, tmp_path):
    site, config = make_site(), tmp_path / "cache.toml"
    config.write_text(f'database = "cache.sqlite3"\nnamespace = "{site.settings["namespace"]}"')
    site.clock.seconds = 1_000_000_000.0  # 2001-09-09T01:46:40Z
    site.targets.record(CAP, "http-gone")
    site.clock.seconds = time.time() - HOUR
    site.targets.record(HAT, "http-gone")

    def retry(*options):
        return CliRunner().invoke(main, ["--config", config, "targets", "retry", *options]).output

    assert retry("--reason", "noindex") == "0 targets are due again.\n"
    assert retry("--since", "30m") == "0 targets are due again.\n"
    assert retry("--since", "6h", "--reason", "http-gone") == "1 target is due again.\n"
    assert [target.url for target in site.targets.all() if target.reopened] == [HAT]
    assert json.loads(retry("--until", "2001-09-09T01:46:39Z", "--json")) == {"retried": 0}
    assert retry("--since", "2001-09-09", "--until", "2001-09-09T03:47+02:00").startswith("1 ")
    assert "'monday' is not a time" in retry("--since", "monday")
    assert "since is later than until" in retry("--since", "1h", "--until", "2h")
