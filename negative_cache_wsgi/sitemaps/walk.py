"""One walk: from the configured files, through their indexes, into the listing."""

import json
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin

from ..database.keys import target_keys, text_key
from ..errors import SitemapError
from ..request.routes import Routes
from ..request.urls import redact, split_url
from ..settings import Settings
from .fetch import Download, Fetcher, Missing
from .fingerprint import routes_fingerprint
from .lease import Lease
from .listing import Listed, Listing
from .parse import parse

MAX_INDEX_LEVELS = 5
MAX_FILES = 100_000


@dataclass
class WalkReport:
    files: int = 0
    changed: int = 0
    urls: int = 0
    # Every file has been read at some time, so the guard may open.
    complete: bool = True
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"URLs listed: {self.urls:,}. Files: {self.files:,} ({self.changed:,} changed)."


class Interrupted(Exception):
    """The cache is closing."""


def _is_remote(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


class Walk:
    def __init__(
        self,
        settings: Settings,
        lease: Lease,
        listing: Listing,
        stopping: threading.Event,
        progress: Callable[[WalkReport], None],
    ) -> None:
        self._settings, self._lease, self._listing = settings, lease, listing
        self._stopping, self._progress = stopping, progress
        self._routes = Routes(settings.routes)
        self._keyed_for = routes_fingerprint(settings)
        self._known = listing.files()
        self.report = WalkReport()
        self.reached: set[int] = set()

    def run(self) -> None:
        waiting = deque((location, 0) for location in dict.fromkeys(self._settings.sitemaps or ()))
        self.reached.update(text_key(location) for location, _ in waiting)
        with Fetcher(self._settings.home.sitemaps) as fetcher:
            while waiting:
                location, level = waiting.popleft()
                children = self._visit(fetcher, location, level)
                self.report.files += 1
                self._progress(self.report)
                waiting.extend(
                    (child, level + 1) for child in self._admit(location, level, children)
                )
        self._listing.flush()

    def _admit(self, parent: str, level: int, children: list[str]) -> list[str]:
        """The children that are new to this walk, and that it may read."""
        if children and level >= MAX_INDEX_LEVELS:
            self._fail(parent, f"is an index more than {MAX_INDEX_LEVELS} levels deep")
            return []
        admitted = []
        for child in children:
            if _is_remote(parent) and not _is_remote(child):
                # No crawler can read it either, so it does not hold the guard shut.
                self._fail(parent, f"names {child!r}, which is not an http(s) URL", shuts=False)
            elif len(self.reached) >= MAX_FILES:
                self._fail(parent, f"takes the walk past {MAX_FILES:,} files")
                break
            elif text_key(child) not in self.reached:
                self.reached.add(text_key(child))
                admitted.append(child)
        return admitted

    def _visit(self, fetcher: Fetcher, location: str, level: int) -> list[str]:
        """Returns the file's children: those of its last reading, if it is unchanged or fails."""
        self._pause()
        known = self._known.get(text_key(location))
        # A reading under other ignore_params put its URLs under other keys.
        usable = known is not None and known.read_in > 0 and known.keyed_for == self._keyed_for
        digest = known.digest if known and usable else None
        etag, modified = (known.etag, known.modified) if known and digest else (None, None)
        try:
            with fetcher.open(location, etag, modified) as download:
                if download is not None:
                    if not known or download.digest != digest:
                        return self._read(location, known, download)
                    if (download.etag, download.modified) != (etag, modified):
                        validators = {"etag": download.etag, "modified": download.modified}
                        self._listing.finish_file(known.id, validators)
        except SitemapError as error:
            kept = (
                f". Its {known.pages:,} URLs from the last walk stay listed"
                if known and known.pages
                else ""
            )
            excused = level > 0 and isinstance(error, Missing)
            self._fail(location, f"{error}{kept}", shuts=not (usable or excused))
        if known is None:
            return []
        self.report.urls += known.pages
        return list(json.loads(known.children))

    def _read(self, location: str, known: Any, download: Download) -> list[str]:
        file_id = self._listing.begin_file(text_key(location), known)
        base = download.url if _is_remote(location) else None
        pages, named, host_keys = 0, 0, set()
        children: dict[str, None] = {}
        for batch in parse(download.file):
            rows = self._rows(batch.pages, base, file_id)
            self._listing.add(rows)
            host_keys.update([row[1] for row in rows])
            pages, named = pages + len(rows), named + len(batch.pages)
            children.update(
                dict.fromkeys(_resolve(child, base, location) for child in batch.children)
            )
            if len(children) > MAX_FILES:
                raise SitemapError(f"names more than {MAX_FILES:,} sitemaps")
            self._pause()
        if named and not pages:
            raise SitemapError("lists no http(s) URL")
        values = {
            "etag": download.etag,
            "modified": download.modified,
            "digest": download.digest,
            "keyed_for": self._keyed_for,
            "children": json.dumps(list(children)),
            "pages": pages,
            "read_in": self._lease.walk,
        }
        self._listing.finish_file(file_id, values, host_keys)
        self.report.changed += 1
        self.report.urls += pages
        return list(children)

    def _rows(self, pages: list[str], base: str | None, file_id: int) -> list[Listed]:
        site, without_ignored = self._lease.database.site, self._routes.without_ignored
        rows = []
        for url in pages:
            try:
                origin, host, resource = split_url(url)
            except ValueError:
                if base is None and "://" not in url:
                    raise SitemapError(
                        f"lists {url[:200]!r}, which is not an absolute URL"
                    ) from None
                try:
                    origin, host, resource = split_url(urljoin(base or "", url))
                except ValueError:
                    continue  # No request that the cache looks up has such a URL.
            rows.append((*target_keys(site, origin, host, without_ignored(resource)), file_id))
        return rows

    def _pause(self) -> None:
        """Hands the GIL to requests."""
        if self._stopping.is_set():
            raise Interrupted
        time.sleep(0)

    def _fail(self, location: str, predicate: str, shuts: bool = True) -> None:
        self.report.problems.append(f"{redact(location)} {predicate}.")
        self.report.complete &= not shuts


def _resolve(child: str, base: str | None, parent: str) -> str:
    if "://" in child:
        return child
    if base is None:
        return os.path.normpath(
            os.path.join(os.path.dirname(parent.removeprefix("file://")), child)
        )
    try:
        return urljoin(base, child)
    except ValueError:
        return child
