"""Replay's advice on two SIMULATED sites: `python -m benchmarks.simulated_month [--site slow]`.

No real traffic is involved. It prints what some windows save, and what replay recommends.
"""

import argparse
import heapq
import math
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import accumulate, count, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

from negative_cache_wsgi.metrics.catalog import ORIGIN_PROBE
from negative_cache_wsgi.replay.advice import is_allowed, passes
from negative_cache_wsgi.replay.asks import Ask
from negative_cache_wsgi.replay.candidates import Choices, longest_cap, windows_to_try
from negative_cache_wsgi.replay.result import Policy, Result
from negative_cache_wsgi.replay.run import replay_logs
from negative_cache_wsgi.replay.site import site_settings
from negative_cache_wsgi.replay.sweep import Sampled, play_apart
from negative_cache_wsgi.report.units import duration, percent
from negative_cache_wsgi.request.crawlers import GOOGLEBOT, Crawlers
from negative_cache_wsgi.request.page import Pages
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS, Settings
from tests.support.site import BINGBOT, BROWSER, SHOP, Clock, Site

START_S = 1_767_225_600  # 1 January 2026
HOUR_S, DAY_S = 3600, 86_400
MONTH_S = 30 * DAY_S
REASK_S = 55 * 60

# The slow site takes these from a real shop's log of 208,074 requests for 83,100 dead pages.
SLOW_SPAN_S = 730 * DAY_S
GAP_DECILES_H = (0.5, 11, 47, 98, 174, 412, 626, 1272, 2304, 3873, 6000)  # the two ends are guesses
CRAWLER_SHARES = {BINGBOT: 69, GOOGLEBOT: 20, "Mozilla/5.0 (compatible; AhrefsBot/7.0)": 11}
MOBILE_SHARE = 0.24

SHOWN = [
    (HOUR_MS, None, 0),
    (HOUR_MS, 6 * HOUR_MS, 1 / 24),
    *((HOUR_MS, days * DAY_MS, 1) for days in (30, 90)),
]

# The second since 1970, the path, the status and the User-Agent.
Request = tuple[int, str, int, str]


def month(pages: int, returning: float, seed: int = 0) -> Iterator[Request]:
    """The fast site. Pages die at an even rate, one crawler asks for each about every 55 minutes,
    and some come back after a log-uniform time of 1 hour to 14 days.
    """
    rng = random.Random(seed)

    def page(number: int) -> Iterator[Request]:
        at = rng.uniform(0, MONTH_S)
        dead_for = math.exp(rng.uniform(math.log(HOUR_S), math.log(14 * DAY_S)))
        back_at = at + dead_for if rng.random() < returning else math.inf
        while at < MONTH_S:
            yield START_S + int(at), f"/products/{number}", 404 if at < back_at else 200, GOOGLEBOT
            at += rng.expovariate(1 / REASK_S)

    return heapq.merge(*map(page, range(pages)))


def two_years(pages: int, returning: float, seed: int = 0) -> Iterator[Request]:
    """The slow site. Half the pages are asked for once, and nine in ten at most 5 times.

    The shop's figures do not say how crawlers share a page. Here each page has a usual crawler
    and device, and one request in five comes from any.
    """
    rng = random.Random(seed)

    def agent() -> str:
        (name,) = rng.choices(list(CRAWLER_SHARES), list(CRAWLER_SHARES.values()))
        return name + " Mobile" * (rng.random() < MOBILE_SHARE)

    def gap() -> float:
        decile = rng.randrange(10)
        return HOUR_S * math.exp(rng.uniform(*map(math.log, GAP_DECILES_H[decile : decile + 2])))

    def page(number: int) -> Iterator[Request]:
        many = 6 + int(rng.expovariate(1 / 3.5))
        (asks,) = rng.choices((1, 2, 3, 4, 5, many), (50, 19, 11, 6, 4, 10))
        times = list(accumulate((gap() for _ in range(asks - 1)), initial=0.0))
        usual, dead_for = agent(), math.inf
        if rng.random() < returning:
            # Of fifteen real returns, two took minutes and the rest 28 to 107 days.
            dead_for = 600 if rng.random() < 2 / 15 else rng.uniform(28, 107) * DAY_S
            times.append(max(times[-1], dead_for) + gap())
        start = rng.uniform(0, max(0, SLOW_SPAN_S - times[-1]))
        for after in times:
            if start + after < SLOW_SPAN_S:
                status = 404 if after < dead_for else 200
                asker = agent() if rng.random() < 0.2 else usual
                yield START_S + int(start + after), f"/products/{number}", status, asker

    return heapq.merge(*map(page, range(pages)))


# Each site's traffic, with its usual number of pages and the share of them that come back.
SITES = {"fast": (month, 2000, 0.2), "slow": (two_years, 83_100, 15 / 83_100)}


