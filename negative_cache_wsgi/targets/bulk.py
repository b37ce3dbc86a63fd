"""Finds gone verdicts that came in bulk, and brings their next renders forward.

The targets' own rows are the only record, so every process sees the same. Verdict times have no
index, but a verdict sets the due time a known wait later, and that has one.
"""

from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, false, func, select, update

from ..database.schema import is_listed, targets
from ..rules.verdicts import GONE, LIVE_SAMPLE, bulk_began_by, is_bulk, retry_wait
from ..settings import MINUTE_MS, Schedule
from ..support.background import log

_CLOCK_SKEW_MS = 5 * MINUTE_MS

_Condition = ColumnElement[bool]


class RecentVerdicts:
    def __init__(self, connection: Connection, site: int, schedule: Schedule, now: int) -> None:
        self._connection, self._site, self._schedule, self._now = connection, site, schedule, now

    def suspect_if_in_bulk(self) -> None:
        live_at = [
            at
            for live in self._live(bulk_began_by([], self._now))
            for at in self._connection.scalars(
                _listed(live).order_by(targets.c.due_at.desc()).limit(LIVE_SAMPLE)
            )
        ]
        since = bulk_began_by(live_at, self._now)
        live = sum(map(self._count, self._live(since)))
        # A long outage has many, and this many settle the question.
        enough = live + LIVE_SAMPLE
        newly_gone = self._newly_gone(since)
        gone = self._count(newly_gone, enough) + self._count(self._suspect(since), enough)
        # The rest of a bulk becomes suspect one by one, so this is said at its start.
        if is_bulk(gone, live) and self._take_strikes_back(newly_gone) > 1:
            log.warning(
                "Listed targets are coming back gone in bulk, so the origin may be at fault. "
                "Each is rendered again within an hour."
            )

    def _live(self, since: int) -> tuple[_Condition, _Condition]:
        reason, schedule = targets.c.reason, self._schedule
        return (
            self._given(since, schedule.indexable_ms) & reason.is_(None),
            self._given(since, schedule.suppressed_ms) & (reason != GONE),
        )

    def _newly_gone(self, since: int) -> _Condition:
        return self._given(since, self._schedule.gone_ms) & _gone_with(strikes=1)

    def _suspect(self, since: int) -> _Condition:
        shortest, longest = (retry_wait(self._schedule, age) for age in (0, self._now - since))
        return self._given(since, shortest, longest) & _gone_with(strikes=0)

    def _given(self, since: int, wait: int, longest_wait: int | None = None) -> _Condition:
        """Verdicts from `since` on, after which the target is due in `wait`."""
        last_due = self._now + (longest_wait or wait) + _CLOCK_SKEW_MS
        return and_(
            targets.c.site == self._site,
            targets.c.reopened == false(),
            targets.c.due_at.between(since + wait, last_due),
            targets.c.verdict_at >= since,
        )

    def _count(self, verdicts: _Condition, limit: int | None = None) -> int:
        counting = select(func.count()).select_from(_listed(verdicts).limit(limit).subquery())
        return self._connection.execute(counting).scalar_one()

    def _take_strikes_back(self, verdicts: _Condition) -> int:
        # Waiting for a row could deadlock, and whoever holds one is deciding on it anew.
        free = select(targets.c.id).where(verdicts).with_for_update(skip_locked=True)
        taking_back = update(targets).where(targets.c.id.in_(free.correlate(None)))
        due_at = targets.c.verdict_at + retry_wait(self._schedule, 0)
        return self._connection.execute(taking_back.values(strikes=0, due_at=due_at)).rowcount


def _listed(verdicts: _Condition) -> Any:
    return select(targets.c.verdict_at).where(verdicts, is_listed)


def _gone_with(strikes: int) -> _Condition:
    return and_(targets.c.reason == GONE, targets.c.strikes == strikes)
