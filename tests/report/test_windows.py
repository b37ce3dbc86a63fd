"""A dry run judges other windows as a replay of its traffic would."""

import json
import random
from collections import Counter
from typing import NamedTuple

import pytest

from negative_cache_wsgi.metrics import sample
from negative_cache_wsgi.metrics.catalog import CACHE
from negative_cache_wsgi.metrics.journal import Event
from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from negative_cache_wsgi.rules.decisions import MISS
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS, MINUTE_MS

from ..database.tables import contents, engine_for
from ..support.access_logs import balances, command, json_of, write_log
from ..support.site import BINGBOT, BROWSER, GOOGLEBOT_MOBILE, SHOP
from .reading import APP, REPORT

START_MS = 1_800_000_000_000
EXCLUDED = "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)"


class Step(NamedTuple):
    at: int
    target: str
    status: int = 404
    method: str = "GET"
    agent: str = GOOGLEBOT


def eventful_month(seed):
    """Pages that die, come back, move and fail, asked for in every way."""
    chance, steps = random.Random(seed), []
    for page in ["/listed", "/hat?size=2", *(f"/hats/{number}" for number in range(8))]:
        at, status = START_MS, chance.choice([404, 200])
        for _ in range(45):
            at += chance.choice([MINUTE_MS, 20 * MINUTE_MS, 3 * HOUR_MS, DAY_MS, 2 * DAY_MS])
            if chance.random() < (0.08 if status == 404 else 0.4):
                status = chance.choice([200, 301, 503, 410]) if status == 404 else 404
            agent = chance.choice([GOOGLEBOT] * 5 + [BINGBOT, GOOGLEBOT_MOBILE, EXCLUDED, BROWSER])
            method = "GET" if agent == BROWSER or chance.random() < 0.8 else "HEAD"
            spelling = page.replace("h", "%68") if chance.random() < 0.1 else page
            steps.append(Step(at, spelling, status, method, agent))
    return [Step(START_MS, "/first"), *sorted(steps)]


def slow_crawl(pages, days=40):
    """Each page is asked for every day or few, and one in twenty comes back."""
    chance, steps = random.Random(0), []
    for number in range(pages):
        back_at = START_MS + (days - 3) * DAY_MS if number % 20 == 0 else float("inf")
        at, gap_ms = START_MS, chance.randint(1, 5) * DAY_MS
        while (at := at + round(chance.uniform(0.5, 1.5) * gap_ms)) < START_MS + days * DAY_MS:
            steps.append(Step(at, f"/hats/{number}", 200 if at > back_at else 404))
    return sorted(steps)


def journalled(workers, steps):
    """Much quicker than requests."""
    for number, step in enumerate(steps):
        site = workers[number % len(workers)]
        runtime, site.clock.seconds = site.cache.runtime, step.at / 1000
        page, crawler = (
            runtime.pages.of_url(SHOP + step.target),
            runtime.engine.identify(step.agent),
        )
        runtime.journal.add(Event(page, crawler, step.method, step.status, step.at, MISS, 0))
        if number % 501 == 0:
            runtime.journal.flush()
    for site in workers:
        site.cache.close()


def replayed(folder, steps):
    lines = (
        {"time": at, "request": f"{method} {SHOP}{target} HTTP/1.1", "status": status, "ua": agent}
        for at, target, status, method, agent in steps
    )
    text = (json.dumps(line).replace('"ua"', '"user_agent"') for line in lines)
    return json_of(*APP, "replay", write_log(folder / "access.log", text))


@pytest.mark.parametrize("seed", range(3))
def test_a_whole_sample_gives_what_replay_gives(make_site, as_app, tmp_path, seed):
    workers = [make_site(dry_run=True, exclude_bots=["yandex"]) for _ in range(2)]
    workers[0].lists("/listed")
    steps = eventful_month(seed)
    for number, step in enumerate(steps):
        site = workers[number % 2]
        site.clock.seconds = (step.at + 0.5) / 1000
        site.origin.answers(step.status)
        site.crawl(step.target, agent=step.agent, method=step.method)
    workers[1].cache.close()

    report = json_of(*as_app(workers[0]))

    windows = report["windows"]
    assert windows["policies"] == replayed(tmp_path, steps)["policies"]
    assert windows["sampled_share"] == 1 and len(set(balances(windows))) > 10
    for name in ("saved", "wrong"):
        assert windows["current"][name] == report["dry_run"][name] > 0


def test_a_slowly_crawled_site_is_told_to_use_a_growing_window(make_site, as_app, tmp_path):
    site, steps = make_site(dry_run=True), slow_crawl(pages=60)
    steps = [step._replace(status=404) for step in steps]
    journalled([site], steps)

    report, replay = json_of(*as_app(site)), replayed(tmp_path, steps)

    best = report["windows"]["recommended"]
    assert best == replay["recommended"] and best["max_fresh_ms"] > 7 * DAY_MS
    assert report["verdict"]["settings"] == replay["verdict"]["settings"] != {}
    output = " ".join(command(*REPORT).output.split())
    assert "1h (current)" in output and "Another window is recommended" in output

    following = make_site(dry_run=True, **report["verdict"]["settings"])
    report = json_of(*as_app(following), "--since", "1h")
    assert report["windows"]["current"] == best and not report["verdict"]["settings"]


