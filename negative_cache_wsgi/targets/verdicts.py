"""What a render's verdict does to a target. Pure; times are milliseconds since 1970."""

from typing import NamedTuple

from ..metrics.catalog import AGES, HELD, LIFTED, REASONS
from ..settings import Schedule

INDEXABLE, GONE, ERROR = "indexable", "http-gone", "error"
VERDICTS = (INDEXABLE, *REASONS, ERROR)


class Standing(NamedTuple):
    """The columns of a target that verdicts change."""

    due_at: int
    reason: str | None = None
    verdict_at: int | None = None
    strikes: int = 0
    errors: int = 0
    reopened: bool = False


def check_verdict(verdict: object) -> None:
    if verdict not in VERDICTS:
        raise ValueError(f"Unknown verdict {verdict!r}. The verdicts are {', '.join(VERDICTS)}.")


def after_verdict(
    schedule: Schedule, before: Standing, listed: bool, verdict: str, now: int
) -> Standing | None:
    """None if the target is to be deleted."""
    if verdict == INDEXABLE:
        return Standing(now + schedule.indexable_ms, None, now)
    if verdict == ERROR:
        wait = min(schedule.error_ms << min(before.errors, 20), schedule.indexable_ms)
        return before._replace(due_at=now + wait, errors=before.errors + 1)
    gone = verdict == GONE
    strikes = before.strikes if gone == (before.reason == GONE) else 0
    if not before.reopened:
        strikes += 1
        if not listed and strikes >= (schedule.gone_strikes if gone else schedule.other_strikes):
            return None
    wait = schedule.gone_ms if gone else schedule.suppressed_ms
    return Standing(now + wait, verdict, now, strikes)


def suppression_metric(before: Standing, verdict: str, now: int) -> tuple[str, str, str] | None:
    """The counter for a verdict on a suppressed target. An error neither lifts nor holds."""
    if before.reason is None or verdict == ERROR:
        return None
    age = now - (now if before.verdict_at is None else before.verdict_at)
    label = next(label for label, bound in AGES.items() if age < bound)
    return LIFTED if verdict == INDEXABLE else HELD, before.reason, label
