"""Replays a dry run's sample of pages, for `report`. An Estimate is `windows` in its JSON."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..report import conclusion as bar
from ..report.conclusion import Conclusion
from ..report.document import Section
from ..report.units import count, percent, period
from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..rules.predictions import RUN_LENGTH
from ..settings import Settings
from .advice import recommend
from .asks import Ask, Habits
from .candidates import Choices, windows_to_try
from .presentation import saving_against_risk
from .result import Comparison, Policy
from .sweep import Sampled, play_apart

if TYPE_CHECKING:
    from ..metrics.sample import Drawn, Request

_MANY_FIRST_ASKS = 0.2  # of the dead requests


class Estimate(Comparison, kw_only=True):
    """Its counts of requests are scaled up to all pages."""

    sampled_share: float  # of all pages
    sampled_pages: int


def estimate(
    site: Settings, sample: "Drawn", progress: Callable[[str], None] = lambda text: None
) -> Estimate:
    """Windows are judged before they are scaled: scaling adds no evidence."""
    habits, span_ms = Habits(site.statuses), sample.last_ms - sample.first_ms
    # The sample has no URLs. A page's key draws other requests for audit, but as many.
    pages = [
        Sampled(Page("", "", f"/{rows[0].page_key}", NO_ROUTE), list(map(_ask, rows)))
        for rows in sample.pages
    ]
    dead = sum(habits.watch(each.asks)[0] for each in pages)
    site = replace(site, routes=())  # Sections do not show in it, so nothing is predicted.
    found = play_apart(windows_to_try(site, span_ms, Choices()), pages, progress)
    best, conclusion = recommend(site, found, span_ms)
    scale = 1 / sample.share
    policies = [replace(each.scaled(scale, scale), estimated=scale > 1) for each in found]
    recommended = policies[found.index(best)] if best else None
    return Estimate(
        first_ms=sample.first_ms,
        last_ms=sample.last_ms,
        sampled_share=sample.share,
        sampled_pages=len(sample.pages),
        dead_requests=round(dead * scale),
        repeats=round(habits.repeats * scale),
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


def with_predictions(
    conclusion: Conclusion, site: Settings, estimate: Estimate, outcomes: Mapping[str, int]
) -> Conclusion:
    """Only the counters know of predictions. They have to pass by themselves."""
    saved, wrong = outcomes.get("would-predict", 0), outcomes.get("would-predict-live", 0)
    first_asks = estimate.dead_requests - estimate.repeats
    if Policy.of(site).answer_unseen:
        said = (
            f"In this period 'answer_unseen' would have saved {count(saved, 'request')} and given "
            f"{count(wrong, 'wrong answer')}. The table of windows shows them without it."
        )
        fails = saved >= bar.MIN_SAVED and bar.is_too_risky(saved, wrong)
        if fails and conclusion.state == "ready":
            said += " Take it off the routes that get new pages which no sitemap lists."
            conclusion = replace(conclusion, state="too-risky", headline="Do not arm yet.")
    elif first_asks >= max(RUN_LENGTH + bar.MIN_SAVED, _MANY_FIRST_ASKS * estimate.dead_requests):
        said = (
            f"{percent(first_asks, estimate.dead_requests)} of the dead requests are first asks, "
            "which no window saves. Set 'answer_unseen' on the routes in this dry run, and after a "
            "week it starts to count what predicting them would save and cost."
        )
    else:
        return conclusion
    return replace(conclusion, reason=f"{conclusion.reason} {said}")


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
