"""On any trace, replay, the dry run and the armed cache agree on the saving and the risk."""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from negative_cache_wsgi.metrics.catalog import ORIGIN_PROBE
from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from negative_cache_wsgi.rules import predictions
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS, MINUTE_MS

from ..support.access_logs import balances, json_of, write_log
from ..support.site import BINGBOT, BROWSER, GOOGLEBOT_MOBILE, SHOP, Site, urlset

START_MS = 1_800_000_000_000
EXCLUDED = "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)"
OTHER_TARGETS = ["/h%61t", "/hat?size=2", "/listed/", "/cap", "/robots.txt"]
OTHER_TARGETS += ["/hat?a=1&b=2", "/hat?b=2&a=1"]


class Step(NamedTuple):
    after_ms: int
    status: int = 404
    method: str = "GET"
    agent: str = GOOGLEBOT
    target: str = "/hat"
    signed_in: bool = False


class Window(NamedTuple):
    fresh_ms: int
    life_ms: int
    max_fresh_ms: int | None = None
    fresh_growth: float = 1 / 24
    device_independent: bool = False
    audit_share: float = 0


WINDOWS = [
    Window(HOUR_MS, 6 * HOUR_MS),
    Window(HOUR_MS, 2 * HOUR_MS, device_independent=True),
    Window(HOUR_MS, HOUR_MS),
    Window(0, 2 * HOUR_MS),
    Window(HOUR_MS, 6 * HOUR_MS, 6 * HOUR_MS),
    Window(30 * MINUTE_MS, 3 * HOUR_MS, 2 * HOUR_MS),
    Window(HOUR_MS, 6 * HOUR_MS, 30 * DAY_MS, 1, audit_share=0.3),
    Window(DAY_MS, DAY_MS, 90 * DAY_MS, 10, audit_share=0.3),
]
ROUTE = {"prefix": "/", "negative_cache": True, "ignore_params": ["utm_*"]}
HAT_TARGETS = ["/hat"] * 12 + ["/hat?utm_id=7"] * 2 + OTHER_TARGETS


