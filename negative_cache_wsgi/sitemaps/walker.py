"""Runs walks under the lease, and opens or shuts the guard by the result."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..database.access import Database
from ..database.schema import sites
from ..errors import SitemapError, StoreError
from ..settings import Settings
from ..support.background import call_within, log
from .lease import LeaseLost, WalkLease
from .listing import Listener, Listing
from .memory import OUTLAST_S, RECALLED, recalled_if
from .schedule import FALSE_STARTS, WalkSchedule
from .sweep import Held, Sweep
from .walk import Interrupted, Walk, WalkReport

Progress = Callable[[WalkReport], None]

_WAIT_FOR_OTHER_WALK_S = 900
_WAIT_AT_EXIT_S = 10
_RELEASE_WAIT_S = 0.5
_PROBLEMS_SHOWN = 10


class Walker:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        now: Callable[[], int],
        on_relisted: Listener[int],
        on_held: Callable[[Held], object] = lambda _: None,
        on_listed: Listener[str] | None = None,
    ) -> None:
        """`on_relisted` gets the IDs of targets that are listed again after having left, and
        `on_held` each mass unlisting that is held back. `on_listed` gets URLs just before they are
        newly listed, so a walk that dies has told of them all. None is called in a transaction.
        """
        self._settings, self._database, self._now = settings, database, now
        self._listeners, self._on_held = (on_relisted, on_listed), on_held
        self._schedule = WalkSchedule(settings)
        self.stopping = threading.Event()

    def walk_now(self, progress: Progress | None = None, accept: bool = False) -> WalkReport:
        """Waits for a walk that is under way elsewhere, since that one may have begun too early.

        `accept` lets a mass unlisting through.
        """
        if self._settings.sitemaps is None:
            return WalkReport()
        lease = WalkLease(self._database, self._now)
        give_up_at = time.monotonic() + _WAIT_FOR_OTHER_WALK_S
        try:
            while not self._acquire(lease, lease.site(), resumes=False):
                if time.monotonic() > give_up_at or self.stopping.wait(0.05):
                    raise SitemapError("Another worker is still walking the sitemaps.")
            report = self._walk(lease, progress or (lambda _: None), accept)
        except StoreError as error:
            raise SitemapError(f"The sitemaps were not recorded: {error}") from error
        except Interrupted:
            raise SitemapError("The cache was closed during the walk.") from None
        if report.problems:
            raise SitemapError(_describe(report))
        return report

    def walk_if_due(self) -> None:
        """Carries on with a walk that another worker left unfinished."""
        lease = WalkLease(self._database, self._now)
        seen = lease.site()
        resumes = self._schedule.is_unfinished(seen)
        if not (self._schedule.is_due(seen, self._now()) and self._acquire(lease, seen, resumes)):
            return
        if resumes and seen.false_starts >= FALSE_STARTS:
            log.warning(
                "%d walks in a row ended before they had read a file. "
                "If workers are replaced that fast, run `sitemaps sync` on a timer.",
                seen.false_starts,
            )
        try:
            with self._handing_over_at_exit(lease, resumes):
                report = self._walk(lease, lambda _: None, accept=False)
        except (Interrupted, LeaseLost):
            if self.stopping.is_set():
                return
            raise
        if report.problems:
            log.warning("%s", _describe(report))
        for warning in report.warnings[:_PROBLEMS_SHOWN]:
            log.warning("%s", warning)

    def _acquire(self, lease: WalkLease, seen: Any, resumes: bool) -> bool:
        return lease.acquire(seen, **self._schedule.beginning(seen, self._now(), resumes))

    @contextlib.contextmanager
    def _handing_over_at_exit(self, lease: WalkLease, resumes: bool) -> Iterator[None]:
        """A server may replace its workers faster than they can read a single file."""
        pid = os.getpid()

        def hand_over() -> None:
            if os.getpid() == pid and not self.stopping.is_set():
                if resumes:
                    lease.advanced.wait(_WAIT_AT_EXIT_S)
                self.stopping.set()
                # Or the next worker would have to wait for the lease to run out.
                with contextlib.suppress(TimeoutError, RuntimeError):
                    call_within(_RELEASE_WAIT_S, "release", lease.release)

        atexit.register(hand_over)
        try:
            yield
        finally:
            atexit.unregister(hand_over)

    def _walk(self, lease: WalkLease, progress: Progress, accept: bool) -> WalkReport:
        try:
            site = lease.site()
            walk = self._look(lease, progress, site.resume_from)
            if (
                walk.report.complete
                and walk.report.files > 1
                and not site.second_look
                and Sweep(lease, walk.reached).would_unlist()
            ):
                # If the files were regenerated meanwhile, a URL may have moved to one already read.
                changed = walk.report.changed
                lease.next_walk(resume_from=lease.walk + 1, second_look=True)
                walk = self._look(lease, progress, lease.walk)
                walk.report.changed = max(changed, walk.report.changed)
            report = walk.report
            if report.complete:
                report.held = Sweep(lease, walk.reached).run(accept, not walk.last_read)
            if lease.site().copy_token == RECALLED:
                if self.stopping.wait(OUTLAST_S):
                    raise Interrupted
                lease.set(copy_token=0)
            failed_walks = site.failed_walks + 1 if walk.last_read or not report.complete else 0
            lease.set(walked_at=self._now(), failed_walks=failed_walks, resume_from=0)
        finally:
            lease.release()
        if report.held:
            log.warning("%s", report.held)
            self._on_held(report.held)
        return report

    def _look(self, lease: WalkLease, progress: Progress, first_walk: int) -> Walk:
        listing, fingerprint = Listing(lease, *self._listeners), self._schedule.fingerprint
        walk = Walk(self._settings, lease, listing, self.stopping, progress, first_walk)
        walk.run()
        if walk.report.complete:
            # Before the sweep, so that workers with other settings shut before their URLs go.
            refreshed_at = min(walk.last_read, default=self._now())
            token = recalled_if(sites.c.loaded != fingerprint)
            lease.set(loaded=fingerprint, refreshed_at=refreshed_at, copy_token=token)
        elif lease.site().loaded == fingerprint:
            lease.set(loaded=0, copy_token=recalled_if())
        return walk


def _describe(report: WalkReport) -> str:
    lines = report.problems[:_PROBLEMS_SHOWN]
    if len(report.problems) > len(lines):
        lines.append(f"{len(report.problems) - len(lines):,} more files failed.")
    if not report.complete:
        lines.append("Nothing is answered from storage until every sitemap has been read.")
    return " ".join(lines)
