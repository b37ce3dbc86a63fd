"""What a render's verdict does to a target."""

from typing import NamedTuple

from ..settings import Schedule

INDEXABLE, GONE, ERROR = "indexable", "http-gone", "error"
REASONS = (GONE, "noindex", "canonical-mismatch", "redirect")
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
