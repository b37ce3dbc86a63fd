"""Turns the workers' counters into saving, risk and a conclusion. A Summary is `report --json`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct, field

from ..metrics import catalog
from ..rules.verdicts import REASONS
from ..settings import HOUR_MS, Settings
from .conclusion import (
    MIN_SAVED,
    TO_LOWER_THE_RISK,
    Conclusion,
    is_too_risky,
    lacking_evidence,
    too_little_evidence,
)
from .curve import Curve
from .pages import Pages
from .refusals import Refusal, refusals
from .units import count

if TYPE_CHECKING:
    from ..metrics.counters import Totals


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
    fresh_ms: int
    max_fresh_ms: int | None
    fresh_growth: float
    crawler_requests: int
    dry_run: Balance
    # Its `wrong` is a floor: nobody asks the origin about a fresh answer.
    armed: Balance
    dead_pages: Pages
    curve: Curve
    refusals: list[Refusal]
    outcomes: dict[str, int]
    reopenings: dict[str, dict[str, int]]
    suppressions: list[Suppressions]
    lifted_share: float | None
    alarms: list[str]
    conclusion: Conclusion = field(name="verdict")


def summarise(settings: Settings, totals: "Totals", alarms: list[str], pages: Pages) -> Summary:
    def under(series: str) -> Counter[str]:
        named = ((name.partition(f"{series}."), n) for name, n in totals.counts.items())
        return Counter({labels: n for (before, _, labels), n in named if not before})

    outcomes = under(catalog.CACHE)
    predicted = outcomes["would-serve"]
    dry_run = Balance(
        predicted + outcomes["would-revalidate"],
        predicted,
        outcomes["would-serve-live"] + outcomes["would-serve-moved"],
    )
    saved = under(catalog.FRESH_ANSWER).total() + under(catalog.STALE_ANSWER).total()
    armed = Balance(
        saved + under(catalog.RECHECKED_ANSWER).total(),
        saved,
        outcomes["recheck-live"] + outcomes["recheck-moved"],
    )
    lifted, held, reopened = under(catalog.LIFTED), under(catalog.HELD), under(catalog.REOPEN)
    settled = lifted + held
    first, last = (totals.hours[0], totals.hours[-1] + HOUR_MS) if totals.hours else (None, None)
    return Summary(
        first_ms=first,
        last_ms=last,
        fresh_ms=settings.fresh_ms,
        max_fresh_ms=settings.max_fresh_ms,
        fresh_growth=settings.fresh_growth,
        crawler_requests=under(catalog.BOT_MISS).total() + armed.answers,
        dry_run=dry_run,
        armed=armed,
        dead_pages=pages,
        curve=Curve.of(totals.gaps),
        refusals=refusals(outcomes),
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
        conclusion=_conclusion(settings, totals.hours, dry_run, armed),
    )


def _past_alarms(outcomes: Counter[str]) -> Iterator[str]:
    for outcome in ("breaker-opened", "unlisting-held", "probe-head-blind", "probe-blind"):
        if times := outcomes[outcome]:
            yield f"{outcome}, {count(times, 'time')} in this period: {catalog.OUTCOMES[outcome]}"


def _conclusion(
    settings: Settings, hours: list[int], dry_run: Balance, armed: Balance
) -> Conclusion:
    if not settings.enabled:
        return _not_ready("The cache is off. Set 'enabled' to start a dry run.")
    if not any(route.negative_cache for route in settings.routes):
        return _not_ready("No route is cached. Set 'negative_cache' on one of 'routes'.")
    if not hours:
        return too_little_evidence(
            "There are no counters for this period. Workers save theirs every few seconds once "
            "crawlers ask; check that they use this 'database' and 'namespace'."
        )
    if not settings.dry_run:
        return _armed_conclusion(armed)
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


def _armed_conclusion(armed: Balance) -> Conclusion:
    balance = (
        f"It saved {count(armed.saved, 'origin request')}. Re-checks caught "
        f"{count(armed.wrong, 'wrong answer')}; those inside the fresh window cannot be seen."
    )
    if armed.answers >= MIN_SAVED and is_too_risky(armed.saved, armed.wrong):
        headline = "Armed, and giving too many wrong answers."
        return Conclusion("too-risky", headline, f"{balance} {TO_LOWER_THE_RISK}")
    return Conclusion("armed", "The cache is armed.", balance)


def _not_ready(reason: str) -> Conclusion:
    return Conclusion("not-ready", "Not ready to arm.", reason)
