"""Words a summary of the counters."""

from collections.abc import Iterator

from ..metrics.catalog import EVIDENCE, REOPEN_OUTCOMES
from .curve import CURVE_HEAD
from .document import Bar, Document, Figure, Plot, Section, Table
from .page_tables import page_sections
from .summary import Summary
from .units import percent, period, window

_TITLE = "Negative cache report"


def present(summary: Summary, windows: Section | None) -> Document:
    """`windows` is a dry run's estimate of other windows."""
    first = [*_alarms(summary), *filter(None, [windows])]
    if summary.first_ms is None or summary.last_ms is None:
        return Document(_TITLE, "Nothing has been counted.", summary.conclusion, [], first, [])
    subtitle = f"Counted from {period(summary.first_ms, summary.last_ms)}."
    sections = [
        *first,
        *page_sections(summary.dead_pages),
        _curve(summary),
        _refusals(summary),
        _reopenings(summary),
        _lifts(summary),
    ]
    notes = ["Counters do not record the settings. After changing them, use --since."]
    if summary.dead_pages.pages:
        notes.append("`negative-cache pages` lists all the dead pages, also as CSV.")
    if summary.dry_run.answers and not summary.dry_run.wrong:
        notes.append("No page came back inside the current window, so its risk is still unseen.")
    return Document(_TITLE, subtitle, summary.conclusion, list(_figures(summary)), sections, notes)


def _alarms(summary: Summary) -> list[Section]:
    return [Section("Alarms", " ".join(summary.alarms))] if summary.alarms else []


def _figures(summary: Summary) -> Iterator[Figure]:
    dry_run, armed = summary.dry_run, summary.armed
    yield Figure(f"{summary.crawler_requests:,}", "crawler requests")
    if dry_run.answers or not armed.answers:
        yield Figure(f"{dry_run.saved:,}", "origin requests that arming would have saved")
        yield Figure(f"{dry_run.wrong:,}", "wrong answers that it would have given")
    if armed.answers:
        yield Figure(f"{armed.saved:,}", "origin requests saved while armed")
        yield Figure(f"{armed.wrong:,}", "wrong answers that re-checks caught")
    if seen_alive := summary.outcomes.get("excluded-live"):
        yield Figure(f"{seen_alive:,}", "live pages found by excluded crawlers")


def _curve(summary: Summary) -> Section:
    heading, curve = "Re-ask curve", summary.curve
    if not curve.gaps:
        return Section(heading, "No crawler has asked again for a stored page.")
    current = window(summary.fresh_ms, summary.max_fresh_ms, summary.fresh_growth)
    mark = f"current window: {current}"
    return Section(
        heading,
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


def _refusals(summary: Summary) -> Section:
    if not summary.refusals:
        return Section("Refusals", "Nothing was refused.")
    rows = [
        [each.outcome, f"{each.count:,}", each.setting or "no setting", each.advice]
        for each in summary.refusals
    ]
    table = Table(["Outcome", "Times", "Setting", "What would change it"], rows, prose=(0, 2, 3))
    return Section("Refusals", "Why a response was not stored, answered or re-checked.", table)


def _reopenings(summary: Summary) -> Section:
    if not summary.reopenings:
        return Section("Reopenings", "No gone target was seen alive.")
    rows = [
        [outcome, *(f"{n:,}" for n in by_evidence.values()), REOPEN_OUTCOMES[outcome]]
        for outcome, by_evidence in summary.reopenings.items()
    ]
    head = ["Outcome", *(f"Via {via}" for via in EVIDENCE), "Meaning"]
    table = Table(head, rows, prose=(0, len(head) - 1))
    return Section("Reopenings", "Gone targets that were seen alive, by evidence.", table)


def _lifts(summary: Summary) -> Section:
    if summary.lifted_share is None:
        return Section("Suppressions", "No suppressed target was rendered again.")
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
