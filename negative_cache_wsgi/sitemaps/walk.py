"""One look at every file: from the configured ones, through their indexes, into the listing."""

from __future__ import annotations

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import SitemapError
from ..request.routes import Routes
from ..settings import HOUR_MS, Settings
from ..support.redaction import printable, redact
from . import locations
from .contents import MAX_FILES, Contents
from .lease import WalkLease
from .listing import Listing, files_of
from .locations import Missing, Refused, Stored, location_key
from .parse import parse
from .schedule import routes_fingerprint
from .sweep import Held

if TYPE_CHECKING:
    from .fetch import Download

MAX_INDEX_LEVELS = 5


@dataclass
class WalkReport:
    files: int = 0
    changed: int = 0
    urls: int = 0
    # Every file has been read at some time, so the guard may open.
    complete: bool = True
    problems: list[str] = field(default_factory=list)
    # Files that were read, but may not guard what their author meant them to.
    warnings: list[str] = field(default_factory=list)
    held: Held | None = None

    def __str__(self) -> str:
        return f"URLs listed: {self.urls:,}. Files: {self.files:,} ({self.changed:,} changed)."


class Interrupted(Exception):
    """The cache is closing."""


class _File(NamedTuple):
    location: Stored
    level: int = 0
    parent: str = ""  # the nearest file above it whose location is known


