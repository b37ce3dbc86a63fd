"""Replays a dry run's sample of pages, for `report`. An Estimate is `windows` in its JSON."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..report import conclusion as bar
from ..report.conclusion import Conclusion
from ..report.document import Section
from ..report.units import count, period
from ..request.crawlers import Crawler
from ..settings import Settings
from .advice import recommend
from .asks import Ask, Habits
from .candidates import Choices, windows_to_try
from .presentation import saving_against_risk
from .result import Comparison, Policy
from .sweep import sweep

if TYPE_CHECKING:
    from ..metrics.sample import Drawn, Request


class Estimate(Comparison, kw_only=True):
    """Its counts of requests are scaled up to all pages."""

    sampled_share: float  # of all pages
    sampled_pages: int


def estimate(
    site: Settings, sample: "Drawn", progress: Callable[[str], None] = lambda text: None
) -> Estimate:
    """Windows are judged before they are scaled: scaling adds no evidence."""
    habits = Habits(site.statuses)

    for page in sample.pages:
        habits.turn_page()
        habits.watch(map(_ask, page))

    def scaled(policy: Policy) -> Policy:
        saved, wrong = (round(number / sample.share) for number in (policy.saved, policy.wrong))
        return replace(policy, saved=saved, wrong=wrong)

    span_ms = sample.last_ms - sample.first_ms
    rows = sorted((row for page in sample.pages for row in page), key=lambda it: (it.at, it.id))
    asks = ((f"http://sample/{row.page_key}", _ask(row), False) for row in rows)
    played = sweep(windows_to_try(site, span_ms, Choices()), asks)
    found = [Policy.of(it.settings, it.saved, it.wrong) for it in played]
    best, conclusion = recommend(site, found, span_ms)
    dead = sum(row.status in site.statuses for page in sample.pages for row in page)
    policies = list(map(scaled, found))
    recommended = policies[found.index(best)] if best else None
    return Estimate(
        first_ms=sample.first_ms,
        last_ms=sample.last_ms,
        sampled_share=sample.share,
        sampled_pages=len(sample.pages),
        dead_requests=round(dead / sample.share),
        repeats=round(habits.repeats / sample.share),
        policies=policies,
        current=next((each for each in policies if each.is_of(site)), None),
        recommended=recommended,
        conclusion=replace(conclusion, reason=_reason(conclusion, recommended, sample.share)),
    )


def _ask(row: "Request") -> Ask:
    crawler = Crawler(row.crawler, row.mobile, row.is_excluded, False) if row.crawler else None
    return Ask(row.at, row.status, row.method, crawler, str(row.carrier_key), row.altered)


def _reason(conclusion: Conclusion, best: Policy | None, share: float) -> str:
    if best:
        about = "about " * (share < 1)
        return (
            f"It would have saved {about}{count(best.saved, 'origin request')} and given "
            f"{about}{count(best.wrong, 'wrong answer')}."
        )
    if conclusion.state == "too-little-evidence":
        return (
            f"To be judged, a window must save {bar.MIN_SAVED} of the sample's own requests over "
            f"{bar.MIN_HOURS} hours or more. Keep the dry run going."
        )
    return conclusion.reason


def with_advice(conclusion: Conclusion, estimate: Estimate) -> Conclusion:
    """The conclusion stays that of the current window, which is the only one that was counted."""
    best, current, advice = estimate.recommended, estimate.current, estimate.conclusion
    if best is None or (current and current.saved >= best.saved and current.wrong <= best.wrong):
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
