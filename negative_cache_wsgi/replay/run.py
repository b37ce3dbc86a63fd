"""One replay: reads the logs, then plays each dead page's requests through every window."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..report.document import Curve
from ..report.units import count, duration
from ..settings import Settings
from .advice import is_cut_short, recommend
from .asks import Habits
from .candidates import LONGEST_CAP_MS, Choices, longest_cap, windows_to_try
from .corrections import correct
from .logs import Logs
from .result import CrawlerHabits, Policy, Result
from .site import sitemap_guard
from .spool import temporary_spool
from .sweep import sweep
from .traffic import Traffic, as_logged

_PAGES_SHOWN, _PAGES_PER_PROGRESS = 10, 256


def replay_logs(
    paths: Sequence[str],
    site: Settings,
    choices: Choices,
    progress: Callable[[str], None] = lambda text: None,
    log_formats: Sequence[str] = (),
    pages_only: bool = False,
) -> Result:
    """Raises ReplayError if a log or a sitemap cannot be read."""
    logs, traffic, habits = (
        Logs(paths, log_formats),
        Traffic(site, pages_only),
        Habits(site.statuses),
    )
    notes: list[str] = []
    most_returned: Counter[str] = Counter()
    dead_urls = returned_urls = guarded_requests = 0
    with sitemap_guard(site, progress, notes.append) as is_guarded, temporary_spool() as spool:
        spool.add(traffic.rows(logs.read(progress)))
        notes = [*logs.notes(), *notes, *correct(spool, site.statuses)]
        span_ms = traffic.last_ms - traffic.first_ms
        in_order = ((url, ask, is_guarded(url)) for url, ask in spool.by_time())
        played = sweep(windows_to_try(site, span_ms, choices), in_order)
        for dead_urls, (url, asks) in enumerate(spool.by_page(), 1):
            guarded = is_guarded(url)
            habits.turn_page()
            habits.watch(asks)
            guarded_requests += habits.dead_requests * guarded
            if habits.returns:
                returned_urls += 1
                most_returned[url] = habits.returns
                most_returned = Counter(dict(most_returned.most_common(_PAGES_SHOWN)))
            if dead_urls % _PAGES_PER_PROGRESS == 0:
                progress(f"Read {logs.lines:,} lines; replayed {dead_urls:,} pages")
        policies, dead = (
            [Policy.of(it.settings, it.saved, it.wrong) for it in played],
            spool.dead_requests("page", "passed"),
        )
        recommended, conclusion = recommend(site, policies, span_ms)
        result = Result(
            lines=logs.lines,
            unreadable=logs.unreadable,
            first_unreadable=logs.first_unreadable,
            first_ms=traffic.first_ms,
            last_ms=traffic.last_ms,
            dead_requests=sum(dead.values()),
            dead_urls=dead_urls,
            returned_urls=returned_urls,
            repeats=habits.repeats,
            file_requests=sum(spool.dead_requests("file").values()),
            policies=policies,
            current=next((each for each in policies if each.is_of(site)), None),
            recommended=recommended,
            conclusion=conclusion,
            crawlers=[CrawlerHabits(it, dead[it], Curve.of(habits.gaps[it])) for it in dead],
            most_asked=_as_logged(spool.dead_requests("page", by="url", most=_PAGES_SHOWN)),
            most_returned=_as_logged(most_returned),
            most_asked_files=_as_logged(spool.dead_requests("file", by="url", most=_PAGES_SHOWN)),
            notes=notes,
        )
        passed = sum(spool.dead_requests("passed").values())
    result.notes += _caveats(
        site, choices, result, bool(played[0].epoch.bans.outages), passed, guarded_requests
    )
    return result


def _caveats(
    site: Settings, choices: Choices, result: Result, had_outage: bool, passed: int, guarded: int
) -> Iterator[str]:
    for first in choices.fresh:
        if not choices.life and first > site.life_ms:
            yield f"The life was raised to {duration(first)} to hold a window of that length."
    if not (result.dead_requests or result.file_requests or site.all_clients):
        yield "No crawler got a dead status. If the log hides User-Agents, try --all-clients."
    if passed:
        yield (
            f"The cache would not have looked at {count(passed, 'dead request')}: off the "
            "cached routes, never stored, with credentials, or with no valid URL."
        )
    if site.sitemaps:
        yield (
            f"The sitemap guard covers {count(guarded, 'dead request')}. It "
            "uses today's sitemaps, so it hides the wrong answers for pages listed since."
        )
    if had_outage:
        yield (
            "Pages that were listed or just alive turned dead in bulk, so the breaker would "
            "have opened. Nothing is saved while it is open."
        )
    if result.dead_urls and not result.returned_urls:
        yield "No dead page came back in this log, so it cannot show what a return would cost."
    span_ms = result.last_ms - result.first_ms
    if not choices.fresh and is_cut_short(span_ms, result.repeats, result.policies):
        yield (
            "A longer log would show more: this one can vouch for windows of up to "
            f"{duration(longest_cap(span_ms))}, and one of "
            f"{duration(2 * LONGEST_CAP_MS)} for all of them."
        )


def _as_logged(ranked: Mapping[str, int]) -> dict[str, int]:
    shown: Counter[str] = Counter()
    for url, number in ranked.items():
        shown[as_logged(url)] += number
    return dict(shown.most_common())