class Walk:
    def __init__(
        self,
        settings: Settings,
        lease: WalkLease,
        listing: Listing,
        stopping: threading.Event,
        progress: Callable[[WalkReport], None],
        first_walk: int,
    ) -> None:
        """Files that were checked since `first_walk`, by a worker that ended, are passed over."""
        self._settings, self._lease, self._listing = settings, lease, listing
        self._stopping, self._progress, self._first_walk = stopping, progress, first_walk
        self._routes = Routes(settings.routes)
        self._keyed_for = routes_fingerprint(settings)
        self._known = files_of(lease.database)
        self._checked = 0
        self.report = WalkReport()
        self.reached: set[int] = set()
        # When each file that failed now was last read.
        self.last_read: list[int] = []

    def run(self) -> None:
        configured = {location_key(each): each for each in self._settings.sitemaps or ()}
        waiting = deque(map(_File, configured.values()))
        self.reached.update(configured)
        while waiting:
            file = waiting.popleft()
            children = self._visit(file)
            # Long runs of rows are written faster, but the last worker did not last so long.
            if self._first_walk < self._lease.walk:
                self._save()
            self.report.files += 1
            self._progress(self.report)
            waiting.extend(self._admit(file, children))
        self._save()

    def _save(self) -> None:
        self._listing.flush()
        if self._checked:
            self._lease.note_progress()

    def _admit(self, parent: _File, children: Sequence[Stored]) -> list[_File]:
        """The children that are new to this walk, and that it may read."""
        index = parent.location if isinstance(parent.location, str) else parent.parent
        if children and parent.level >= MAX_INDEX_LEVELS:
            self._fail(index, f"is an index more than {MAX_INDEX_LEVELS} levels deep")
            return []
        admitted = []
        for child in children:
            if isinstance(child, str):
                if locations.is_remote(index) and not locations.is_remote(child):
                    # No crawler can read it either, so it does not hold the guard shut.
                    fault = f"names '{redact(child)[:200]}', which is not an http(s) URL"
                    self._fail(index, fault, shuts=False)
                    continue
                child = locations.with_user_of(index, child)
            if len(self.reached) >= MAX_FILES:
                self._fail(index, f"takes the walk past {MAX_FILES:,} files")
                break
            if location_key(child) not in self.reached:
                self.reached.add(location_key(child))
                admitted.append(_File(child, parent.level + 1, index))
        return admitted

    def _visit(self, file: _File) -> Sequence[Stored]:
        """Returns the file's children: those of its last reading, if it is unchanged or fails."""
        self._pause()
        location, known = file.location, self._known.get(location_key(file.location))
        # A reading under other ignore_params put its URLs under other keys.
        usable = known if known and known.read_in and known.keyed_for == self._keyed_for else None
        children: list[Stored] = json.loads(known.child_files) if known else []
        # The locations that were not stored can come only from the file itself.
        is_whole = all(isinstance(child, str) for child in children)
        is_done = usable is not None and self._was_just_checked(usable)
        if isinstance(location, int):
            # Its index failed, and has been reported.
            self.report.complete &= usable is not None
        elif not (is_done and is_whole):
            try:
                read = self._check(location, file.parent, usable if is_whole else None)
                self._checked += not is_done
                if read is not None:
                    return read
            except SitemapError as error:
                self._give_up(file, error, known, usable is not None)
        if known:
            self._count(location, known.pages, known.warning)
        return children

    def _was_just_checked(self, known: Any) -> bool:
        recent_ms = max(self._settings.sitemap_refresh_ms, HOUR_MS)
        is_recent = self._lease.now() - known.checked_at < recent_ms
        return bool(known.digest and known.checked_in >= self._first_walk and is_recent)

    def _check(self, location: str, index: str, last: Any) -> list[str] | None:
        """Returns the file's children, or None if it is as in the `last` reading."""
        try:
            return self._fetch(location, location, last)
        except Refused:
            # Not at first: the index's query may choose a page, rather than hold a token.
            if (with_token := locations.with_query_of(index, location)) == location:
                raise
            return self._fetch(location, with_token, last)

    def _fetch(self, location: str, url: str, last: Any) -> list[str] | None:
        from .fetch import fetch  # Only a process that walks pays for importing requests.

        digest = last.digest if last else None
        etag, modified = (last.etag, last.modified) if digest else (None, None)
        with fetch(self._settings.home.sitemaps, url, etag, modified) as download:
            if download is not None:
                if download.digest != digest:
                    return self._read(location, download)
                etag, modified = download.etag, download.modified
        self._listing.finish_file(last.id, {"etag": etag, "modified": modified})
        return None

    def _read(self, location: str, download: Download) -> list[str]:
        known = self._known.get(location_key(location))
        file_id = self._listing.begin_file(location_key(location), known)
        site = self._lease.database.site
        contents = Contents(site, self._routes, file_id, location, download.url)
        for batch in parse(download.file):
            self._listing.add(contents.take(batch))
            self._pause()
        if contents.named and not contents.pages:
            raise SitemapError("lists no http(s) URL")
        # WordPress gives whole sitemaps a 404. Under any other error, some URLs may be missing.
        fault = download.fault
        if fault and not (isinstance(fault, Missing) and (contents.pages or contents.children)):
            raise fault
        values = {
            "etag": download.etag,
            "modified": download.modified,
            "digest": download.digest,
            "keyed_for": self._keyed_for,
            "child_files": json.dumps([locations.to_store(each) for each in contents.children]),
            "pages": contents.pages,
            "warning": contents.warning,
            "read_in": self._lease.walk,
        }
        self._listing.finish_file(file_id, values, contents.hosts)
        before = (known.digest, known.keyed_for) if known else None
        self.report.changed += before != (download.digest, self._keyed_for)
        self._count(location, contents.pages, contents.warning)
        return list(contents.children)

    def _count(self, location: Stored, pages: int, warning: str | None) -> None:
        self.report.urls += pages
        if warning and isinstance(location, str):
            self.report.warnings.append(f"{redact(location)} {warning}.")

    def _give_up(self, file: _File, error: SitemapError, known: Any, is_usable: bool) -> None:
        fault = str(error)
        if known and known.pages:
            fault += f". Its {known.pages:,} URLs from the last walk stay listed"
        excused = file.level > 0 and isinstance(error, Missing)
        self._fail(str(file.location), fault, shuts=not (is_usable or excused))
        if is_usable and not excused:
            self.last_read.append(known.checked_at)

    def _pause(self) -> None:
        """Hands the GIL to requests."""
        if self._stopping.is_set():
            raise Interrupted
        time.sleep(0)

    def _fail(self, location: str, predicate: str, shuts: bool = True) -> None:
        self.report.problems.append(f"{redact(location)[:500]} {printable(predicate)}.")
        self.report.complete &= not shuts