def test_a_thinned_sample_is_bounded_and_close(make_site, database, as_app, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MAX_REQUESTS", 4000)
    workers = [make_site(dry_run=True, namespace="shop", **database) for _ in range(2)]
    steps = slow_crawl(pages=600)
    journalled(workers, steps)

    windows = json_of(*as_app(workers[0]))["windows"]

    assert len(contents(engine_for(database, tmp_path))[sample.sampled_requests.name]) < 4800
    assert windows["sampled_share"] < 0.5 and "scaled up" in command(*REPORT).output
    asked = Counter(step.target for step in steps)
    assert {len(page) for page in workers[0].cache.runtime.sample.draw().pages} <= {*asked.values()}
    without_predictions = [
        it for it in replayed(tmp_path, steps)["policies"] if not it["answer_unseen"]
    ]
    pairs = zip(balances(windows), balances({"policies": without_predictions}), strict=True)
    for estimated, whole in pairs:
        assert estimated[0] == pytest.approx(whole[0], rel=0.12, abs=30)
        assert estimated[1] == pytest.approx(whole[1], rel=0.5, abs=5)


def test_the_sample_draws_other_audits_than_the_cache_but_as_many(make_site, as_app, tmp_path):
    site, steps = make_site(dry_run=True, fresh_ms="1d", life_ms="1d"), []
    for number in range(400):
        steps += [Step(START_MS + after, f"/hats/{number}") for after in (0, DAY_MS // 2)]
    journalled([site], sorted(steps))

    audited = make_site(dry_run=True, fresh_ms="1d", life_ms="1d", audit_share=0.3)

    assert json_of(*as_app(site))["windows"]["current"]["saved"] == 400
    assert json_of(*as_app(audited))["windows"]["current"]["saved"] == pytest.approx(280, abs=28)


@pytest.mark.parametrize(("pages", "says_so"), [(700, True), (100, False)])
def test_many_first_asks_suggest_answer_unseen(make_site, as_app, pages, says_so):
    site = make_site(dry_run=True)
    journalled([site], [Step(START_MS + n * HOUR_MS, f"/junk/{n}") for n in range(pages)])

    reason = json_of(*as_app(site))["verdict"]["reason"]

    assert ("100.0% of the dead requests are first asks" in reason) == says_so


@pytest.mark.parametrize(("wrong", "state"), [(3, "ready"), (4, "too-risky")])
def test_counted_predictions_have_to_pass_by_themselves(make_site, as_app, wrong, state):
    routes = [{"prefix": "/", "negative_cache": True, "answer_unseen": True}]
    first, site = (make_site(dry_run=True, routes=routes) for _ in range(2))
    first.crawl("/hat")
    first.cache.close()
    site.clock.advance(days=2)
    site.crawl("/hat")
    counts = {"would-serve": 5000, "would-predict": 300, "would-predict-live": wrong}
    for outcome in Counter(counts).elements():
        site.cache.metrics.tally((CACHE, outcome))

    report = json_of(*as_app(site))

    assert report["verdict"]["state"] == state
    assert f"saved 300 requests and given {wrong} wrong" in report["verdict"]["reason"]
    assert report["windows"]["current"]["answer_unseen"] is False


def test_scaling_is_no_evidence_and_a_restart_samples_every_page(make_site, as_app, monkeypatch):
    monkeypatch.setattr(sample, "MAX_REQUESTS", 250)
    site = make_site(dry_run=True)
    journalled([site], slow_crawl(pages=150))

    windows = json_of(*as_app(site), "--restart-sample")["windows"]

    assert max(balances(windows))[0] > 300
    assert (windows["recommended"], windows["verdict"]["state"]) == (None, "too-little-evidence")
    assert json_of(*REPORT)["windows"] is None
    site.crawl("/hat")
    assert json_of(*as_app(site))["windows"]["sampled_share"] == 1


def test_live_pages_and_people_do_not_thin_the_sample(make_site, as_app, monkeypatch):
    monkeypatch.setattr(sample, "MAX_REQUESTS", 200)
    site, hours = make_site(dry_run=True), range(START_MS, START_MS + 500 * HOUR_MS, HOUR_MS)
    people = [Step(at, "/back", 200, agent=BROWSER) for at in hours]
    live = [Step(at, f"/live/{at % 7}", 200) for at in hours]
    journalled([site], [Step(START_MS, "/back"), *sorted(people + live)])

    windows = json_of(*as_app(site))["windows"]

    assert (windows["sampled_share"], windows["sampled_pages"]) == (1, 1)


def test_only_a_dry_run_adds_to_the_sample(make_site, as_app):
    armed = make_site()
    for _ in range(3):
        armed.crawl("/hat")
    armed.cache.close()

    assert json_of(*as_app(make_site(dry_run=True)))["windows"] is None


def test_requests_are_forgotten_after_a_year(make_site, tmp_path):
    steps = [Step(START_MS + days * DAY_MS, "/hat") for days in (0, 400, 404)]
    for step in steps:
        journalled([make_site(dry_run=True)], [step])

    rows = contents(engine_for({}, tmp_path))[sample.sampled_requests.name]
    assert [row.at for row in rows] == [step.at for step in steps[1:]]
