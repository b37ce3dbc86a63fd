"""Decides when to walk, and opens or shuts the guard by the result."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from ..database.access import Database
from ..errors import SitemapError, StoreError
from ..settings import Settings
from ..support.background import log
from .fingerprint import index_fingerprint
from .lease import Lease
from .listing import Listing
from .walk import Interrupted, Walk, WalkReport

Progress = Callable[[WalkReport], None]

_FIRST_RETRY_MS = 2_000
_WAIT_FOR_OTHER_WALK_S = 900
_PROBLEMS_SHOWN = 10


class Walker:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        now: Callable[[], int],
        on_relisted: Callable[[list[int]], None],
    ) -> None:
        self._settings, self._database, self._now = settings, database, now
        self._on_relisted = on_relisted
        self._fingerprint = index_fingerprint(settings)
        self.stopping = threading.Event()

    def walk_now(self, progress: Progress | None = None) -> WalkReport:
        """Waits for a walk that is under way elsewhere, since that one may have begun too early."""
        if self._settings.sitemaps is None:
            return WalkReport()
        lease = Lease(self._database, self._now)
        give_up_at = time.monotonic() + _WAIT_FOR_OTHER_WALK_S
        try:
            while not lease.acquire(seen := lease.site()):
                if time.monotonic() > give_up_at or self.stopping.wait(0.05):
                    raise SitemapError("Another worker is still walking the sitemaps.")
            report = self._walk(lease, seen, progress)
        except StoreError as error:
            raise SitemapError(f"The sitemaps were not recorded: {error}") from error
        except Interrupted:
            raise SitemapError("The cache was closed during the walk.") from None
        if report.problems:
            raise SitemapError(_describe(report))
        return report

    def walk_if_due(self) -> None:
        lease = Lease(self._database, self._now)
        seen = lease.site()
        if self._is_due(seen) and lease.acquire(seen):
            with contextlib.suppress(Interrupted):
                report = self._walk(lease, seen, None)
                if report.problems:
                    log.warning("%s", _describe(report))

    def _is_due(self, site: Any) -> bool:
        wait_ms = self._settings.sitemap_refresh_ms
        if site.failed_walks and site.loaded != self._fingerprint:
            wait_ms = min(wait_ms, _FIRST_RETRY_MS << min(site.failed_walks - 1, 20))
        # A token without a lease is what a killed walker leaves.
        unfinished = site.attempted != self._fingerprint or site.lease_token != 0
        return unfinished or not 0 <= self._now() - site.walked_at < wait_ms

    def _walk(self, lease: Lease, seen: Any, progress: Progress | None) -> WalkReport:
        try:
            listing = Listing(lease, self._on_relisted)
            walk = self._read_files(lease, listing, progress)
            if (
                walk.report.complete
                and walk.report.files > 1
                and listing.would_unlist(walk.reached)
            ):
                # If the files were regenerated meanwhile, a URL may have moved to one already read.
                changed = walk.report.changed
                lease.next_walk()
                walk = self._read_files(lease, listing, progress)
                walk.report.changed = max(changed, walk.report.changed)
            if walk.report.complete:
                # First, so that workers with other settings shut before their URLs go.
                lease.set(loaded=self._fingerprint)
                listing.sweep(walk.reached)
            elif seen.loaded == self._fingerprint:
                lease.set(loaded=0)
            failed_walks = 0 if walk.report.complete else seen.failed_walks + 1
            lease.set(attempted=self._fingerprint, walked_at=self._now(), failed_walks=failed_walks)
            return walk.report
        finally:
            lease.release()

    def _read_files(self, lease: Lease, listing: Listing, progress: Progress | None) -> Walk:
        walk = Walk(self._settings, lease, listing, self.stopping, progress or (lambda _: None))
        walk.run()
        return walk


def _describe(report: WalkReport) -> str:
    lines = report.problems[:_PROBLEMS_SHOWN]
    if len(report.problems) > len(lines):
        lines.append(f"{len(report.problems) - len(lines):,} more files failed.")
    if not report.complete:
        lines.append("Nothing is answered from storage until every sitemap has been read.")
    return " ".join(lines)
