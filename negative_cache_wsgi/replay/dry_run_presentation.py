"""Words the estimate that a dry run's sample gives of other windows."""

from msgspec.structs import replace

from ..report.conclusion import Conclusion
from ..report.document import Section
from ..report.units import count, period
from .dry_run import Estimate
from .presentation import saving_against_risk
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
    advice, section = estimate.conclusion, saving_against_risk(estimate)
    text = (
        f"{advice.headline} {advice.reason} This replays {source}, from "
        f"{period(estimate.first_ms, estimate.last_ms)}, and assumes that their responses can be "
        f"stored. {section.text}"
    )
    return section._replace(heading="Which window", text=text)


def _is_as_good(current: Policy | None, best: Policy) -> bool:
    return current is not None and current.saved >= best.saved and current.wrong <= best.wrong
