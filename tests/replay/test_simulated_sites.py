"""Small versions of the benchmarks' simulated sites."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product

import pytest

from benchmarks import savings, year
from benchmarks import simulated_sites as sites
from benchmarks.simulator import DAY_S, START_S, Visit
from negative_cache_wsgi.replay.advice import is_allowed, passes
from negative_cache_wsgi.replay.asks import Ask
from negative_cache_wsgi.replay.candidates import Choices, longest_cap, windows_to_try
from negative_cache_wsgi.replay.result import Policy
from negative_cache_wsgi.replay.site import site_settings
from negative_cache_wsgi.replay.sweep import Sampled, play_apart
from negative_cache_wsgi.request.crawlers import Crawlers
from negative_cache_wsgi.request.page import Pages
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS

from ..support.site import SHOP


def best_of_a_dense_grid(requests: list[Visit]) -> Policy:
    """Of the windows that replay could recommend. A stale window adds risk and no saving."""
    site, span_ms = site_settings(None), 1000 * (requests[-1].at - requests[0].at)
    top = longest_cap(span_ms)
    grid = product(
        [hours * HOUR_MS for hours in (1, 6, 24)],
        [0, 0.1, 0.25, 0.5, 1, 2, 5, 10],
        [max(DAY_MS, int(top * share)) for share in (0.05, 0.2, 0.5, 1)],
    )
    choices = {Choices((first,), first, cap, growth) for first, growth, cap in grid}
    windows = [windows_to_try(site, span_ms, each)[0] for each in choices]
    identify, pages = Crawlers(site).identify, defaultdict(list)
    for at, path, status, agent, _ in requests:
        pages[path].append(Ask(1000 * (START_S + at), status, "GET", identify(agent)))
    page_at = Pages(site).of_url
    sampled = [Sampled(page_at(SHOP + path), asks) for path, asks in pages.items() if asks[1:]]
    policies = play_apart(windows, sampled, lambda text: None)
    allowed = (each for each in policies if is_allowed(each, span_ms) and passes(each))
    return max(allowed, key=lambda policy: (policy.saved, -policy.wrong))


@pytest.mark.parametrize(
    ("traffic", "pages", "returning"), [(sites.junk_urls, 700, 0.005), (sites.fast_shop, 10, 0.4)]
)
def test_the_recommendation_is_near_the_best_and_an_armed_cache_bears_it_out(
    traffic, pages, returning, tmp_path
):
    requests = list(traffic(1, pages, returning))

    result = savings.replayed(requests, tmp_path / "access.log")

    best, armed = result.recommended, savings.armed(requests, result.conclusion.settings)
    assert best.saved >= 0.9 * best_of_a_dense_grid(requests).saved
    assert (armed["spared"] + armed["cache.probe"], armed["wrong"]) == (best.saved, best.wrong)


def test_the_saving_outlasts_deploys_deletions_backups_and_restarts():
    span_s = 28 * DAY_S
    traffic = partial(sites.weekly_crawl, span_s=span_s, pages=20)
    case = replace(year.WEEKLY, traffic=traffic)

    calm, busy = (year.disturbed(case, year.redis, kinds, span_s) for kinds in ((), year.EVENTS))

    assert busy["saved"] == calm["saved"] > 0
