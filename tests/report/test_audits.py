"""An armed cache's report of its own wrong answers."""

import pytest

from benchmarks.audits import play
from negative_cache_wsgi.metrics import catalog
from negative_cache_wsgi.settings import DAY_MS

from ..support.access_logs import command, json_of
from ..support.site import SHOP
from .reading import APP, Page

ROUTES = [{"prefix": path, "negative_cache": True} for path in ("/hats/", "/caps/")]
LONG = {"routes": ROUTES, "fresh_ms": "1d", "life_ms": "1d", "max_fresh_ms": "90d"}


def audited(site, answered, route=0, kind="entry", young=0, age_ms=14 * DAY_MS, **audits):
    """Counts as a worker does. `young` answers are too close to a confirmation for an audit."""
    label = list(catalog.route_labels(site.cache.settings.routes).values())[route]
    series = catalog.FRESH_ANSWER if kind == "entry" else catalog.PREDICTED_ANSWER
    counts = {f"{series}.googlebot": answered + young, f"{catalog.BOT_MISS}.googlebot": 1}
    for outcome, times in {"answered": answered, **audits}.items():
        counts[catalog.counter_name(catalog.AUDITS, kind, outcome, label)] = times
    site.cache.runtime.counters.add(counts, [age_ms] * answered)
    site.cache.runtime.counters.save()


def test_wrong_answers_are_estimated_by_route_and_kind(make_site, database, as_app, tmp_path):
    site = make_site(**LONG, **database)
    audited(site, 4900, dead=90, alive=10, error=7)
    audited(site, 9800, route=1, dead=200)
    audited(site, 2450, route=1, kind="prediction", dead=49, alive=1)

    armed = json_of(*as_app(site), "--html", tmp_path / "page.html")["armed"]

    assert (armed["saved"], armed["wrong"], armed["audits"]) == (17_150, 11 * 49, 350)
    assert (armed["entries"]["wrong"], armed["predictions"]["wrong"]) == (490, 49)
    assert [(it["route"], it["kind"], it["wrong"]) for it in armed["routes"]] == [
        ("prefix /hats/", "entry", 490),
        ("prefix /caps/", "prediction", 49),
        ("prefix /caps/", "entry", 0),
    ]
    # The exact limits for a Poisson count of 10, and of 0.
    hats, _, caps = (it["wrong_range"] for it in armed["routes"])
    assert hats + caps == pytest.approx([4.795 * 49, 18.39 * 49, 0, 3.689 * 49], rel=0.01)
    assert "/hats/ entry 4,900 100 10 490" in " ".join(Page(tmp_path / "page.html").text.split())


@pytest.mark.parametrize(
    ("counts", "state", "is_unsure"),
    [
        ({"answered": 49_000, "dead": 1000}, "armed", False),
        ({"answered": 490, "dead": 10}, "armed", True),
        ({"answered": 4900, "dead": 98, "alive": 2}, "too-little-evidence", True),
        ({"answered": 4900, "dead": 95, "alive": 5}, "too-risky", False),
    ],
)
def test_the_conclusion_goes_as_far_as_the_evidence(make_site, as_app, counts, state, is_unsure):
    site = make_site(**LONG)
    audited(site, **counts)

    verdict = json_of(*as_app(site))["verdict"]

    assert (verdict["state"], "Too little is known" in verdict["reason"]) == (state, is_unsure)
    assert command(*APP, "check").exit_code == (state == "too-risky")


def test_a_shorter_window_is_named_and_ends_the_alarm(make_site, as_app):
    site = make_site(**LONG)
    audited(site, 4900, dead=95, alive=5)

    shorter = json_of(*as_app(site))["verdict"]["settings"]

    assert shorter == {"max_fresh_ms": "2d"}
    assert "failed audits: Armed, and giving too many" in command(*APP, "check").output
    site.clock.advance(hours=1)
    mended = make_site(**LONG | shorter)
    audited(mended, 490, dead=10)
    assert "--since leaves those counts out" in " ".join(command(*as_app(mended)).output.split())
    assert command(*APP, "check").exit_code == 0


