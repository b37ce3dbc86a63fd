"""What a render's verdict does to a target."""

from typing import NamedTuple

from ..settings import DAY_MS, HOUR_MS, Schedule

INDEXABLE, GONE, ERROR = "indexable", "http-gone", "error"
REASONS = (GONE, "noindex", "canonical-mismatch", "redirect")
VERDICTS = (INDEXABLE, *REASONS, ERROR)

# Gone verdicts are set against this many of the latest live ones, none older than the window.
LIVE_SAMPLE = 80
_BULK_WINDOW_MS = 6 * HOUR_MS
# Long enough that the last retry comes after a weekend.
_SUSPECT_MS = 2 * DAY_MS


class Standing(NamedTuple):
    """The columns of a target that verdicts change."""

    due_at: int
    reason: str | None = None
    verdict_at: int | None = None
    strikes: int = 0
    errors: int = 0
    reopened: bool = False

    @property
    def is_suspect(self) -> bool:
        """A gone verdict that came in bulk has its strike taken back, until retries bear it out."""
        return self.reason == GONE and self.strikes == 0

    @property
    def newly_gone(self) -> bool:
        return self.reason == GONE and self.strikes == 1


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
    if gone and before.is_suspect and before.verdict_at is not None:
        return _after_retry(schedule, before.verdict_at, now)
    strikes = before.strikes if gone == (before.reason == GONE) else 0
    if not before.reopened:
        strikes += 1
        if not listed and strikes >= (schedule.gone_strikes if gone else schedule.other_strikes):
            return None
    wait = schedule.gone_ms if gone else schedule.suppressed_ms
    return Standing(now + wait, verdict, now, strikes)


def _after_retry(schedule: Schedule, gone_at: int, now: int) -> Standing:
    """The verdict keeps its time, so that retries never look like another bulk."""
    if now - gone_at < _SUSPECT_MS:
        return Standing(now + retry_wait(schedule, now - gone_at), GONE, gone_at, strikes=0)
    return Standing(now + schedule.gone_ms, GONE, gone_at, strikes=1)


def retry_wait(schedule: Schedule, gone_for: int) -> int:
    """For a suspect verdict: as long again as the page has been gone, and at least an hour."""
    return min(max(gone_for, HOUR_MS), schedule.gone_ms)


def bulk_began_by(live_at: list[int], now: int) -> int:
    """From when verdicts are counted, given the times of the latest live ones.

    A fixed span would hide a short outage among the many live pages of a busy hour.
    """
    oldest_sampled = sorted(live_at, reverse=True)[LIVE_SAMPLE - 1 : LIVE_SAMPLE]
    return max([now - _BULK_WINDOW_MS, *oldest_sampled])


def is_bulk(gone: int, live: int) -> bool:
    """Whether so many listed targets are newly gone that the origin may be at fault."""
    return (gone >= 20 and 5 * gone >= gone + live) or (gone >= 5 and gone > live)
