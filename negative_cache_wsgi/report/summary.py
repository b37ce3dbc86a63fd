"""Turns the workers' counters into saving, risk and a conclusion. A Summary is `report --json`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from ..metrics import catalog
from ..rules.verdicts import REASONS
from ..settings import HOUR_MS, Settings
from .audits import Armed, armed_conclusion, armed_risk
from .conclusion import (
    TO_LOWER_THE_RISK,
    Conclusion,
    is_too_risky,
    lacking_evidence,
    too_little_evidence,
)
from .document import Curve
from .pages import Ranking
from .refusals import Refusal, refusals
from .units import count

if TYPE_CHECKING:
    from ..metrics.counters import Totals

_ALARMING = (
    *("breaker-opened", "unlisting-held", "probe-head-blind", "probe-blind"),
    *("exists-error", "exists-disagreed"),
)
_SECTIONS_SHOWN = 5
_NOTABLE_LOSS = 0.25  # of the saving


class Balance(Struct):
    answers: int
    saved: int
    wrong: int


class Suppressions(Struct):
    reason: str
    age: str
    lifted: int
    held: int


class Summary(Struct, kw_only=True):
    first_ms: int | None
    last_ms: int | None
    changed_ms: int | None  # until when the window or the routes were others
    only_host: str | None  # whose counts these are, where the database is a file
    fresh_ms: int
    max_fresh_ms: int | None
    fresh_growth: float
    crawler_requests: int
    dry_run: Balance
    armed: Armed
    dead_pages: Ranking
    curve: Curve
    refusals: list[Refusal]
    unrouted: dict[str, int]  # the sections with the most 404s that match no route
    outcomes: dict[str, int]
    reopenings: dict[str, dict[str, int]]
    suppressions: list[Suppressions]
    lifted_share: float | None
    alarms: list[str]
    conclusion: Conclusion = field(name="verdict")

    @property
    def blocking_header(self) -> Refusal | None:
        """A refusal that no window would mend, if it costs more than is saved."""
        headers = (it for it in self.refusals if it.setting in ("ignore_no_store", "assume_shared"))
        saved = self.dry_run.saved + self.armed.saved
        return next((it for it in headers if it.count > saved), None)


def summarise(
    settings: Settings, totals: "Totals", alarms: list[str], pages: Ranking, host: str | None
) -> Summary:
    under, outcomes = totals.under, totals.under(catalog.CACHE)
    would_save = outcomes["would-serve"] + outcomes["would-predict"]
    dry_run = Balance(
        would_save + outcomes["would-revalidate"],
        would_save,
        sum(outcomes[f"would-{it}"] for it in ("serve-live", "serve-moved", "predict-live")),
    )
    armed = armed_risk(settings, totals)
    lifted, held, reopened = under(catalog.LIFTED), under(catalog.HELD), under(catalog.REOPEN)
    settled = lifted + held
    first, last = (totals.hours[0], totals.hours[-1] + HOUR_MS) if totals.hours else (None, None)
    summary = Summary(
        first_ms=first,
        last_ms=last,
        changed_ms=totals.changed_ms or None,
        only_host=host,
        fresh_ms=settings.fresh_ms,
        max_fresh_ms=settings.max_fresh_ms,
        fresh_growth=settings.fresh_growth,
        crawler_requests=under(catalog.BOT_MISS).total() + armed.answers,
        dry_run=dry_run,
        armed=armed,
        dead_pages=pages,
        curve=Curve.of(totals.gaps),
        refusals=refusals(outcomes),
        unrouted=dict(totals.unrouted.most_common(_SECTIONS_SHOWN)),
        outcomes=dict(sorted(outcomes.items())),
        reopenings={
            outcome: by_evidence
            for outcome in catalog.REOPEN_OUTCOMES
            for by_evidence in [{via: reopened[f"{outcome}.{via}"] for via in catalog.EVIDENCE}]
            if any(by_evidence.values())
        },
        suppressions=[
            Suppressions(reason, age, lifted[labels], held[labels])
            for reason in REASONS
            for age in catalog.AGES
            if settled[labels := f"{reason}.{age}"]
        ],
        lifted_share=lifted.total() / settled.total() if settled else None,
        alarms=[*alarms, *_past_alarms(outcomes)],
        conclusion=_conclusion(settings, totals, dry_run, armed),
    )
    if totals.hours and not summary.conclusion.settings:
        reason = " ".join([summary.conclusion.reason, *_causes(summary)])
        summary.conclusion = replace(summary.conclusion, reason=reason)
    return summary


def _causes(summary: Summary) -> Iterator[str]:
    """Why the saving is not greater, where one cause stands out."""
    loss = summary.refusals[0] if summary.refusals else None
    if loss and loss.count >= (summary.dry_run.saved + summary.armed.saved) * _NOTABLE_LOSS:
        yield f"The largest loss of saving is {loss.outcome}, {count(loss.count, 'time')}. {loss}"
        if loss.outcome == "no-route":
            yield f"They are under {sections(summary.unrouted)}."
    elif not (summary.dead_pages.total.requests or summary.outcomes or summary.armed.answers):
        yield (
            f"None of {count(summary.crawler_requests, 'crawler request')} got a 404 or 410. If "
            "the site has dead pages, the likely cause is a renderer that gives them 200, with "
            "the true status only in a prerender-status-code meta tag. Have it send that status."
        )


def sections(unrouted: dict[str, int]) -> str:
    return ", ".join(f"{section} ({times:,})" for section, times in unrouted.items())


def _past_alarms(outcomes: Counter[str]) -> Iterator[str]:
    for outcome in _ALARMING:
        if times := outcomes[outcome]:
            yield f"{outcome}, {count(times, 'time')} in this period: {catalog.OUTCOMES[outcome]}"


def _conclusion(settings: Settings, totals: "Totals", dry_run: Balance, armed: Armed) -> Conclusion:
    hours, outcomes = totals.hours, totals.under(catalog.CACHE)
    if not settings.enabled:
        return _not_ready("The cache is off. Set 'enabled' to start a dry run.")
    if not any(route.negative_cache for route in settings.routes):
        return _not_ready("No route is cached. Set 'negative_cache' on one of 'routes'.")
    if not hours:
        return too_little_evidence(
            "There are no counters for this period. Workers save theirs every few seconds once "
            "crawlers ask for a page on a route, or get a 404 for any. If they have, check that "
            "the workers use this 'database' and 'namespace'."
        )
    if outcomes.keys() == {"no-route"} and not armed.answers:
        return Conclusion("not-ready", "Crawlers' 404s match no route.", "Nothing is cached.")
    if not settings.dry_run:
        return armed_conclusion(settings, armed, totals.gaps)
    if lack := lacking_evidence(hours[-1] - hours[0], dry_run.saved):
        return too_little_evidence(f"{lack} Keep the dry run going.")
    balance = (
        f"Arming would have saved {count(dry_run.saved, 'origin request')} "
        f"and given {count(dry_run.wrong, 'wrong answer')}."
    )
    if is_too_risky(dry_run.saved, dry_run.wrong):
        return Conclusion("too-risky", "Do not arm yet.", f"{balance} {TO_LOWER_THE_RISK}")
    if settings.sitemaps is None:
        return _not_ready(f"{balance} First set 'sitemaps', to [] if the site has none.")
    return Conclusion("ready", "Ready to arm.", f"{balance} To arm, set 'dry_run' to False.")


def _not_ready(reason: str) -> Conclusion:
    return Conclusion("not-ready", "Not ready to arm.", reason)
