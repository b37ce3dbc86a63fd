"""A SIMULATED site, its traffic and what goes wrong on it, played on an injected clock."""

import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import accumulate, cycle
from pathlib import Path
from typing import NamedTuple

from negative_cache_wsgi import NegativeCache
from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from tests.support.site import BINGBOT, Clock, urlset

from .nginx_rules import NginxRules
from .workload import HOST, environ, serve

MINUTE_S, HOUR_S = 60, 3600
SECTIONS, WORKERS = 10, 3
# The first is the most asked for. Pages of every kind are spread over the sections.
LIVE = [f"/section-{number // 2 % SECTIONS}/live-{number}" for number in range(1000)]
DEAD = [f"/section-{number % SECTIONS}/dead-{number}" for number in range(300)]
LISTED = LIVE[::2]
DEAD_SHARE = 1 / 3
_WEIGHTS = list(accumulate(rank**-0.5 for rank in range(1, len(LIVE) + 1)))


class Visit(NamedTuple):
    at: float  # seconds from the event, so negative while the cache warms up
    path: str
    agent: str
    more: dict  # request variables


def usual_status(visit):
    return 200 if "/live-" in visit.path else 404


@dataclass
class Case:
    status: Callable = usual_status  # (visit) -> what the origin answers
    headers: tuple = ()  # of its 404s
    # Each client's share of the traffic, its User-Agent, and its other request variables.
    clients: tuple = ((0.7, GOOGLEBOT, {}), (0.3, BINGBOT, {}))
    per_minute: float = 10
    since: float = -3 * HOUR_S
    until: float = 9 * HOUR_S
    is_judged: Callable = lambda visit: visit.at >= 0
    listed: Callable | None = lambda at: LISTED  # None for a site without a sitemap
    settings: dict = field(default_factory=dict)
    behind_nginx: bool = False
    seeds: int = 1


def visits(case, seed):
    chance, at = random.Random(seed), case.since
    shares = [share for share, _, _ in case.clients]
    while (at := at + chance.expovariate(case.per_minute / MINUTE_S)) < case.until:
        pages = DEAD if chance.random() < DEAD_SHARE else LIVE
        (path,) = chance.choices(pages, cum_weights=_WEIGHTS[: len(pages)])
        ((_, agent, more),) = chance.choices(case.clients, shares)
        yield Visit(at, path, agent, more)


class _Origin:
    def __init__(self, case):
        self._case, self.at, self.requests = case, 0, []

    def __call__(self, request, start_response):
        self.requests.append(None)
        status = self._case.status(
            Visit(self.at, request["PATH_INFO"], request["HTTP_USER_AGENT"], request)
        )
        headers = list(self._case.headers) if status == 404 else []
        start_response(f"{status} {HTTPStatus(status).phrase}", headers)
        return [HTTPStatus(status).phrase.encode()]


class _Workers(ExitStack):
    """The armed cache, as a WSGI app that takes its workers in turn and walks once an hour."""

    def __init__(self, case, origin, clock):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._case, self._origin, self._sitemap = case, origin, folder / "sitemap.xml"
        self._walked = None
        settings = {
            "enabled": True,
            "dry_run": False,
            "routes": [{"prefix": "/", "negative_cache": True}],
            "sitemaps": [self._sitemap] if case.listed else [],
            "database": folder / "cache.sqlite3",
            # Both keep real time out of the result.
            "sitemap_refresh_ms": 0,
            "store_timeout_ms": 10_000,
            **case.settings,
        }
        self.caches = [NegativeCache(origin, settings, clock=clock) for _ in range(WORKERS)]
        for cache in self.caches:
            self.callback(cache.close)
        self._turns = cycle(self.caches)

    def __call__(self, request, start_response):
        cache, hour = next(self._turns), self._origin.at // HOUR_S
        if hour != self._walked and self._case.listed:
            self._walked, paths = hour, self._case.listed(hour * HOUR_S)
            self._sitemap.write_text(urlset(f"https://{HOST}{path}" for path in paths))
            cache.sync_sitemaps()
        ((head, body),) = serve(cache, [request])
        while cache.runtime.asker.taken:
            time.sleep(0.0001)
        cache.runtime.engine.doubts.drain()
        start_response(*head)
        return [body]

    def outcomes(self):
        for cache in self.caches:
            cache.close()
        counts = self.caches[0].runtime.counters.totals().counts
        return Counter({name.rpartition(".")[2]: count for name, count in counts.items()})


def play(case, with_cache):
    """Counts the judged requests: `found`, of which `wrong`, and `dead`, of which `saved`."""
    counts = Counter()
    for seed in range(case.seeds):
        origin, clock = _Origin(case), Clock()
        if not with_cache:
            _crawl(case, seed, NginxRules(origin, clock), origin, clock, counts, "X-Cache")
            continue
        with _Workers(case, origin, clock) as workers:
            app = NginxRules(workers, clock) if case.behind_nginx else workers
            _crawl(case, seed, app, origin, clock, counts, "Cache-Status")
            counts.update(workers.outcomes())
    return counts


def _crawl(case, seed, app, origin, clock, counts, mark_of_a_hit):
    start = clock.seconds
    for visit in visits(case, seed):
        origin.at, clock.seconds = visit.at, start + visit.at
        request = {**environ(visit.path, visit.agent), **visit.more}
        truth = case.status(visit._replace(more=request))
        origin.requests.clear()
        (((_, headers), _),) = serve(app, [request])
        if not case.is_judged(visit):
            continue
        if truth == 404:
            counts["dead"] += 1
            counts["saved"] += 1 - len(origin.requests)
        else:
            counts["found"] += 1
            counts["wrong"] += mark_of_a_hit in dict(headers)
            counts["saved"] -= max(0, len(origin.requests) - 1)  # a probe
