"""Makes a gone target due when there is evidence that its page is back."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from cachetools import FIFOCache
from sqlalchemy import or_, select, update

from ..database.access import Database
from ..database.schema import targets
from ..errors import StoreError
from ..metrics.catalog import REOPEN
from ..metrics.recorder import Metrics
from ..rules.verdicts import GONE
from ..settings import MINUTE_MS, Reopen

_REMEMBERED = 50_000


class Reopener:
    def __init__(
        self, settings: Reopen, database: Database, metrics: Metrics, now: Callable[[], int]
    ) -> None:
        self._settings, self._database, self._metrics, self._now = settings, database, metrics, now
        self._filed_at: deque[int] = deque()
        # A dry run writes nothing, so each worker remembers what it would have filed.
        self._would_have_filed: FIFOCache[str, int] = FIFOCache(_REMEMBERED)
        self._filing = threading.Lock()

    def reopen(self, target: Any, via: str) -> None:
        """`target` is the row of a target that is suppressed as gone."""
        with self._filing:
            outcome = self._file(target, self._now())
        self._metrics.count(REOPEN, outcome, via)

    def relisted(self, target_ids: list[int]) -> None:
        if not target_ids or not self._settings.enabled:
            return
        with self._database.read() as connection:
            gone = select(targets).where(targets.c.id.in_(target_ids), targets.c.reason == GONE)
            rows = connection.execute(gone).all()
        for row in rows:
            self.reopen(row, "sitemap")

    def _file(self, target: Any, now: int) -> str:
        settings = self._settings
        identity = f"{target.path_key} {target.url_key}"
        last = self._would_have_filed.get(identity, target.reopened_at)
        if last is not None and now - last < settings.dedupe_ms:
            return "deduped"
        while self._filed_at and not 0 <= now - self._filed_at[0] < MINUTE_MS:
            self._filed_at.popleft()
        if len(self._filed_at) >= settings.max_per_minute:
            return "capped"
        if settings.dry_run:
            self._would_have_filed[identity] = now
        else:
            try:
                if not self._make_due(target.id, now):
                    return "deduped"
            except StoreError:
                return "error"
        self._filed_at.append(now)
        return "would-file" if settings.dry_run else "filed"

    def _make_due(self, target_id: int, now: int) -> bool:
        """False if another worker came first."""
        last = targets.c.reopened_at
        filing = update(targets).where(
            targets.c.id == target_id,
            targets.c.reason == GONE,
            or_(last.is_(None), last <= now - self._settings.dedupe_ms),
        )
        with self._database.write() as connection:
            filed = connection.execute(filing.values(due_at=now, reopened=True, reopened_at=now))
            return filed.rowcount == 1
