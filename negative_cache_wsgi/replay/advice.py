"""Recommends one of the windows tried, or says why it cannot."""

from msgspec.structs import replace

from ..report import conclusion as bar
from ..report.conclusion import Conclusion
from ..report.units import count, window
from .result import Policy

_NEARLY = 0.9
_RULE = (
    f"{bar.RULE} Of those that pass and save at least {_NEARLY:.0%} as much as the best of them, "
    "the one with the fewest wrong answers is recommended."
)


def recommend(policies: list[Policy], span_ms: int) -> tuple[Policy | None, Conclusion]:
    if lack := bar.lacking_evidence(span_ms, max(policy.saved for policy in policies)):
        return None, replace(bar.too_little_evidence(f"{lack} Try a longer log."), rule=_RULE)
    passing = [
        policy
        for policy in policies
        if policy.saved >= bar.MIN_SAVED and not bar.is_too_risky(policy.saved, policy.wrong)
    ]
    if not passing:
        reason = f"Pages come back too often for these windows. {bar.TO_LOWER_THE_RISK}"
        return None, Conclusion("too-risky", "No window is recommended.", reason, _RULE)
    enough = _NEARLY * max(policy.saved for policy in passing)
    best = min(
        (policy for policy in passing if policy.saved >= enough),
        key=lambda policy: (policy.wrong, policy.fresh_ms, policy.max_fresh_ms or 0),
    )
    settings = {name: getattr(best, name) for name in ("fresh_ms", "max_fresh_ms", "life_ms")}
    reason = (
        f"It would have saved {count(best.saved, 'origin request')} and given "
        f"{count(best.wrong, 'wrong answer')}. Confirm that in a dry run, with "
        f"{', '.join(f'{name}={ms}' for name, ms in settings.items() if ms is not None)}."
    )
    headline = f"Recommended: a fresh window of {window(best.fresh_ms, best.max_fresh_ms)}."
    return best, Conclusion("ready", headline, reason, _RULE)
