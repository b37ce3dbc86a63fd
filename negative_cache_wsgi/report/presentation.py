"""Words a summary of the counters."""

from collections.abc import Iterator

from ..metrics.catalog import EVIDENCE, REOPEN_OUTCOMES
from .audits import Armed
from .document import CURVE_HEAD, Bar, Document, Figure, Plot, Section, Table
from .page_tables import page_sections, whose_counts
from .summary import Summary, sections
from .units import count, percent, period, window

_TITLE = "Negative cache report"


def present(summary: Summary, windows: Section | None) -> Document:
    """`windows` is a dry run's estimate of other windows."""
    alarms = Section("Alarms", " ".join(summary.alarms)) if summary.alarms else None
    if windows and (header := summary.blocking_header):
        caveat = f"No window will save what is shown here until {header.outcome} is mended."
        windows = windows._replace(text=f"{caveat} {windows.text}")
    whose = whose_counts(summary.only_host)
    if summary.first_ms is None or summary.last_ms is None:
        subtitle, first = f"Nothing has been counted. {whose}", [*filter(None, [alarms, windows])]
        return Document(_TITLE, subtitle, summary.conclusion, [], first, [])
    subtitle = f"Counted from {period(summary.first_ms, summary.last_ms)}. {whose}"
    parts = [
        *(alarms, _audits(summary.armed), _losses(summary), windows),
        *page_sections(summary.dead_pages),
        *(_curve(summary), _reopenings(summary), _lifts(summary)),
    ]
    figures, notes = list(_figures(summary)), list(_notes(summary))
    return Document(_TITLE, subtitle, summary.conclusion, figures, [*filter(None, parts)], notes)


def _notes(summary: Summary) -> Iterator[str]:
    if summary.first_ms and summary.changed_ms:
        yield (
            "The window or the routes were others for some of the time from "
            f"{period(summary.first_ms, summary.changed_ms)}. --since leaves those counts out."
        )
    if summary.dead_pages.pages:
        yield "`negative-cache pages` lists all the dead pages, also as CSV."
    if summary.dry_run.answers and not (summary.dry_run.wrong or summary.dead_pages.found_alive):
        yield "No page came back inside the current window, so its risk is still unseen."


def _figures(summary: Summary) -> Iterator[Figure]:
    dry_run, armed = summary.dry_run, summary.armed
    yield Figure(f"{summary.crawler_requests:,}", "crawler requests")
    if dry_run.answers or not armed.answers:
        yield Figure(f"{dry_run.saved:,}", "origin requests that arming would have saved")
        yield Figure(f"{dry_run.wrong:,}", "wrong answers that it would have given")
    if armed.answers:
        yield Figure(f"{armed.saved:,}", "origin requests saved while armed")
        low, high = armed.wrong_range
        yield Figure(f"{armed.wrong:,}", f"wrong answers, as estimated (from {low:,} to {high:,})")
    if seen_alive := summary.outcomes.get("excluded-live"):
        yield Figure(f"{seen_alive:,}", "live pages found by excluded crawlers")


def _curve(summary: Summary) -> Section | None:
    if not (curve := summary.curve).gaps:
        return None
    current = window(summary.fresh_ms, summary.max_fresh_ms, summary.fresh_growth)
    mark = f"current window: {current}"
    return Section(
        "Re-ask curve",
        f"The share of lookups that found an entry younger than each age ({mark}). Age runs from "
        "the origin's last confirmation, not from the last ask, so the curve shows how near the "
        "misses were.",
        Table(["Lookups", *CURVE_HEAD], [[f"{curve.gaps:,}", *curve.cells()]]),
        Plot(
            {"": curve},
            "Time since the entry was confirmed",
            mark,
            summary.fresh_ms,
            summary.max_fresh_ms,
        ),
    )


def _audits(armed: Armed) -> Section | None:
    if not armed.routes:
        return None
    rows = [
        [
            *(it.route, it.kind),
            *(f"{number:,}" for number in (it.answers, it.audits, it.found_alive, it.wrong)),
            "{:,} to {:,}".format(*it.wrong_range),
        ]
        for it in armed.routes
    ]
    return Section(
        "Wrong answers",
        "An audit sends a request to the origin in place of an answer. The share of audits that "
        "find a page alive gives the estimate, and the range holds the truth 19 times in 20. "
        "Answers within six hours of a confirmation are not audited, and not in this table.",
        Table(["Route", "Kind", "Answers", "Audits", "Alive", "Wrong", "Range"], rows, (0, 1)),
    )


def _losses(summary: Summary) -> Section | None:
    heading, total = "Where the saving went", summary.dead_pages.total
    dead, saved = total.requests, total.saved + total.would_save
    verb = "would have answered" if total.would_save else "answered"
    text = (
        f"Of {count(dead, 'request')} for dead pages on cached routes, the cache {verb} {saved:,} "
        "alone. The origin is asked at a page's first request, and again when its window ends."
    )
    if not summary.refusals:
        return Section(heading, f"{text} Nothing else was lost.") if dead else None
    text += " The other causes are below, the largest first."
    if summary.unrouted:
        text += f" The 404s that match no route are mostly under {sections(summary.unrouted)}."
    rows = [[each.outcome, f"{each.count:,}", str(each)] for each in summary.refusals]
    return Section(heading, text, Table(["Cause", "Times", "What to do"], rows, prose=(0, 2)))


def _reopenings(summary: Summary) -> Section | None:
    if not summary.reopenings:
        return None
    rows = [
        [outcome, *(f"{n:,}" for n in by_evidence.values()), REOPEN_OUTCOMES[outcome]]
        for outcome, by_evidence in summary.reopenings.items()
    ]
    head = ["Outcome", *(f"Via {via}" for via in EVIDENCE), "Meaning"]
    table = Table(head, rows, prose=(0, len(head) - 1))
    return Section("Reopenings", "Gone targets that were seen alive, by evidence.", table)


def _lifts(summary: Summary) -> Section | None:
    if summary.lifted_share is None:
        return None
    rows: list[list[str | Bar]] = []
    for each in summary.suppressions:
        rendered = each.lifted + each.held
        share = Bar(percent(each.lifted, rendered), each.lifted / rendered)
        rows.append([each.reason, each.age, f"{each.lifted:,}", f"{each.held:,}", share])
    return Section(
        "Suppressions",
        "How often a suppressed target was indexable at its next render: "
        f"lifted / (lifted + held) is {summary.lifted_share:.1%}.",
        Table(["Reason", "Age", "Lifted", "Held", "Share lifted"], rows, prose=(0, 1)),
    )
