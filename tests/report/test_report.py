import json

import pytest

from negative_cache_wsgi.metrics.catalog import OUTCOMES
from negative_cache_wsgi.report.refusals import refusals
from negative_cache_wsgi.report.units import duration, percent
from negative_cache_wsgi.settings import HOUR_MS, Settings
from negative_cache_wsgi.settings.loading import parse_duration

from ..support.access_logs import command, error_of, json_of, logged, write_log
from ..support.site import SHOP
from .reading import REPORT, Page


def crawl_for_two_days(site, asks=160):
    for _ in range(2):
        for _ in range(asks):
            site.crawl("/hat")
        site.cache.close()
        site.clock.advance(days=1)


def come_back(site, asks):
    site.origin.answers(404)
    site.crawl("/cap")
    site.origin.answers(200)
    for _ in range(asks):
        site.crawl("/cap")


def test_a_good_dry_run_is_ready_to_arm(make_site, database, as_app):
    site = make_site(dry_run=True, **database)
    crawl_for_two_days(site)
    come_back(site, asks=3)

    report = json_of(*as_app(site))

    assert report["dry_run"] == {"answers": 321, "saved": 321, "wrong": 3}
    assert (report["crawler_requests"], report["verdict"]["state"]) == (324, "ready")


def test_one_wrong_answer_too_many_forbids_arming(make_site, as_app):
    site = make_site(dry_run=True)
    crawl_for_two_days(site)
    come_back(site, asks=4)

    assert "Do not arm yet." in command(*as_app(site)).output


def test_a_short_or_a_quiet_dry_run_is_too_little_evidence(make_site, as_app):
    short, quiet = make_site(dry_run=True), make_site(dry_run=True, namespace="quiet")
    for _ in range(400):
        short.crawl("/hat")
    assert "less than 24 hours" in json_of(*as_app(short))["verdict"]["reason"]

    crawl_for_two_days(quiet, asks=5)
    assert json_of(*as_app(quiet))["verdict"]["state"] == "too-little-evidence"


@pytest.mark.parametrize("setting", [{"sitemaps": None}, {"enabled": False}, {"routes": []}])
def test_a_setting_that_stands_in_the_way_is_named(make_site, as_app, setting):
    crawl_for_two_days(make_site(dry_run=True))

    verdict = json_of(*as_app(make_site(dry_run=True, **setting)))["verdict"]

    assert verdict["state"] == "not-ready"
    assert repr(*setting) in verdict["reason"]


def test_without_counters_it_says_so(make_site, as_app, tmp_path):
    output = command(*as_app(make_site(dry_run=True)), "--html", tmp_path / "page.html").output

    assert "There are no counters" in output and "Ready" not in output
    assert "There are no counters" in Page(tmp_path / "page.html").text


def test_a_missing_database_is_an_error(make_site, as_app):
    assert "There is no database" in error_of(*as_app(make_site(sync=False)))


def test_an_armed_cache_reports_what_it_saved_and_what_rechecks_caught(make_site, as_app):
    site = make_site()
    come_back(site, asks=2)
    site.clock.advance(minutes=100)
    site.crawl("/cap")

    report = json_of(*as_app(site))

    assert report["armed"].items() >= {"answers": 3, "saved": 2, "wrong": 1, "caught": 1}.items()
    assert (report["crawler_requests"], report["verdict"]["state"]) == (4, "armed")
    under = report["curve"]["under_ms"]
    assert (under[str(HOUR_MS)], under[str(2 * HOUR_MS)]) == (2, 3)


@pytest.mark.parametrize(
    ("mode", "outcome"), [("dry_run", "would-serve-moved"), ("armed", "recheck-moved")]
)
def test_a_404_for_a_redirect_is_a_wrong_answer(make_site, as_app, mode, outcome):
    site = make_site(dry_run=mode == "dry_run")
    site.crawl("/hat")
    site.clock.advance(hours=2)
    site.origin.answers(301)
    site.crawl("/hat")

    report = json_of(*as_app(site))

    assert report[mode]["wrong"] == report["outcomes"][outcome] == 1


