"""On any trace, replay, the dry run and the armed cache agree on the saving and the risk."""

import json
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from hypothesis import example, given, settings
from hypothesis import strategies as st

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from negative_cache_wsgi.settings import HOUR_MS, MINUTE_MS

from ..support.access_logs import balances, json_of, write_log
from ..support.site import BINGBOT, BROWSER, GOOGLEBOT_MOBILE, SHOP, Site, urlset

START_MS = 1_800_000_000_000
EXCLUDED = "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)"


class Step(NamedTuple):
    after_ms: int
    status: int = 404
    method: str = "GET"
    agent: str = GOOGLEBOT
    target: str = "/hat"


class Window(NamedTuple):
    fresh_ms: int
    life_ms: int
    max_fresh_ms: int | None = None
    device_independent: bool = False


WINDOWS = [
    Window(HOUR_MS, 6 * HOUR_MS),
    Window(HOUR_MS, 2 * HOUR_MS, device_independent=True),
    Window(HOUR_MS, HOUR_MS),
    Window(0, 2 * HOUR_MS),
    Window(HOUR_MS, 6 * HOUR_MS, 6 * HOUR_MS),
    Window(30 * MINUTE_MS, 3 * HOUR_MS, 2 * HOUR_MS),
]


def steps(window):
    edges = [window.fresh_ms, window.max_fresh_ms or 0, window.life_ms, 2 * window.life_ms]
    near_edges = [max(0, edge + offset) for edge in edges for offset in (-1, 0, 1)]
    halves = [window.fresh_ms // 2, window.life_ms // 2]
    step = st.builds(
        Step,
        st.sampled_from([0, MINUTE_MS, *halves])
        | st.sampled_from([*near_edges, 48 * HOUR_MS])
        | st.integers(0, 90).map(lambda minutes: minutes * MINUTE_MS),
        st.sampled_from([404] * 8 + [410, 200, 200, 301, 304, 503]),
        st.sampled_from(["GET", "GET", "HEAD"]),
        st.sampled_from([GOOGLEBOT] * 4 + [BINGBOT, GOOGLEBOT_MOBILE, EXCLUDED, BROWSER]),
        st.sampled_from(["/hat"] * 8 + ["/h%61t", "/hat?size=2", "/listed/", "/cap"]),
    )
    return st.lists(step, min_size=12, max_size=50)


def timed(trace):
    now = START_MS
    for step in trace:
        now += step.after_ms
        yield now, step


def crawl(site, now, step):
    site.clock.seconds = (now + 0.5) / 1000
    site.origin.answers(step.status)
    return site.crawl(step.target, agent=step.agent, method=step.method)


def site_in(folder, window, dry_run):
    site = Site(
        folder,
        dry_run=dry_run,
        namespace=f"dry run: {dry_run}",
        exclude_bots=["yandex"],
        **window._asdict(),
    )
    return site, closing(site.cache)


def armed(folder, window, trace):
    """As the origin and the client see it, without the cache's counters."""
    site, open_cache = site_in(folder, window, dry_run=False)
    with open_cache:
        replies = [(crawl(site, now, step), step) for now, step in timed(trace)]
    wrong = sum(reply.status in (404, 410) and step.status in (200, 304) for reply, step in replies)
    return len(trace) - len(site.origin.requests), wrong


def dry_run(folder, window, trace):
    site, open_cache = site_in(folder, window, dry_run=True)
    with open_cache:
        for now, step in timed(trace):
            assert crawl(site, now, step).status == step.status
        outcomes = site.outcomes
    return outcomes.get("would-serve", 0), outcomes.get("would-serve-live", 0)


def replayed(folder, window, trace):
    lines = (
        json.dumps(
            {
                "time": now,
                "request": f"{step.method} {step.target} HTTP/1.1",
                "status": step.status,
                "user_agent": step.agent,
            }
        )
        for now, step in timed(trace)
    )
    result = json_of(
        *("replay", write_log(folder / "access.log", lines)),
        *("--sitemap", folder / "sitemap.xml", "--exclude-bot", "yandex"),
        *("--fresh", f"{window.fresh_ms}ms", "--life", f"{window.life_ms}ms"),
        *(["--max-fresh", f"{window.max_fresh_ms}ms"] if window.max_fresh_ms else []),
        *(["--device-independent"] if window.device_independent else []),
    )
    return balances(result)[0]


def all_three(window, trace):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sitemap.xml").write_text(urlset([f"{SHOP}/listed"]))
        return {way.__name__: way(folder, window, trace) for way in (armed, dry_run, replayed)}


@settings(max_examples=40)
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