def test_wrong_predictions_do_not_hide_among_entries(make_site, as_app):
    site = make_site(**LONG)
    audited(site, 98_000, dead=2000)
    audited(site, 980, route=1, kind="prediction", dead=16, alive=4)

    verdict = json_of(*as_app(site))["verdict"]

    assert (verdict["state"], verdict["settings"]) == ("too-risky", {})
    assert "'answer_unseen' on the route with prefix /caps/" in verdict["reason"]


def test_each_audit_counts_by_the_share_of_its_time(make_site, as_app):
    audited(make_site(**LONG, audit_share=0.5), 1000, dead=1000)
    audited(site := make_site(**LONG, audit_share=0.01), 990, dead=5, alive=5)

    assert json_of(*as_app(site))["armed"]["wrong"] == 495


@pytest.mark.parametrize("audits", [{}, {"error": 20}])
def test_of_answers_without_audits_nothing_is_known(make_site, as_app, audits):
    audited(make_site(**LONG), 49_000, dead=1000)
    audited(site := make_site(**LONG, audit_share=0.001), 5000, route=1, **audits)

    armed = json_of(*as_app(site))["armed"]

    assert armed["routes"][0]["wrong_range"] == [0, 5000] and armed["wrong_range"][1] > 5000


def test_the_range_allows_for_answers_that_are_too_young_for_an_audit(make_site, as_app):
    site = make_site(**LONG)
    audited(site, 4900, young=4900, dead=90, alive=10)

    armed = json_of(*as_app(site))["armed"]

    assert armed["wrong_range"][1] == pytest.approx(2 * armed["routes"][0]["wrong_range"][1], 0.01)


def test_a_site_whose_pages_come_back_is_told_a_window_that_passes():
    traffic = {"seed": 0, "share_back": 0.5, "pages": 30, "days": 60, "requests": 1200}
    run = play(**traffic, audit_share=0.1)
    assert run.truth > 0.03 * run.armed.saved and run.conclusion.state == "too-risky"

    mended = play(**traffic, **run.conclusion.settings)

    assert mended.truth <= 0.01 * mended.armed.saved


def test_predictions_are_counted_and_a_page_that_exists_denied_is_named(make_site, as_app):
    routes = [{"prefix": "/", "negative_cache": True, "answer_unseen": True}]
    site = make_site(routes=routes, exists=lambda url: False, exists_timeout_ms=10_000)
    for number in range(300):
        site.crawl(f"/hats/{number}")
    site.cache.close()
    assert all(site.crawl(f"/caps/{number}").from_storage for number in range(5))
    site.origin.answers(200)
    auditing = make_site(**site.settings | {"audit_share": 1})
    assert auditing.crawl("/new").status == 200
    auditing.cache.close()

    report = json_of(*as_app(site))

    predictions, pages = report["armed"]["predictions"], report["dead_pages"]
    assert (predictions["saved"], predictions["found_alive"], pages["total"]["saved"]) == (5, 1, 5)
    assert [page["url"] for page in pages["found_alive"]] == [f"{SHOP}/new"]
    assert f"last wrong about {SHOP}/new," in report["alarms"][-1]


def test_the_range_holds_the_truth_on_simulated_sites():
    shares = [0, 0.1, 0.2, 0.35, 0.5] * 2
    runs = [play(seed, share, 20, 30, 500, audit_share=0.1) for seed, share in enumerate(shares)]

    assert sum(run.holds for run in runs) >= 9
    truth, estimate = sum(run.truth for run in runs), sum(run.armed.wrong for run in runs)
    assert truth > 100 and estimate == pytest.approx(truth, rel=0.5)
    assert all(run.armed.wrong_range[1] < run.armed.answers / 2 for run in runs if not run.truth)
