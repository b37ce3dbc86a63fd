"""One replay: reads the logs, then plays each dead page's requests through every window."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice

from ..report.curve import Curve
from ..report.units import count, duration, window
from ..settings import Settings
from .advice import recommend
from .guarding import sitemap_guard
from .habits import Habits, Ranking
from .logs import Logs
from .result import CrawlerHabits, Policy, Result
from .simulation import Simulation
from .spool import temporary_spool
from .traffic import NO_HOST, Ask, Traffic

_ASKS_AT_ONCE = 4096
_PAGES_PER_PROGRESS = 256


def replay_logs(
    paths: Sequence[str],
    site: Settings,
    windows: Sequence[Settings],
    progress: Callable[[str], None] = lambda text: None,
    log_formats: Sequence[str] = (),
) -> Result:
    """Raises ReplayError if a log or a sitemap cannot be read."""
    logs, run = Logs(paths, log_formats), _Run(site, windows)
    with sitemap_guard(site, progress, run.notes.append) as is_guarded, temporary_spool() as spool:
        traffic = Traffic(site, spool)
        for batch in logs.batches():
            traffic.add(batch)
            progress(f"Read {logs.lines:,} lines")
        for sifted in accumulate(traffic.sift()):
            progress(f"Read {logs.lines:,} lines; sifted {sifted:,}")
        for number, (url, asks) in enumerate(traffic.by_page()):
            run.play(url, asks, is_guarded(url))
            if number % _PAGES_PER_PROGRESS == 0:
                progress(f"Read {logs.lines:,} lines; replayed {number:,} pages")
    return run.result(logs, traffic)


class _Run:
    def __init__(self, site: Settings, windows: Sequence[Settings]) -> None:
        self._site = site
        self._simulations = [Simulation(settings) for settings in windows]
        self._habits = Habits(site.statuses)
        self._dead, self._returned = Ranking(), Ranking()
        self._guarded_requests = 0
        self.notes: list[str] = []

    def play(self, url: str, asks: Iterator[Ask], guarded: bool) -> None:
        habits = self._habits
        habits.turn_page()
        some = list(islice(asks, _ASKS_AT_ONCE))
        # Most dead pages are asked for once, which no window changes.
        simulations = () if guarded or len(some) == 1 else self._simulations
        for simulation in simulations:
            simulation.turn_page()
        while some:
            habits.watch(some)
            for simulation in simulations:
                simulation.play(some)
            some = list(islice(asks, _ASKS_AT_ONCE))
        if habits.dead_requests:
            self._dead.add(url, habits.dead_requests)
        if habits.returns:
            self._returned.add(url, habits.returns)
        if guarded:
            self._guarded_requests += habits.dead_requests

    def result(self, logs: Logs, traffic: Traffic) -> Result:
        policies = [
            Policy(rules.fresh_ms, rules.max_fresh_ms, rules.life_ms, each.saved, each.wrong)
            for each in self._simulations
            for rules in [each.settings]
        ]
        first, last = traffic.span
        recommended, conclusion = recommend(policies, last - first)
        dead = traffic.dead_requests
        return Result(
            lines=logs.lines,
            unreadable=logs.unreadable,
            first_unreadable=logs.first_unreadable,
            first_ms=first,
            last_ms=last,
            dead_requests=dead.total(),
            dead_urls=self._dead.pages,
            returned_urls=self._returned.pages,
            policies=policies,
            recommended=recommended,
            conclusion=conclusion,
            crawlers=[
                CrawlerHabits(name, dead[name], Curve.of(self._habits.gaps[name]))
                for name in sorted(dead, key=lambda name: (-dead[name], name))
            ],
            most_asked=_as_logged(self._dead),
            most_returned=_as_logged(self._returned),
            notes=[*logs.notes(), *self.notes, *self._caveats(traffic, policies)],
        )

    def _caveats(self, traffic: Traffic, policies: list[Policy]) -> Iterator[str]:
        site = self._site
        for each in policies:
            if site.life_ms < each.life_ms == (each.max_fresh_ms or each.fresh_ms):
                yield (
                    f"The life was raised to {duration(each.life_ms)} to hold the window of "
                    f"{window(each.fresh_ms, each.max_fresh_ms)}."
                )
        if not traffic.dead_requests and not site.all_clients:
            yield "No crawler got a dead status. If the log hides User-Agents, try --all-clients."
        if traffic.not_looked_up:
            yield (
                f"The cache would not have looked at {count(traffic.not_looked_up, 'dead request')}"
                ": off the cached routes, with credentials, or with no valid URL."
            )
        if site.sitemaps:
            yield (
                f"The sitemap guard covers {count(self._guarded_requests, 'dead request')}. It "
                "uses today's sitemaps, so it hides the wrong answers for pages listed since."
            )
        if self._dead.pages and not self._returned.pages:
            yield "No dead page came back in this log, so it cannot show what a return would cost."


def _as_logged(ranking: Ranking) -> dict[str, int]:
    return {url.removeprefix(f"http://{NO_HOST}"): n for url, n in ranking.top()}