def steps(window, targets=HAT_TARGETS):
    edges = [window.fresh_ms, window.max_fresh_ms or 0, window.life_ms, 2 * window.life_ms]
    near_edges = [max(0, edge + offset) for edge in edges for offset in (-1, 0, 1)]
    halves = [window.fresh_ms // 2, window.life_ms // 2]
    step = st.builds(
        Step,
        st.sampled_from([0, MINUTE_MS, *halves])
        | st.sampled_from([*near_edges, DAY_MS, 2 * DAY_MS, 15 * DAY_MS])
        | st.integers(0, 90).map(lambda minutes: minutes * MINUTE_MS),
        st.sampled_from([404] * 8 + [410, 200, 200, 301, 304, 503]),
        st.sampled_from(["GET"] * 6 + ["HEAD", "HEAD", "POST", "OPTIONS"]),
        st.sampled_from([GOOGLEBOT] * 4 + [BINGBOT, GOOGLEBOT_MOBILE, EXCLUDED, BROWSER, BROWSER]),
        st.sampled_from(targets),
        st.sampled_from([False] * 11 + [True]),
    )
    return st.lists(step, min_size=12, max_size=50)


def timed(trace):
    now, target = START_MS, None
    for step in trace:
        # A log does not say which of two pages came first in one instant.
        now, target = now + max(step.after_ms, step.target != target), step.target
        yield now, step


def crawl(site, now, step):
    site.clock.seconds = (now + 0.5) / 1000
    site.origin.answers(step.status)
    headers = {"Authorization": "Basic YW5uOg=="} if step.signed_in else {}
    return site.crawl(step.target, agent=step.agent, method=step.method, headers=headers)


def site_in(folder, window, route, dry_run):
    site = Site(
        folder,
        dry_run=dry_run,
        namespace=f"dry run: {dry_run}",
        exclude_bots=["yandex"],
        routes=[route],
        **window._asdict(),
    )
    return site, closing(site.cache)


def armed(folder, window, route, trace):
    """As the origin and the client see it, but for probes, which only a counter tells apart."""
    site, open_cache = site_in(folder, window, route, dry_run=False)
    with open_cache:
        replies = [(crawl(site, now, step), step) for now, step in timed(trace)]
        probes = site.counted().get(ORIGIN_PROBE, 0)
    wrong = sum(reply.status in (404, 410) and step.status < 400 for reply, step in replies)
    return len(trace) - len(site.origin.requests) + probes, wrong


def dry_run(folder, window, route, trace):
    site, open_cache = site_in(folder, window, route, dry_run=True)
    with open_cache:
        for now, step in timed(trace):
            assert crawl(site, now, step).status == step.status
        outcomes = Counter(site.outcomes)
    wrong = sum(outcomes[f"would-{it}"] for it in ("serve-live", "serve-moved", "predict-live"))
    return outcomes["would-serve"] + outcomes["would-predict"], wrong


def replayed(folder, window, route, trace):
    lines = (
        json.dumps(
            {
                "time": now,
                "request": f"{step.method} {step.target} HTTP/1.1",
                "status": step.status,
                "user_agent": step.agent,
                "scheme": "https",
                "host": "shop.example",
                "remote_user": "ann" if step.signed_in else "-",
            }
        )
        for now, step in timed(trace)
    )
    config = folder / "cache.toml"
    pairs = (f"{name} = {json.dumps(value)}\n" for name, value in route.items())
    config.write_text(f"audit_share = {window.audit_share}\n[[routes]]\n{''.join(pairs)}")
    result = json_of(
        *("--config", config, "replay", write_log(folder / "access.log", lines)),
        *("--sitemap", folder / "sitemap.xml", "--exclude-bot", "yandex"),
        *("--fresh", f"{window.fresh_ms}ms", "--life", f"{window.life_ms}ms"),
        *(["--max-fresh", f"{window.max_fresh_ms}ms"] if window.max_fresh_ms else []),
        *(["--growth", window.fresh_growth] if window.max_fresh_ms else []),
        *(["--device-independent"] if window.device_independent else []),
    )
    return balances(result)[-1]


def all_three(window, trace, **route):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sitemap.xml").write_text(urlset([f"{SHOP}/listed", f"{SHOP}/shop/listed"]))
        ways = armed, dry_run, replayed
        return {way.__name__: way(folder, window, ROUTE | route, trace) for way in ways}


@settings(max_examples=25)
@given(st.sampled_from(WINDOWS).flatmap(lambda window: st.tuples(st.just(window), steps(window))))
# Only a GET re-check, for a crawler's HEAD, keeps the body young enough to answer the last.
@example((WINDOWS[1], [Step(0), *[Step(90 * MINUTE_MS, method="HEAD")] * 3, Step(MINUTE_MS)]))
# A page that a mobile crawler finds alive loses its desktop entry too.
@example((WINDOWS[0], [Step(0), Step(1, 200, agent=GOOGLEBOT_MOBILE), Step(1, 200)]))
def test_replay_the_dry_run_and_the_armed_cache_agree(case):
    found = all_three(*case)

    assert found["replayed"] == found["armed"] == found["dry_run"], found


def test_they_agree_on_a_page_whose_window_has_grown_when_it_comes_back():
    two_days_dead = [Step(0), Step(48 * HOUR_MS)]
    back = [Step(3 * HOUR_MS - 1, 200), Step(1, 200), Step(1, 200)]

    assert set(all_three(WINDOWS[4], two_days_dead + back).values()) == {(1, 2)}


def deploy(pages, status, after_ms=1000):
    return [Step(after_ms, status, target=f"/page-{number}") for number in range(pages)]


STORIES = {
    "a redirect is a wrong answer": ([Step(0), Step(1, 301), Step(1)], (2, 1)),
    "a person's 200 sends the crawler to the origin": (
        [Step(0), Step(1, 200, agent=BROWSER), Step(1, 200)],
        (0, 0),
    ),
    "so does a signed-in crawler's": ([Step(0), Step(1, 200, signed_in=True), Step(1)], (0, 0)),
    "a refuted doubt is raised again only by a write": (
        [Step(0), *[Step(1, 200, agent=BROWSER), Step(1)] * 2, Step(1, 201, "PUT"), Step(1)],
        (1, 0),
    ),
    "a doubt that comes soon after a refuted one is put off, and not forgotten": (
        [Step(0), *[Step(1, 200, agent=BROWSER), Step(1)] * 2, Step(HOUR_MS, 200)],
        (1, 0),
    ),
    "a 200 for one order of a query ends the entries of the others": (
        [
            *[Step(1, target="/hat?a=1&b=2")] * 2,
            Step(1, 200, target="/hat?b=2&a=1"),
            Step(1, 200, target="/hat?a=1&b=2"),
        ],
        (1, 0),
    ),
    "an altered URL gets the plain one's 404, but gives it none": (
        [Step(0, target="/hat?utm_id=7"), Step(1), Step(1, target="/hat?utm_id=8")],
        (1, 0),
    ),
    "a second crawler has to be told": (
        [Step(0), Step(2 * HOUR_MS), Step(1, agent=BINGBOT), Step(1, agent=BINGBOT)],
        (1, 0),
    ),
    "a bad deploy opens the breaker": (
        [*deploy(8, 200), *deploy(8, 404), *deploy(8, 404), *deploy(8, 200)],
        (0, 0),
    ),
    "but not for what was answered before it opened": (
        [*deploy(8, 200), Step(1), Step(1), *deploy(8, 404), Step(1)],
        (1, 0),
    ),
    "live pages close it again": (
        [*deploy(5, 200), *deploy(5, 404), *[Step(1, 200, target="/cap")] * 10, *[Step(1)] * 3],
        (2, 0),
    ),
    "deaths among live pages leave it closed": (
        deploy(8, 200)
        + [step for dead in deploy(8, 404) for step in (dead, *[Step(1, 200, target="/cap")] * 2)]
        + deploy(8, 404),
        (8, 0),
    ),
    "pages that come back prove an outage in hindsight": (
        [*deploy(3, 200), *deploy(3, 404), Step(6 * HOUR_MS), *deploy(3, 200), Step(1, 200)],
        (0, 0),
    ),
    "listed pages fall too": (
        [Step(0), *deploy(4, 200), *deploy(4, 404), Step(1, target="/listed"), Step(1)],
        (0, 0),
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_they_agree_that(story):
    trace, balance = STORIES[story]

    assert set(all_three(WINDOWS[0], trace).values()) == {balance}


def test_they_draw_the_same_audits_and_those_end_wrong_answers():
    window = Window(DAY_MS, DAY_MS, 90 * DAY_MS, 10)
    trace = [*deploy(8, 404), Step(9 * DAY_MS), *deploy(8, 404)]
    trace += deploy(8, 404, HOUR_MS) * 3 + deploy(8, 200, HOUR_MS) * 3

    ((saved, wrong),) = set(all_three(window._replace(audit_share=0.3), trace).values())

    assert set(all_three(window, trace).values()) == {(48, 24)}
    assert 20 < saved < 40 and 4 < wrong < 20


@pytest.fixture(scope="module")
def short_runs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predictions, "RUN_LENGTH", 4)
        patch.setattr(predictions, "HEARD_BY_A_WITNESS", 2)
        yield


def barren(section="/junk"):
    return [Step(3 * DAY_MS, target=f"{section}/old-{number}") for number in range(4)]


def asks(target, times, status=404, **options):
    return [Step(MINUTE_MS, status, target=target, **options)] * times


PREDICTIONS = {
    "a URL is predicted three times, and then stored": ([*barren(), *asks("/junk/a", 5)], (4, 0)),
    "a new page is wrong three times, and ends the run": (
        [*barren(), *asks("/junk/new", 4, 200), *asks("/junk/a", 1), *asks("/other/a", 1)],
        (3, 3),
    ),
    "sections without a live page share a run": ([*barren(), *asks("/other/a", 1)], (1, 0)),
    "a listed page gives its section a run of its own": (
        [*barren(), *barren("/shop"), *asks("/shop/a", 1)],
        (1, 0),
    ),
    "a page that a person got is not predicted": (
        [*barren(), *asks("/junk/a", 1, 200, agent=BROWSER), *asks("/junk/a/", 1, 200)],
        (0, 0),
    ),
    "another crawler is not answered": ([*barren(), *asks("/junk/a", 1, agent=BINGBOT)], (0, 0)),
    "an open breaker stops predictions": (
        [*barren(), *deploy(8, 200), *deploy(8, 404), *asks("/junk/a", 1)],
        (0, 0),
    ),
}


@pytest.mark.parametrize("story", PREDICTIONS)
def test_with_answer_unseen_they_agree_that(story, short_runs):
    trace, balance = PREDICTIONS[story]

    assert set(all_three(WINDOWS[0], trace, answer_unseen=True).values()) == {balance}


def test_they_agree_on_a_barren_section_that_gets_new_pages(short_runs):
    born = [step for number in range(30) for step in asks(f"/junk/new-{number}", 1, 200)]

    found = all_three(WINDOWS[0]._replace(audit_share=0.1), barren() + born, answer_unseen=True)

    ((saved, wrong),) = set(found.values())
    assert 0 < saved == wrong < 30


JUNK = [*(f"/junk/{name}" for name in "aaabbcde"), "/junk/a/", "/junk/a?utm_id=7", "/junk/old-0"]
JUNK += ["/junk/a?size=2", "/other/a", "/shop/a", "/shop/listed", "/hat"]


@settings(max_examples=15)
@given(st.sampled_from(WINDOWS).flatmap(lambda it: st.tuples(st.just(it), steps(it, JUNK))))
def test_they_agree_on_predictions(short_runs, case):
    window, trace = case

    found = all_three(window._replace(audit_share=0.2), barren() + trace, answer_unseen=True)

    assert found["replayed"] == found["armed"] == found["dry_run"], found
