"""One replay: reads the logs, then plays each dead page's requests through every window."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from ..report.curve import Curve
from ..report.units import count, duration
from ..settings import Settings
from .advice import is_cut_short, recommend
from .asks import Ask
from .candidates import LONGEST_CAP_MS, Choices, longest_cap, windows_to_try
from .guarding import sitemap_guard
from .habits import PAGES_SHOWN, Habits, Ranking
from .logs import Logs
from .outages import Outages, signs_of
from .places import as_logged
from .result import CrawlerHabits, Policy, Result
from .spool import Spool, temporary_spool
from .sweep import Sweep, in_batches
from .traffic import Traffic

_PAGES_PER_PROGRESS = 256


def replay_logs(
    paths: Sequence[str],
    site: Settings,
    choices: Choices,
    progress: Callable[[str], None] = lambda text: None,
    log_formats: Sequence[str] = (),
    pages_only: bool = False,
) -> Result:
    """Raises ReplayError if a log or a sitemap cannot be read."""
    logs = Logs(paths, log_formats)
    notes: list[str] = []
    with sitemap_guard(site, progress, notes.append) as is_guarded, temporary_spool() as spool:
        traffic = Traffic(site, spool, pages_only)
        for batch in logs.batches():
            traffic.add(batch)
            progress(f"Read {logs.lines:,} lines")
        for sifted in accumulate(traffic.sift()):
            progress(f"Read {logs.lines:,} lines; sifted {sifted:,}")
        run = _Run(site, choices, traffic, _outages(site, traffic, spool, is_guarded))
        for number, (url, asks) in enumerate(traffic.by_page()):
            run.play(url, asks, is_guarded(url))
            if number % _PAGES_PER_PROGRESS == 0:
                progress(f"Read {logs.lines:,} lines; replayed {number:,} pages")
        return run.result(logs, spool, notes)


def _outages(
    site: Settings, traffic: Traffic, spool: Spool, is_listed: Callable[[str], bool]
) -> Outages:
    for url, asks in traffic.by_page(only_once_alive=not site.sitemaps):
        spool.add_signs(signs_of(asks, site.statuses, is_listed(url)))
    # Pages that never died can only speak against an outage, so they are read only if there is one.
    at_worst = Outages(spool.signs())
    if not at_worst.last.outages:
        return at_worst
    spool.add_signs((at, False, 0) for at in traffic.other_live_crawls())
    return Outages(spool.signs())


class _Run:
    def __init__(self, site: Settings, choices: Choices, traffic: Traffic, outages: Outages):
        self._site, self._choices, self._traffic, self._outages = site, choices, traffic, outages
        self._span_ms = traffic.span[1] - traffic.span[0]
        self._sweep = Sweep(windows_to_try(site, self._span_ms, choices), outages)
        self._habits = Habits(site.statuses)
        self._dead, self._returned = Ranking(), Ranking()
        self._guarded_requests = 0

    def play(self, url: str, asks: Iterable[Ask], guarded: bool) -> None:
        habits, sweep = self._habits, self._sweep
        habits.turn_page()
        for some, ends_page in in_batches(asks):
            habits.watch(some)
            if not guarded:
                sweep.play(some, ends_page)
        if habits.dead_requests:
            self._dead.add(url, habits.dead_requests)
        if habits.returns:
            self._returned.add(url, habits.returns)
        if guarded:
            self._guarded_requests += habits.dead_requests

    def result(self, logs: Logs, spool: Spool, notes: list[str]) -> Result:
        policies, dead = self._sweep.policies(), self._traffic.dead_requests
        recommended, conclusion = recommend(self._site, policies, self._span_ms)
        first, last = self._traffic.span
        file_requests, files = spool.files(PAGES_SHOWN)
        return Result(
            lines=logs.lines,
            unreadable=logs.unreadable,
            first_unreadable=logs.first_unreadable,
            first_ms=first,
            last_ms=last,
            dead_requests=dead.total(),
            dead_urls=self._dead.pages,
            returned_urls=self._returned.pages,
            repeats=self._habits.repeats,
            file_requests=file_requests,
            policies=policies,
            current=next((each for each in policies if each.is_of(self._site)), None),
            recommended=recommended,
            conclusion=conclusion,
            crawlers=[
                CrawlerHabits(name, dead[name], Curve.of(self._habits.gaps[name]))
                for name in sorted(dead, key=lambda name: (-dead[name], name))
            ],
            most_asked=_as_logged(self._dead.top()),
            most_returned=_as_logged(self._returned.top()),
            most_asked_files=_as_logged(files),
            notes=[*logs.notes(), *notes, *self._caveats(policies, file_requests)],
        )

    def _caveats(self, policies: list[Policy], file_requests: int) -> Iterator[str]:
        site, choices, traffic = self._site, self._choices, self._traffic
        for first in choices.fresh:
            if not choices.life and first > site.life_ms:
                yield f"The life was raised to {duration(first)} to hold a window of that length."
        if not (traffic.dead_requests or file_requests or site.all_clients):
            yield "No crawler got a dead status. If the log hides User-Agents, try --all-clients."
        if traffic.not_looked_up:
            yield (
                f"The cache would not have looked at {count(traffic.not_looked_up, 'dead request')}"
                ": off the cached routes, never stored, with credentials, or with no valid URL."
            )
        if site.sitemaps:
            yield (
                f"The sitemap guard covers {count(self._guarded_requests, 'dead request')}. It "
                "uses today's sitemaps, so it hides the wrong answers for pages listed since."
            )
        if self._outages.last.outages:
            yield (
                "Pages that were listed or just alive turned dead in bulk, so the breaker would "
                "have opened. Nothing is saved while it is open."
            )
        if self._dead.pages and not self._returned.pages:
            yield "No dead page came back in this log, so it cannot show what a return would cost."
        if not choices.fresh and is_cut_short(self._span_ms, self._habits.repeats, policies):
            yield (
                "A longer log would show more: this one can vouch for windows of up to "
                f"{duration(longest_cap(self._span_ms))}, and one of "
                f"{duration(2 * LONGEST_CAP_MS)} for all of them."
            )


def _as_logged(ranked: list[tuple[str, int]]) -> dict[str, int]:
    shown: Counter[str] = Counter()
    for url, number in ranked:
        shown[as_logged(url)] += number
    return dict(shown.most_common())
