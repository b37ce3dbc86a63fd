"""Words the estimate that a dry run's sample gives of other windows."""

from msgspec.structs import replace

from ..report.conclusion import Conclusion
from ..report.document import Bar, Section, Table
from ..report.units import count, duration, percent, period
from .advice import is_allowed, passes
from .dry_run import Estimate
from .result import Policy


def with_advice(conclusion: Conclusion, estimate: Estimate) -> Conclusion:
    """The conclusion stays that of the current window, which is the only one that was counted."""
    best, advice = estimate.recommended, estimate.conclusion
    if best is None or _is_as_good(estimate.current, best):
        return conclusion
    reason = (
        f"{conclusion.reason} Another window is recommended: {best.name}. {advice.reason} "
        "Confirm that in the dry run before you arm it, with these settings."
    )
    return replace(conclusion, reason=reason, settings=advice.settings)


def windows_section(estimate: Estimate) -> Section:
    pages, share = count(estimate.sampled_pages, "dead page"), estimate.sampled_share
    source = (
        f"the dry run's requests for all {pages}"
        if share == 1
        else f"a sample of {pages}, 1 in {1 / share:,.1f}, with the counts scaled up"
    )
    shown, advice = _worth_showing(estimate), estimate.conclusion
    most_saved = max(1, estimate.dead_requests, *(policy.saved for policy in shown))
    most_wrong = max(1, *(policy.wrong for policy in shown))
    rows: list[list[str | Bar]] = [
        [
            policy.name + " (current)" * (policy == estimate.current),
            duration(policy.life_ms),
            f"{policy.saved:,}",
            Bar(percent(policy.saved, estimate.dead_requests), policy.saved / most_saved),
            Bar(f"{policy.wrong:,}", policy.wrong / most_wrong, is_risk=True),
        ]
        for policy in shown
    ]
    chosen = shown.index(estimate.recommended) if estimate.recommended else None
    return Section(
        "Which window",
        f"{advice.headline} {advice.reason} This replays {source}, from "
        f"{period(estimate.first_ms, estimate.last_ms)}. It assumes that the dead responses can be "
        "stored: see the refusals.",
        Table(["Fresh window", "Life", "Saved", "Of dead requests", "Wrong"], rows, chosen=chosen),
    )


def _is_as_good(current: Policy | None, best: Policy) -> bool:
    return current is not None and current.saved >= best.saved and current.wrong <= best.wrong


def _worth_showing(estimate: Estimate) -> list[Policy]:
    """The current window, the recommended one, and the best of each length."""
    span_ms = estimate.last_ms - estimate.first_ms
    allowed = (policy for policy in estimate.policies if is_allowed(policy, span_ms))
    best_last = sorted(allowed, key=lambda policy: (passes(policy), policy.saved, -policy.wrong))
    shown = [*{it.longest_ms: it for it in best_last}.values(), estimate.current]
    return [it for it in estimate.policies if it in shown or it == estimate.recommended]