def write_log(
    path: Path, lines: int, crawlers: float = 0.3, dead: float = 1 / 3, seed: int = 0
) -> None:
    """A combined log of exactly `lines` simulated lines, over a week, for timing `replay`.

    `crawlers` is their share of the lines, and `dead` the share of their requests that get a 404.
    A dead page is asked for about 50 times, and a live one about 5 times.
    """
    rng = random.Random(seed)
    dead_pages, live_pages = int(lines * crawlers * dead) // 50 + 1, lines // 5 + 1

    def request(number: int) -> Request:
        at = START_S + number * 7 * DAY_S // lines
        agent = GOOGLEBOT if rng.random() < crawlers else BROWSER
        if agent == GOOGLEBOT and rng.random() < dead:
            return at, f"/products/old-{rng.randrange(dead_pages)}", 404, agent
        return at, f"/products/{rng.randrange(live_pages)}", 200, agent

    write_requests(path, islice(map(request, count()), lines))


def write_requests(path: Path, requests: Iterable[Request]) -> None:
    with open(path, "w", encoding="ascii") as log:
        log.writelines(
            f'192.0.2.1 - - [{_minute(at // 60)}:{at % 60:02} +0000] "GET {target} HTTP/1.1" '
            f'{status} 5120 "-" "{agent}"\n'
            for at, target, status, agent in requests
        )


@lru_cache(maxsize=1)
def _minute(minute: int) -> str:
    return time.strftime("%d/%b/%Y:%H:%M", time.gmtime(minute * 60))


def replayed(requests: list[Request], log: Path) -> Result:
    write_requests(log, requests)
    return replay_logs([str(log)], site_settings(None), Choices(), pages_only=True)


def best_of_a_dense_grid(requests: list[Request]) -> Policy:
    """Of the settings that replay could recommend. A stale window adds risk and no saving."""
    site, span_ms = site_settings(None), 1000 * (requests[-1][0] - requests[0][0])
    top = longest_cap(span_ms)
    grid = product(
        [hours * HOUR_MS for hours in (1, 3, 6, 12, 18, 24)],
        [0, 1 / 24, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 5, 7, 10],
        [max(DAY_MS, int(top * share)) for share in (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1)],
    )
    choices = {Choices((first,), first, cap, growth) for first, growth, cap in grid}
    windows = [windows_to_try(site, span_ms, each)[0] for each in choices]
    identify, pages = Crawlers(site).identify, defaultdict(list)
    for at, path, status, agent in requests:
        pages[path].append(Ask(1000 * at, status, "GET", identify(agent)))
    page_at = Pages(site).of_url
    sampled = [Sampled(page_at(SHOP + path), asks) for path, asks in pages.items() if asks[1:]]
    policies = play_apart(windows, sampled, lambda text: None)
    allowed = (each for each in policies if is_allowed(each, span_ms) and passes(each))
    return max(allowed, key=lambda policy: (policy.saved, -policy.wrong))


def armed(requests: list[Request], settings: dict, folder: Path) -> tuple[int, int]:
    """The requests saved and the wrong answers, as the origin and the crawlers see them."""
    clock, wrong = Clock(), 0
    clock.seconds = START_S
    site = Site(folder, clock=clock, audit_share=Settings().audit_share, **settings)
    with closing(site.cache):
        for at, path, status, agent in requests:
            site.clock.seconds = at
            site.origin.answers(status)
            wrong += site.crawl(path, agent=agent).status != status
            site.origin.environs.clear()
        probes = site.counted().get(ORIGIN_PROBE, 0)
    return len(requests) - len(site.origin.requests) + probes, wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", choices=SITES, default="fast")
    parser.add_argument("--pages", type=int)
    parser.add_argument("--returning", type=float, help="the share of pages that come back")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--grid", action="store_true", help="compare with a dense grid")
    parser.add_argument("--armed", action="store_true", help="play the recommendation for real")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="write the log here")
    options = parser.parse_args()
    traffic, pages, returning = SITES[options.site]
    returning = returning if options.returning is None else options.returning
    requests = list(traffic(options.pages or pages, returning, options.seed))
    with TemporaryDirectory() as folder:
        result = replayed(requests, options.keep or Path(folder, "access.log"))
        print(
            f"A simulated {options.site} site: {result.dead_requests:,} requests for "
            f"{result.dead_urls:,} dead pages, of which {result.returned_urls:,} came back.\n"
        )

        def show(what: str, saved: int, wrong: int) -> None:
            print(f"{what:62}{saved:9,}{percent(saved, result.dead_requests):>7}{wrong:7,}")

        def show_policy(what: str, it: Policy) -> None:
            show(f"{what}{it.name}, life {duration(it.life_ms)}", it.saved, it.wrong)

        print(f"{'window':62}{'saved':>9}{'':7}{'wrong':>7}")
        for policy in result.policies:
            if (policy.fresh_ms, policy.max_fresh_ms, policy.fresh_growth) in SHOWN:
                show_policy("", policy)
        show("every repeat", result.repeats, 0)
        if result.recommended is None:
            raise SystemExit(result.conclusion.reason)
        show_policy("recommended: ", result.recommended)
        if options.grid:
            show_policy("best of the grid: ", best_of_a_dense_grid(requests))
        if options.armed:
            settings = result.conclusion.settings
            show("an armed cache with the recommendation", *armed(requests, settings, Path(folder)))


if __name__ == "__main__":
    main()
