"""The end of a walk: unlists the URLs that it did not find, unless they are too many.

Each statement is about one file or one slice of it, so that none grows with the site.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Select,
    case,
    delete,
    false,
    func,
    select,
    update,
)

from ..database.access import Database
from ..database.schema import hosts, is_listed, listings, sitemap_files, sites, targets
from ..settings import DAY_MS
from .lease import WalkLease
from .listing import files_of, slices, update_file

# A mass unlisting is more often a broken deploy than the truth, so it is held back.
_HOLD_MS = DAY_MS
_MIN_HELD_URLS = 20
_KEEP_UNRENDERED_MS = 30 * DAY_MS
# What stands for a file that nothing names any more: it is empty, and must be read if it returns.
_AS_IF_EMPTY = {"digest": None, "keyed_for": 0, "pages": 0, "child_files": "[]"}


@dataclass(frozen=True)
class Held:
    """URLs that the sitemaps have stopped listing, and that are still guarded."""

    count: int
    since: float  # seconds since 1970, as from `time.time()`

    def __str__(self) -> str:
        since = datetime.fromtimestamp(self.since, timezone.utc)
        return (
            f"The sitemaps have lost most of their URLs ({self.count:,}) since "
            f"{since:%Y-%m-%d %H:%M} UTC. Those stay guarded until walks have agreed for a day. "
            "If they are really gone, run `sitemaps sync --accept`."
        )


def held_unlisting(database: Database) -> Held | None:
    """What the last walk held back. Raises StoreError if the database fails."""
    query = select(sites.c.held_urls, sites.c.held_since).where(sites.c.id == database.site)
    ((count, since_ms),) = database.fetch(query)
    return Held(count, since_ms / 1000) if count else None


class Sweep:
    def __init__(self, lease: WalkLease, reached: Collection[int]) -> None:
        """`reached` has the keys of the files that the walk came to."""
        self._lease, self._database = lease, lease.database
        self._among = lease.database.backend.among
        self._files = list(files_of(self._database).values())
        self._unreached = [file.id for file in self._files if file.location_key not in reached]

    def would_unlist(self) -> bool:
        return bool(self._unreached or self._missing(self._unswept()))

    def run(self, accept: bool, read_every_file: bool) -> Held | None:
        for file_id in self._unreached:
            with self._lease.write() as connection:
                update_file(connection, file_id, {**_AS_IF_EMPTY, "read_in": self._lease.walk})
        self._files = list(files_of(self._database).values())
        losing = self._missing(self._unswept())
        # A walk that failed to read a file has not agreed to anything.
        if read_every_file:
            self._unlist_what_was_held_for_a_day(losing)
        if not accept and (leaving := self._too_many_leaving(losing)):
            return self._hold(losing, leaving)
        for file in losing:
            self._unlist(file)
        for file in self._unswept():
            with self._lease.write() as connection:
                named_before = hosts.c.file_id == file.id, hosts.c.walk < file.read_in
                connection.execute(delete(hosts).where(*named_before))
                update_file(connection, file.id, {"swept_in": file.read_in})
        for file_id in self._unreached:
            with self._lease.write() as connection:
                connection.execute(delete(sitemap_files).where(sitemap_files.c.id == file_id))
        self._lease.set(swept_in=self._lease.walk, held_urls=0, held_since=0)
        self._forget_unrendered()
        return None

    def _unlist_what_was_held_for_a_day(self, losing: list[Any]) -> None:
        is_agreed = listings.c.missed_at <= self._lease.now() - _HOLD_MS
        if agreed := self._missing(losing, is_agreed):
            self._lease.set(swept_in=self._lease.walk)
            for file in agreed:
                self._unlist(file, is_agreed)

    def _too_many_leaving(self, losing: list[Any]) -> int:
        """How many targets would be unlisted, if that is a mass unlisting, and else 0.

        What a broken deploy has added since the last sweep neither hides a loss nor is one.
        """
        swept_in, missed = self._lease.site().swept_in, Counter[str]()
        for file in losing:
            for fate, count in self._lease.read(_fates_of_missed(file, swept_in)):
                missed[fate] += count
        lost, stayed = missed["lost"], set[int]()
        for file in self._files:
            if missed["moved"] + len(stayed) >= lost:
                break
            found = listings.c.walk >= file.read_in, listings.c.added_in <= swept_in
            stayed.update(self._read(_targets_in(file, *found).limit(lost)))
        is_empty = not any(file.pages for file in self._files)
        kept = missed["moved"] + len(stayed)
        is_mass = lost > kept and (not kept or lost >= _MIN_HELD_URLS)
        return lost + missed["withdrawn"] if is_empty or is_mass else 0

    def _hold(self, losing: list[Any], count: int) -> Held:
        since = now = self._lease.now()
        for file in losing:
            for some in slices(self._read(_missed_in(file, listings.c.missed_at.is_(None)))):
                with self._lease.write() as connection:
                    marking = update(listings).where(*self._listings_of(file, some))
                    connection.execute(marking.values(missed_at=now))
            (first,) = self._read(
                _missed_in(file).with_only_columns(func.min(listings.c.missed_at))
            )
            since = min(since, first or now)
        self._lease.set(held_urls=count, held_since=since)
        return Held(count, since / 1000)

    def _unlist(self, file: Any, *conditions: ColumnElement[bool]) -> None:
        for some in slices(self._read(_missed_in(file, *conditions))):
            with self._lease.write() as connection:
                connection.execute(delete(listings).where(*self._listings_of(file, some)))
                leaving = update(targets).where(self._among(targets.c.id, some), ~is_listed)
                connection.execute(leaving.values(left_at=self._lease.now()))

    def _forget_unrendered(self) -> None:
        """Keeps the table from growing with every URL ever listed, where no target worker runs."""
        long_gone = (
            targets.c.left_at < self._lease.now() - _KEEP_UNRENDERED_MS,
            targets.c.verdict_at.is_(None),
            # "+ 0" keeps the planner on the index of left_at.
            targets.c.site + 0 == self._database.site,
        )
        for some in slices(self._read(select(targets.c.id).where(*long_gone))):
            with self._lease.write() as connection:
                these = self._among(targets.c.id, some)
                connection.execute(delete(targets).where(these, *long_gone))

    def _unswept(self) -> list[Any]:
        return [file for file in self._files if file.swept_in != file.read_in]

    def _missing(self, files: list[Any], *conditions: ColumnElement[bool]) -> list[Any]:
        """The files that have stopped listing some URL."""
        return [file for file in files if self._read(_missed_in(file, *conditions).limit(1))]

    def _listings_of(self, file: Any, target_ids: Sequence[int]) -> tuple[ColumnElement[bool], ...]:
        return listings.c.file_id == file.id, self._among(listings.c.target_id, target_ids)

    def _read(self, column: Select[Any]) -> Sequence[Any]:
        return [value for (value,) in self._lease.read(column)]


def _targets_in(file: Any, *conditions: ColumnElement[bool]) -> Select[Any]:
    return select(listings.c.target_id).where(listings.c.file_id == file.id, *conditions)


def _missed_in(file: Any, *conditions: ColumnElement[bool]) -> Select[Any]:
    return _targets_in(file, listings.c.walk < file.read_in, *conditions)


def _fates_of_missed(file: Any, swept_in: int) -> Executable:
    """Counts the targets that a file has stopped listing, by what their rows in all files say."""
    row = listings.alias()
    read_in = select(sitemap_files.c.read_in).where(sitemap_files.c.id == row.c.file_id)
    is_found = case(
        (row.c.file_id == file.id, false()), else_=row.c.walk >= read_in.scalar_subquery()
    )
    is_old = row.c.added_in <= swept_in
    fate = case(
        (_in_any_row(is_found & is_old), "stayed"),
        (_in_any_row(is_found) & _in_any_row(is_old), "moved"),
        (_in_any_row(is_found), "new"),
        (_in_any_row(is_old), "lost"),
        else_="withdrawn",  # it has come and gone since the last sweep
    )
    fates = (
        _missed_in(file, row.c.target_id == listings.c.target_id)
        .with_only_columns(fate.label("fate"))
        .group_by(listings.c.target_id)
        # Once, though several files may miss it.
        .having(~_in_any_row((row.c.file_id < file.id) & ~is_found))
        .subquery()
    )
    return select(fates.c.fate, func.count()).group_by(fates.c.fate)


def _in_any_row(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return func.count().filter(condition) > 0
