"""Words the result of a replay."""

from ..report.curve import CURVE_HEAD
from ..report.document import Bar, Document, Figure, Plot, Section, Table
from ..report.units import count, duration, percent, period, window
from .result import Result

_CRAWLERS_PLOTTED = 5
_URL_LENGTH = 120
_BLIND_SPOT = (
    "A log shows no response headers, and seldom cookies. A dry run counts the responses that "
    "they keep out of the cache."
)


def present(result: Result) -> Document:
    subtitle = (
        f"{count(result.lines, 'line')} ({result.unreadable:,} unreadable), "
        f"from {period(result.first_ms, result.last_ms)}."
    )
    figures = [
        Figure(f"{result.dead_requests:,}", "crawler requests for dead pages"),
        Figure(f"{result.dead_urls:,}", "dead pages"),
        Figure(f"{result.returned_urls:,}", "of those pages came back"),
    ]
    sections = [_windows(result), _curves(result)]
    if result.most_asked:
        text = "The dead pages that crawlers asked for most."
        sections.append(Section("Most asked", text, _pages("Dead requests", result.most_asked)))
    if result.most_returned:
        text = "Pages that were alive after being dead. These are where wrong answers come from."
        sections.append(Section("Came back", text, _pages("Returns", result.most_returned)))
    notes = [*result.notes, _BLIND_SPOT]
    if first := result.first_unreadable:
        notes.insert(0, f"The first unreadable line is {first.file}:{first.line}: {first.text}")
    return Document("Negative cache replay", subtitle, result.conclusion, figures, sections, notes)


def _windows(result: Result) -> Section:
    policies = result.policies
    most_saved = max(1, result.dead_requests, *(policy.saved for policy in policies))
    most_wrong = max(1, *(policy.wrong for policy in policies))
    rows: list[list[str | Bar]] = [
        [
            policy.name,
            duration(policy.life_ms),
            f"{policy.saved:,}",
            Bar(percent(policy.saved, result.dead_requests), policy.saved / most_saved),
            Bar(f"{policy.wrong:,}", policy.wrong / most_wrong, is_risk=True),
        ]
        for policy in policies
    ]
    chosen = policies.index(result.recommended) if result.recommended else None
    return Section(
        "Saving against risk",
        "A saved request never reaches the origin. A wrong answer is a stored dead status for a "
        "page that was alive.",
        Table(["Fresh window", "Life", "Saved", "Of dead requests", "Wrong"], rows, chosen=chosen),
    )


def _curves(result: Result) -> Section:
    asking_again = [crawler for crawler in result.crawlers if crawler.curve.gaps]
    if not asking_again:
        return Section("Re-ask curve", "No crawler asked twice for a dead page.")
    rows = [
        [each.name, f"{each.dead_requests:,}", f"{each.curve.gaps:,}", *each.curve.cells()]
        for each in asking_again
    ]
    marked = result.recommended or result.policies[0]
    mark = "recommended" if result.recommended else "first window tried"
    return Section(
        "Re-ask curve",
        "When a crawler asked again for a page that it had found dead, how soon it did.",
        Table(["Crawler", "Dead requests", "Re-asks", *CURVE_HEAD], rows),
        Plot(
            {crawler.name: crawler.curve for crawler in asking_again[:_CRAWLERS_PLOTTED]},
            "Time since the crawler's last ask",
            f"{mark}: {window(marked.fresh_ms, marked.max_fresh_ms)}",
            marked.fresh_ms,
            marked.max_fresh_ms,
        ),
    )


def _pages(counted: str, counts: dict[str, int]) -> Table:
    rows = [
        [url if len(url) <= _URL_LENGTH else f"{url[:_URL_LENGTH]}...", f"{n:,}"]
        for url, n in counts.items()
    ]
    return Table(["Page", counted], rows)
