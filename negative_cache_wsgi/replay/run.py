"""One replay: reads the logs, tries the windows on them, and says what qualifies the figures."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..report.document import Curve
from ..report.units import count, duration
from ..rules.predictions import RUN_LENGTH
from ..settings import Settings
from .advice import is_cut_short, recommend
from .asks import PAGES_SHOWN, Habits
from .candidates import LONGEST_CAP_MS, Choices, longest_cap
from .corrections import correct
from .logs import Logs
from .result import CrawlerHabits, Result
from .site import sitemap_listing
from .spool import temporary_spool
from .sweep import WindowSweep
from .traffic import Traffic, as_logged


def replay_logs(
    paths: Sequence[str],
    site: Settings,
    choices: Choices,
    progress: Callable[[str], None] = lambda text: None,
    log_formats: Sequence[str] = (),
    pages_only: bool = False,
) -> Result:
    """Raises ReplayError if a log or a sitemap cannot be read."""
    logs, traffic = Logs(paths, log_formats), Traffic(site, pages_only)
    habits, notes = Habits(site.statuses), list[str]()
    with sitemap_listing(site, progress, notes.append) as listing, temporary_spool() as spool:
        spool.add(traffic.rows(logs.read(progress)))
        notes = [*logs.notes(), *notes, *correct(spool, site.statuses)]
        span_ms, sweep = (
            traffic.last_ms - traffic.first_ms,
            WindowSweep(site, spool, listing, progress),
        )
        for url, asks in spool.by_page():
            progress(f"Read {logs.lines:,} lines, with {habits.dead_urls:,} dead pages")
            sweep.survey(url, asks, habits)
        policies = sweep.policies(choices, span_ms, habits.dead_urls)
        recommended, conclusion = recommend(site, policies, span_ms)
        dead = spool.dead_requests("page", "passed")
        result = Result(
            lines=logs.lines,
            unreadable=logs.unreadable,
            first_unreadable=logs.first_unreadable,
            first_ms=traffic.first_ms,
            last_ms=traffic.last_ms,
            dead_requests=sum(dead.values()),
            dead_urls=habits.dead_urls,
            returned_urls=habits.returned_urls,
            repeats=habits.repeats,
            file_requests=sum(spool.dead_requests("file").values()),
            policies=policies,
            current=next((each for each in policies if each.is_of(site)), None),
            recommended=recommended,
            conclusion=conclusion,
            crawlers=[CrawlerHabits(it, dead[it], Curve.of(habits.gaps[it])) for it in dead],
            most_asked=_as_logged(spool.dead_requests("page", by="url", most=PAGES_SHOWN)),
            most_returned=_as_logged(habits.most_returned),
            most_asked_files=_as_logged(spool.dead_requests("file", by="url", most=PAGES_SHOWN)),
            notes=notes,
        )
        passed = sum(spool.dead_requests("passed").values())
    result.notes += _caveats(site, choices, result, sweep, passed)
    return result


def _caveats(
    site: Settings, choices: Choices, result: Result, sweep: WindowSweep, passed: int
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
            f"The sitemap guard covers {count(sweep.guarded_requests, 'dead request')}. It "
            "uses today's sitemaps, so it hides the wrong answers for pages listed since."
        )
    if any(policy.answer_unseen for policy in result.policies):
        yield (
            "answer_unseen is judged by each section's record, which takes a week and "
            f"{RUN_LENGTH} new dead URLs in a row. A log cannot show what 'exists' would add."
        )
    if sweep.had_outage:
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
