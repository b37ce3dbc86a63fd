"""Plays a SIMULATED site's traffic through the real middleware, on an injected clock."""

import heapq
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import cycle
from operator import attrgetter
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple
from unittest import mock

from negative_cache_wsgi import NegativeCache
from negative_cache_wsgi.support.background import Periodic, log
from tests.support.site import Clock, Tally, urlset

from .nginx_rules import NginxRules
from .workload import HOST, environ, serve

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
START_S = 1_767_225_600  # 1 January 2026
ROUTE = {"prefix": "/", "negative_cache": True}
_SUCCESS = range(200, 400)


class Visit(NamedTuple):
    at: float  # seconds from START_S
    path: str  # with its query
    status: int  # that the page has then
    agent: str
    more: Mapping = MappingProxyType({})  # request variables


class Event(NamedTuple):
    at: float
    happen: Callable  # (fleet)


@dataclass
class Case:
    traffic: Callable | None = None  # (seed) -> visits in order of time
    status: Callable = attrgetter("status")  # (visit) -> what the origin answers
    headers: tuple = ()  # of its 404s
    is_judged: Callable = lambda visit: visit.at >= 0
    listed: Callable | None = None  # (at) -> the sitemap's paths
    walk_every_s: int = HOUR_S
    events: tuple = ()  # in order of time
    settings: dict = field(default_factory=dict)
    has_exists: bool = False  # one that is always right
    workers: int = 3
    # Background work is done after a request, unless the worker has done it as recently as this.
    work_every_s: int = 0
    behind_nginx: bool = False
    seeds: int = 1

    def visits(self, seed):
        return self.traffic(seed)


class _Origin:
    """Whatever it is asked concerns the visit under way, since each waits for its re-check."""

    def __init__(self, case):
        self._case, self.visit, self.requests = case, None, 0

    def status(self, request):
        return self._case.status(self.visit._replace(more=request))

    def exists(self, url):
        return self.status(self.visit.more) in _SUCCESS

    def __call__(self, request, start_response):
        self.requests += 1
        status = HTTPStatus(self.status(request))
        start_response(
            f"{status.value} {status.phrase}", list(self._case.headers) * (status == 404)
        )
        return [status.phrase.encode()]


class Fleet(ExitStack):
    """The armed cache, as a WSGI app that takes its workers in turn."""

    def __init__(self, case, origin, clock):
        super().__init__()
        # A tick of a real timer would be days on this clock, and never the same days.
        self.enter_context(mock.patch.object(Periodic, "start"))
        self.enter_context(mock.patch.object(log, "disabled", True))  # Alarms are expected.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._case, self._origin, self.clock = case, origin, clock
        self._tally = Tally()
        self._settings = {
            "enabled": True,
            "dry_run": False,
            "routes": [ROUTE],
            "sitemaps": [self.folder / "sitemap.xml"] if case.listed else [],
            "database": self.folder / "cache.sqlite3",
            "exists": origin.exists if case.has_exists else None,
            "statsd": self._tally,
            # These keep real time out of the result.
            "sitemap_refresh_ms": 0,
            "store_timeout_ms": 10_000,
            "exists_timeout_ms": 10_000,
            **case.settings,
        }
        self.caches, self._walked = [], None
        self.callback(self._close)
        self.deploy()

    def deploy(self, **settings):
        """Replaces every worker."""
        self._close()
        self._settings.update(settings)
        self.caches = [
            NegativeCache(self._origin, self._settings, clock=self.clock)
            for _ in range(self._case.workers)
        ]
        self._turns, self._work_at = cycle(self.caches), dict.fromkeys(self.caches, 0)

    def tend(self):
        """What workers do within seconds of a server's restart."""
        for cache in self.caches:
            for job in (cache.runtime.forward_drops, cache.runtime.tend) * 2:
                job()

    def __call__(self, request, start_response):
        cache, now = next(self._turns), self.clock()
        self._walk_if_due(cache)
        ((head, body),) = serve(cache, [request])
        runtime = cache.runtime
        while runtime.asker.taken:
            time.sleep(0.0001)
        runtime.engine.doubts.drain()
        if now >= self._work_at[cache]:
            self._work_at[cache] = now + self._case.work_every_s
            runtime.books.job.run_once()
            runtime.save()
        start_response(*head)
        return [body]

    def outcomes(self):
        self._close()
        return {"cache." + name.rpartition(".")[2]: n for name, n in self._tally.counts.items()}

    def _walk_if_due(self, cache):
        at, every_s = self._origin.visit.at, self._case.walk_every_s
        if self._case.listed and at // every_s != self._walked:
            self._walked = at // every_s
            paths = self._case.listed(self._walked * every_s)
            (self.folder / "sitemap.xml").write_text(urlset(f"https://{HOST}{it}" for it in paths))
            cache.sync_sitemaps()

    def _close(self):
        for cache in self.caches:
            cache.close()


def play(case):
    """Counts the judged requests: `found`, of which `wrong`, and `dead`, of which `saved`.

    `spared` is replay's measure, by which a wrong answer spares the origin a request too.
    The cache's own outcomes are among the counts, as in `cache.breaker-opened`.
    """
    counts = Counter()
    for seed in range(case.seeds):
        origin, clock = _Origin(case), Clock()
        with Fleet(case, origin, clock) as fleet:
            app = NginxRules(fleet, clock) if case.behind_nginx else fleet
            visits = _amid_events(case.visits(seed), case.events, fleet)
            _crawl(case, visits, app, origin, clock, counts, "Cache-Status")
            counts.update(fleet.outcomes())
    return counts


def play_nginx(case, valid_s=HOUR_S):
    """The same counts for nginx's rules. No event reaches it."""
    counts = Counter()
    for seed in range(case.seeds):
        origin, clock = _Origin(case), Clock()
        app = NginxRules(origin, clock, valid_s)
        _crawl(case, case.visits(seed), app, origin, clock, counts, "X-Cache")
    return counts


def in_order(*streams):
    return heapq.merge(*streams, key=attrgetter("at"))


def _amid_events(visits, events, fleet):
    for each in in_order(events, visits):
        if isinstance(each, Event):
            fleet.clock.seconds = START_S + each.at
            each.happen(fleet)
        else:
            yield each


def _crawl(case, visits, app, origin, clock, counts, mark_of_a_hit):
    for visit in visits:
        request = {**environ(visit.path, visit.agent), **visit.more}
        request["PATH_INFO"], _, request["QUERY_STRING"] = visit.path.partition("?")
        origin.visit, origin.requests = visit._replace(more=request), 0
        clock.seconds, truth = START_S + visit.at, origin.status(request)
        (((_, headers), _),) = serve(app, [request])
        if not case.is_judged(visit):
            continue
        counts["spared"] += 1 - origin.requests
        if truth == 404:
            counts["dead"] += 1
            counts["saved"] += 1 - origin.requests
        else:
            counts["found"] += 1
            counts["wrong"] += mark_of_a_hit in dict(headers)
            counts["saved"] -= max(0, origin.requests - 1)  # a probe


def saving(counts):
    return f"{counts['saved'] / counts['dead']:.1%}"


def wrong_per_1000(counts):
    return f"{1000 * counts['wrong'] / counts['saved']:.2f}" if counts["saved"] > 0 else ""
