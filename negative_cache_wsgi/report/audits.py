"""Estimates an armed cache's wrong answers from its audits, and judges them."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, floor, sqrt
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from ..metrics import catalog
from ..settings import Route, Settings
from .conclusion import MIN_SAVED, SAVED_PER_WRONG, Conclusion, is_too_risky
from .units import count, duration

if TYPE_CHECKING:
    from ..metrics.counters import Audited, Totals

_Z = 1.96  # for a range that holds the truth 19 times in 20


class Risk(Struct, kw_only=True):
    answers: int
    saved: int
    wrong: int
    wrong_range: tuple[int, int]
    audits: int  # without those that got an error
    found_alive: int  # by them


class RouteRisk(Risk, kw_only=True):
    """Of the answers that could have been audited."""

    route: str
    kind: str


class Armed(Risk, kw_only=True):
    caught: int  # the wrong answers that their own re-checks showed
    entries: Risk
    predictions: Risk
    routes: list[RouteRisk]


def armed_risk(settings: Settings, totals: "Totals") -> Armed:
    outcomes, rows = totals.under(catalog.CACHE), totals.audits
    caught = outcomes["recheck-live"] + outcomes["recheck-moved"]
    fresh, stale, rechecked, predicted = (
        totals.under(series).total()
        for series in (
            *(catalog.FRESH_ANSWER, catalog.STALE_ANSWER),
            *(catalog.RECHECKED_ANSWER, catalog.PREDICTED_ANSWER),
        )
    )
    weights = _weights(rows)
    of_entries = [row for row in rows if row.kind == "entry"]
    entries = _risk(of_entries, weights, fresh + stale, rechecked, caught)
    predictions = _risk([row for row in rows if row.kind != "entry"], weights, predicted)
    names = {label: _name(route) for route, label in catalog.route_labels(settings.routes).items()}
    routes = [
        RouteRisk(route=names.get(label, label), kind=kind, **asdict(_risk(own, weights)))
        for label, kind in sorted({(row.route, row.kind) for row in rows})
        for own in [[row for row in rows if (row.route, row.kind) == (label, kind)]]
    ]
    return Armed(
        **asdict(_risk(rows, weights, fresh + stale + predicted, rechecked, caught)),
        caught=caught,
        entries=entries,
        predictions=predictions,
        routes=sorted(routes, key=lambda route: -route.wrong),
    )


def _name(route: Route) -> str:
    patterns = {"exact": route.exact, "prefix": route.prefix, "contains": route.contains}
    return "".join(f"{kind} {pattern}" for kind, pattern in patterns.items() if pattern)


def _weights(rows: Sequence["Audited"]) -> dict[str, float]:
    """How many answers one audit stands for, under each `audit_share` that gave any."""
    answered, audits = Counter[str](), Counter[str]()
    for row in rows:
        answered[row.share] += row.times * (row.outcome == "answered")
        audits[row.share] += row.times * (row.outcome in ("dead", "alive"))
    return {share: answered[share] / number for share, number in audits.items() if number}


def _risk(
    rows: Sequence["Audited"],
    weights: dict[str, float],
    saved: int = 0,
    rechecked: int = 0,
    caught: int = 0,
) -> Risk:
    """Each request for a page that is back is audited by the same chance, whatever came before.

    So the estimate is unbiased, although an audit that finds a page also ends its wrong answers.
    The range is Fay and Feuer's for a weighted sum of rare counts.
    """
    alive = [(weights[row.share], row.times) for row in rows if row.outcome == "alive"]
    mean, variance = (sum(weight**power * times for weight, times in alive) for power in (1, 2))
    sampled = [row for row in rows if row.share in weights]
    heaviest = max((weights[row.share] for row in sampled), default=0)
    answered = sum(row.times for row in sampled if row.outcome == "answered")
    high = min(answered, _gamma_quantile(mean + heaviest, variance + heaviest**2, _Z))
    unsampled = sum(
        row.times for row in rows if row.share not in weights and row.outcome != "error"
    )
    saved = max(saved, answered + unsampled)
    # The answers just after a confirmation are never audited. They are taken to be wrong no more
    # often than the later ones, as pages have had less time to come back.
    later = answered + rechecked
    at_most = high + (_gamma_quantile(caught + 1, caught + 1, _Z) if rechecked else 0)
    high += unsampled + (saved - answered - unsampled) * (min(1, at_most / later) if later else 1)
    low, mean = (min(answered, each) for each in (_gamma_quantile(mean, variance, -_Z), mean))
    return Risk(
        answers=saved + rechecked,
        saved=saved,
        wrong=caught + round(mean),
        wrong_range=(caught + floor(low), caught + ceil(high)),
        audits=sum(row.times for row in rows if row.outcome in ("dead", "alive")),
        found_alive=sum(times for _, times in alive),
    )


def _gamma_quantile(mean: float, variance: float, z: float) -> float:
    """By Wilson and Hilferty's cube root."""
    spread = variance / (9 * mean**2) if mean else 0
    return mean * max(0, 1 - spread + z * sqrt(spread)) ** 3


