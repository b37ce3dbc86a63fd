"""Recommends one of the windows tried, or says why it cannot."""

from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from ..report import conclusion as bar
from ..report.conclusion import Conclusion
from ..report.units import count, duration
from ..settings import DAY_MS, Settings
from .candidates import LONGEST_CAP_MS, longest_cap
from .result import Policy

_NEARLY = 0.95
_RULE = (
    f"{bar.RULE} It must start at a day or less, and end at no more than half the time covered. "
    f"Of those that pass and save at least {_NEARLY:.0%} as much as the best of them, the one with "
    "the fewest wrong answers is recommended, and then the shortest. With answer_unseen, the "
    "predicted answers must also pass by themselves."
)


def is_allowed(policy: Policy, span_ms: int) -> bool:
    """One passing 404 hides a page for the first window, whatever this traffic shows."""
    return policy.fresh_ms <= DAY_MS and 2 * policy.longest_ms <= span_ms


def passes(policy: Policy) -> bool:
    """Predictions have to pass by themselves too, or a good window would hide their risk."""
    balances = [(policy.saved, policy.wrong)]
    balances += [(policy.predicted, policy.predicted_wrong)] * policy.answer_unseen
    return all(it[0] >= bar.MIN_SAVED and not bar.is_too_risky(*it) for it in balances)


def recommend(
    site: Settings, policies: list[Policy], span_ms: int
) -> tuple[Policy | None, Conclusion]:
    allowed = [policy for policy in policies if is_allowed(policy, span_ms)]
    most = max(policy.saved for policy in allowed or policies)
    if lack := bar.lacking_evidence(span_ms, most):
        return None, replace(bar.too_little_evidence(f"{lack} Try a longer log."), rule=_RULE)
    if not allowed:
        reason = (
            "Each of these windows starts above a day, or ends above half the time covered. "
            "Leave out --fresh to try others."
        )
        return None, Conclusion("not-ready", "No window is recommended.", reason, _RULE)
    passing = [policy for policy in allowed if passes(policy) and not policy.estimated]
    if not passing:
        reason = f"Pages come back too often for these windows. {bar.TO_LOWER_THE_RISK}"
        return None, Conclusion("too-risky", "No window is recommended.", reason, _RULE)
    enough = _NEARLY * max(policy.saved for policy in passing)
    best = min((policy for policy in passing if policy.saved >= enough), key=Policy.caution)
    reason = (
        f"It would have saved {count(best.saved, 'origin request')} and given "
        f"{count(best.wrong, 'wrong answer')}. Confirm that in a dry run, with these settings."
    )
    headline = f"Recommended: a fresh window of {best.name}."
    return best, Conclusion("ready", headline, reason, _RULE, _settings_for(site, best))


def is_cut_short(span_ms: int, repeats: int, policies: list[Policy]) -> bool:
    """Whether repeats are left that the longer windows of a longer log might reach."""
    most = max(policy.saved for policy in policies)
    return longest_cap(span_ms) < LONGEST_CAP_MS and most < _NEARLY * repeats


def _settings_for(site: Settings, policy: Policy) -> dict[str, Any]:
    """To go over the site's own, so a cap that it has is always replaced."""
    settings: dict[str, Any] = {"fresh_ms": duration(policy.fresh_ms)}
    if policy.max_fresh_ms or site.max_fresh_ms:
        settings |= {"fresh_growth": policy.fresh_growth}
        settings |= {"max_fresh_ms": duration(policy.longest_ms)}
    settings["life_ms"] = duration(policy.life_ms)
    if policy.answer_unseen != Policy.of(site).answer_unseen:
        routes = (
            replace(it, answer_unseen=it.negative_cache and policy.answer_unseen)
            for it in site.routes
        )
        settings["routes"] = [{k: v for k, v in to_builtins(it).items() if v} for it in routes]
    return settings