def test_since_leaves_older_counts_out(make_site, as_app):
    site = make_site(dry_run=True)
    crawl_for_two_days(site, asks=5)

    assert json_of(*as_app(site))["dry_run"]["saved"] == 8
    assert json_of(*as_app(site), "--since", "30h")["dry_run"]["saved"] == 4


def test_a_refusal_comes_with_its_setting(make_site, as_app):
    site = make_site(dry_run=True)
    for headers in ({"Cache-Control": "no-store"}, {"Set-Cookie": "a=1"}, {"Set-Cookie": "a=2"}):
        site.origin.answers(404, headers=headers)
        site.crawl("/hat")

    found = json_of(*as_app(site))["refusals"]

    assert [(each["outcome"], each["count"], each["setting"]) for each in found] == [
        ("has-cookie", 2, "assume_shared"),
        ("no-store", 1, "ignore_no_store"),
    ]


def test_every_refusal_in_the_catalog_has_a_remedy_and_every_setting_exists():
    remedied = refusals(dict.fromkeys(OUTCOMES, 1))

    refusing = {outcome for outcome, meaning in OUTCOMES.items() if meaning.startswith("Not ")}
    assert refusing <= {each.outcome for each in remedied}
    assert {each.setting for each in remedied} <= {None, *Settings.__struct_fields__}


def test_reopenings_and_the_share_lifted(make_site, as_app):
    site = make_site()
    for path in ("/a", "/b", "/c", "/d"):
        site.targets.record(SHOP + path, "http-gone")
    site.origin.answers(200)
    site.crawl("/a")
    site.clock.advance(days=2)
    for path, verdict in {"/a": "indexable", "/b": "noindex", "/c": "noindex"}.items():
        site.targets.record(SHOP + path, verdict)

    report = json_of(*as_app(site))

    assert report["reopenings"] == {"would-file": {"traffic": 1, "recheck": 0, "sitemap": 0}}
    assert report["suppressions"] == [
        {"reason": "http-gone", "age": "1d-3d", "lifted": 1, "held": 2}
    ]
    assert "lifted / (lifted + held) is 33.3%" in " ".join(command(*REPORT).output.split())


def test_the_page_stands_alone_and_marks_the_current_window(make_site, as_app, tmp_path):
    site = make_site(dry_run=True, max_fresh_ms=4 * HOUR_MS)
    come_back(site, asks=2)

    result = command(*as_app(site), "--json", "--html", tmp_path / "page.html")

    page = Page(tmp_path / "page.html")
    assert json.loads(result.stdout)["dry_run"]["wrong"] == 2
    assert {
        "svg",
        "polyline",
    } <= page.tags and "current window: 1h growing by 1h a day to 4h" in page.text
    assert not page.tags & {"script", "link", "img"} and not page.attributes & {"src", "href"}
    assert "url(" not in page.text and "@import" not in page.text


def test_a_logs_text_stays_text_in_the_page(tmp_path):
    markup = "</td><script>alert(1)</script><img/src=x>&amp;"
    asks = [logged(minute, f"/{markup}", agent=markup) for minute in (0, 1)]
    log = write_log(tmp_path / "<i>.log", [markup, *asks])

    command("replay", log, "--all-clients", "--html", tmp_path / "page.html")

    page = Page(tmp_path / "page.html")
    assert not page.tags & {"script", "img", "i"}
    assert markup in page.text and "%3Cimg/src=x%3E&amp;" in page.text


@pytest.mark.parametrize(
    ("text", "shortest"),
    [("1h30m", "90m"), ("1.5H", "90m"), ("24h", "1d"), ("0.29 s", "290ms"), ("0", "0s")],
)
def test_durations(text, shortest):
    assert duration(parse_duration(text)) == shortest


def test_a_share_is_not_rounded_to_none_or_all():
    shares = [percent(part, 10_000) for part in (0, 1, 9_999, 10_000)]

    assert shares == ["0.0%", "<0.1%", ">99.9%", "100.0%"]