def armed_conclusion(settings: Settings, armed: Armed, gaps: dict[int, int]) -> Conclusion:
    """Entries and predictions are judged apart, since their remedies differ."""
    balance = f"It saved {count(armed.saved, 'origin request')}. {_evidence(armed)}"
    judged = [risk for risk in (armed.entries, armed.predictions) if risk.answers >= MIN_SAVED]
    suspects = [risk for risk in judged if is_too_risky(risk.saved, risk.wrong)]
    if not suspects:
        return Conclusion("armed", "The cache is armed.", balance)
    remedies, shorter = [], dict[str, str | float]()
    if armed.predictions in suspects:
        worst = max(armed.routes, key=lambda route: route.wrong * (route.kind == "prediction"))
        remedies.append(f"Unset 'answer_unseen' on the route with {worst.route}, the worst.")
    if armed.entries in suspects:
        longest, shorter = _shorter_window(settings, armed.entries, gaps)
        remedies.append(
            "List pages in a sitemap or purge them as they come back. Until then, let no entry "
            f"answer for more than {longest}, with these settings."
        )
    reason = " ".join([balance, *remedies])
    if any(is_too_risky(risk.saved, risk.wrong_range[0]) for risk in suspects):
        headline = "Armed, and giving too many wrong answers."
        return Conclusion("too-risky", headline, reason, settings=shorter)
    headline = "Armed, and perhaps giving too many wrong answers."
    return Conclusion("too-little-evidence", headline, reason, settings=shorter)


def _evidence(armed: Armed) -> str:
    low, high = armed.wrong_range
    if not armed.answers:
        return "No request has been answered from storage."
    text = (
        f"{count(armed.audits, 'audit')} found {armed.found_alive:,} alive, and re-checks caught "
        f"{count(armed.caught, 'wrong answer')}. That suggests {armed.wrong:,} wrong in all, "
        f"and a range of {low:,} to {high:,}."
    )
    if is_too_risky(armed.saved, high) and not is_too_risky(armed.saved, low):
        text += f" Too little is known to say whether that is under 1 in {SAVED_PER_WRONG}."
    return text


def _shorter_window(
    settings: Settings, risk: Risk, gaps: dict[int, int]
) -> tuple[str, dict[str, str | float]]:
    """An answer's risk grows with its age, so a window may end at the age that just passes."""
    longest = max(settings.life_ms, settings.max_fresh_ms or 0)
    ages = Counter({age: times for age, times in gaps.items() if age < longest})
    mean_age = sum(age * times for age, times in ages.items()) / max(1, ages.total())
    passing = mean_age * risk.saved / (SAVED_PER_WRONG * risk.wrong)
    bounds = catalog.GAP_BOUNDS_MS
    end = max((bound for bound in bounds[1:] if bound <= passing), default=min(bounds[1], longest))
    limits = {name: getattr(settings, name) for name in ("fresh_ms", "max_fresh_ms", "life_ms")}
    return duration(end), {name: duration(end) for name, ms in limits.items() if (ms or 0) > end}
