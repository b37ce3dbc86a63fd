"""Words the result of a replay."""

from collections import Counter

from ..report.conclusion import SAVED_PER_WRONG, risk
from ..report.document import (
    CURVE_HEAD,
    Bar,
    Curve,
    Document,
    Dot,
    Figure,
    Plot,
    Scatter,
    Section,
    Table,
)
from ..report.units import count, duration, percent, period, window
from .result import Comparison, CrawlerHabits, Policy, Result

_CRAWLERS_SHOWN, _WINDOWS_SHOWN = 5, 10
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
        Figure(f"{result.repeats:,}", "repeats: the most that a window can save"),
        Figure(f"{result.dead_urls:,}", "dead pages"),
        Figure(f"{result.returned_urls:,}", "of those pages came back"),
    ]
    sections = [saving_against_risk(result), _curves(result)]
    if result.most_asked:
        text = "The dead pages that crawlers asked for most."
        sections.append(Section("Most asked", text, _pages("Dead requests", result.most_asked)))
    if result.most_returned:
        text = "Pages that were alive, or redirected, after being dead. Wrong answers start here."
        sections.append(Section("Came back", text, _pages("Returns", result.most_returned)))
    if result.most_asked_files:
        text = (
            f"No figure above includes {count(result.file_requests, 'request')} for missing "
            "files, which an app seldom renders. With --app or --config, its routes decide."
        )
        files = _pages("Dead requests", result.most_asked_files, "File")
        sections.append(Section("Missing files", text, files))
    notes = [*result.notes, _BLIND_SPOT]
    if first := result.first_unreadable:
        notes.insert(0, f"The first unreadable line is {first.file}:{first.line}: {first.text}")
    return Document("Negative cache replay", subtitle, result.conclusion, figures, sections, notes)


def saving_against_risk(result: Comparison) -> Section:
    policies, dead = _worth_showing(result), result.dead_requests
    rows: list[list[str | Bar]] = [
        [
            policy.name + " (current)" * (policy is result.current),
            duration(policy.life_ms),
            f"{'~' * policy.estimated}{policy.saved:,}",
            _saving_bar(policy, dead),
            f"{'~' * policy.estimated}{policy.wrong:,}",
            _risk_bar(policy),
        ]
        for policy in policies
    ]
    limit = Bar(percent(result.repeats, dead), result.repeats / max(1, dead))
    is_limit = not any(policy.predicted for policy in policies)
    name = "every repeat" + " (the limit)" * is_limit
    rows.append([name, "", f"{result.repeats:,}", limit, "", ""])
    text = (
        "A saved request never reaches the origin, whether its answer is right or not. A wrong "
        "answer is a stored dead status for a page that was alive or had moved; up to "
        f"{1 / SAVED_PER_WRONG:.0%} of the saving passes."
    )
    if len(policies) < len(result.policies):
        text += f" The table has {len(policies)} of the {len(result.policies)} windows tried."
    if any(policy.estimated for policy in policies):
        text += " A figure with ~ is estimated from a sample of the pages."
    head = ["Fresh window", "Life", "Saved", "Of dead", "Wrong", "Of saved"]
    chosen = policies.index(result.recommended) if result.recommended else None
    table = Table(head, rows, chosen=chosen)
    return Section("Saving against risk", text, table, scatter=_scatter(result))


def _saving_bar(policy: Policy, dead: int) -> Bar:
    """What was answered as dead counts as dead, though the log has a 200 or an error for it."""
    taken_for_dead = max(dead + policy.wrong, policy.saved)
    return Bar(percent(policy.saved, taken_for_dead), policy.saved / max(1, taken_for_dead))


def _risk_bar(policy: Policy) -> Bar:
    """Full at the most that passes."""
    share = min(1, risk(policy.saved, policy.wrong))
    return Bar(percent(policy.wrong, policy.saved, 2), share, is_risk=True)


def _worth_showing(result: Comparison) -> list[Policy]:
    """The current and the recommended window, and the safest at each level of saving.

    One that was tried with `answer_unseen` is shown with and without it.
    """
    if len(result.policies) <= _WINDOWS_SHOWN:
        return result.policies
    most = max(1, *(policy.saved for policy in result.policies))
    by_level: dict[int, Policy] = {}
    for policy in [result.recommended, *sorted(result.policies, key=Policy.caution)]:
        if policy:
            by_level.setdefault(policy.saved * (_WINDOWS_SHOWN - 2) // most, policy)
    twice = Counter(policy.window for policy in result.policies)
    shown = [*by_level.values(), result.current]
    return sorted(
        (policy for policy in result.policies if policy in shown or twice[policy.window] > 1),
        key=lambda policy: (policy.saved, policy.wrong),
    )


def _scatter(result: Comparison) -> Scatter | None:
    if not any(policy.saved for policy in result.policies):
        return None
    dots, chosen = [], None
    for policy in result.policies:
        name = f"{policy.name}, life {duration(policy.life_ms)}"
        dot = Dot(name, policy.saved, policy.wrong, "current" * (policy is result.current))
        if policy is result.recommended:
            dot = chosen = dot._replace(label="recommended")
        dots.append(dot)
    return Scatter(dots, chosen, result.dead_requests, result.repeats)


def _curves(result: Result) -> Section:
    if not any(crawler.curve.gaps for crawler in result.crawlers):
        return Section("Re-ask curve", "No crawler asked twice for a dead page.")
    crawlers = _top(result.crawlers)
    rows = [
        [each.name, f"{each.dead_requests:,}", f"{each.curve.gaps:,}", *each.curve.cells()]
        for each in crawlers
    ]
    marked = result.recommended or result.current or result.policies[0]
    mark = "recommended" if result.recommended else "current" if result.current else "first tried"
    return Section(
        "Re-ask curve",
        "When a crawler asked again for a page that it had found dead, how soon it did.",
        Table(["Crawler", "Dead requests", "Re-asks", *CURVE_HEAD], rows),
        Plot(
            {crawler.name: crawler.curve for crawler in crawlers if crawler.curve.gaps},
            "Time since the crawler's last ask",
            f"{mark}: {window(marked.fresh_ms, marked.max_fresh_ms)}",
            marked.fresh_ms,
            marked.max_fresh_ms,
        ),
    )


def _top(crawlers: list[CrawlerHabits]) -> list[CrawlerHabits]:
    """The busiest, and the rest as one."""
    top, rest = crawlers[:_CRAWLERS_SHOWN], crawlers[_CRAWLERS_SHOWN:]
    if len(rest) < 2:
        return crawlers
    requests = sum(each.dead_requests for each in rest)
    curve = Curve.sum([each.curve for each in rest])
    return [*top, CrawlerHabits(f"{len(rest):,} others", requests, curve)]


def _pages(counted: str, counts: dict[str, int], noun: str = "Page") -> Table:
    rows = [
        [url if len(url) <= _URL_LENGTH else f"{url[:_URL_LENGTH]}...", f"{n:,}"]
        for url, n in counts.items()
    ]
    return Table([noun, counted], rows)
