"""Writes what a walk finds. It only adds, so the guard never opens for a moment."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    MetaData,
    Table,
    Text,
    case,
    exists,
    func,
    literal,
    select,
    true,
    update,
)

from ..database.access import Database, overwriting
from ..database.keys import KEY_COLUMNS, TARGET_COLUMNS, short_key
from ..database.schema import hosts, is_listed, listings, sitemap_files, sites, targets
from ..request.urls import split_url
from .hosts import UNKNOWN_HOST, is_local
from .lease import WalkLease
from .memory import recalled_if

Item = TypeVar("Item")
Listener = Callable[[list[Item]], object]
# A target's three keys, its URL, and the file that lists it.
Listed = tuple[int, int, int, str, int]
# A file's ID, the new values of its row, and the hosts of its URLs.
Finished = tuple[int, dict[str, Any], Collection[str]]

# Rows are sorted in large runs, so that each short transaction touches few pages of the index.
_RUN_ROWS = 100_000
_RUN_CHARACTERS = 16 << 20
_TRANSACTION_ROWS = 5_000
_TRANSACTION_FILES = 200
_NEVER = 253_370_764_800_000  # the year 9999

_staged = Table(
    "negative_cache_found",
    MetaData(),
    *(Column(name, BigInteger) for name in KEY_COLUMNS),
    Column("url", Text),
    Column("file_id", BigInteger),
    prefixes=["TEMPORARY"],
)
_target = (
    select(targets.c.id)
    .where(*(targets.c[key] == _staged.c[key] for key in KEY_COLUMNS))
    .correlate(_staged)
)
_staged_target = _target.scalar_subquery()
_new_urls = select(_staged.c.url).where(~exists().where(listings.c.target_id == _staged_target))
_left_target = _target.where(targets.c.left_at.is_not(None)).scalar_subquery()
_returning = select(_left_target).select_from(_staged).where(_left_target.is_not(None)).distinct()


def slices(items: Sequence[Item], size: int | None = None) -> Iterator[Sequence[Item]]:
    """One transaction's worth at a time."""
    size = size or _TRANSACTION_ROWS
    for start in range(0, len(items), size):
        yield items[start : start + size]
        # Lets other writers, and other greenlets, have a turn.
        time.sleep(0.003)


def files_of(database: Database) -> dict[int, Any]:
    """The files of earlier walks, by the key of their location."""
    rows = database.fetch(select(sitemap_files).where(sitemap_files.c.site == database.site))
    return {row.location_key: row for row in rows}


def update_file(connection: Connection, file_id: int, values: dict[str, Any]) -> None:
    connection.execute(update(sitemap_files).where(sitemap_files.c.id == file_id), values)


class Listing:
    def __init__(
        self, lease: WalkLease, on_relisted: Listener[int], on_listed: Listener[str] | None
    ) -> None:
        self._lease, self._on_relisted, self._on_listed = lease, on_relisted, on_listed
        self._site, self._backend = lease.database.site, lease.database.backend
        self._rows: set[Listed] = set()
        self._characters = self._written = self._analysed_at = 0
        self._finished: list[Finished] = []

    def begin_file(self, location_key: int, known: Any) -> int:
        with self._lease.write() as connection:
            if known is None:
                new = sitemap_files.insert().values(site=self._site, location_key=location_key)
                key: Any = connection.execute(new).inserted_primary_key
                return int(key.id)
            update_file(connection, known.id, {"digest": None})
            return int(known.id)

    def add(self, rows: list[Listed]) -> None:
        self._rows.update(rows)
        self._characters += sum([len(row[3]) for row in rows])
        if len(self._rows) >= _RUN_ROWS or self._characters >= _RUN_CHARACTERS:
            self.flush()

    def finish_file(
        self, file_id: int, values: dict[str, Any], named: Collection[str] = ()
    ) -> None:
        """Takes effect once the file's rows are written. `named` has the hosts of its URLs."""
        checked = {"checked_in": self._lease.walk, "checked_at": self._lease.now()}
        self._finished.append((file_id, {**values, **checked}, named))

    def flush(self) -> None:
        rows, self._rows, self._characters = sorted(self._rows, key=lambda row: row[0]), set(), 0
        finished, self._finished = self._finished, []
        for some in slices(rows):
            if self._on_listed and (new := self._not_listed(some)):
                self._on_listed(new)
            with self._lease.write() as connection:
                relisted = self._list(connection, some)
            self._on_relisted(relisted)
        self._written += len(rows)
        if self._written >= max(_TRANSACTION_ROWS, 2 * self._analysed_at):
            self._analysed_at = self._written
            with self._lease.write() as connection:
                self._backend.analyse(connection, targets, listings)
        for files in slices(finished, _TRANSACTION_FILES):
            with self._lease.write() as connection:
                for file_id, values, named in files:
                    update_file(connection, file_id, values)
                    self._name_hosts(connection, file_id, named)

    def _name_hosts(self, connection: Connection, file_id: int, named: Collection[str]) -> None:
        ours = {"file_id": file_id, "walk": self._lease.walk}
        rows = [{"host_key": short_key(it), "is_local": is_local(it), **ours} for it in named]
        self._lease.database.insert_all(connection, hosts, rows, _renewing("walk", "is_local"))

    def _not_listed(self, rows: Sequence[Listed]) -> list[str]:
        with self._lease.write() as connection:
            self._backend.stage(connection, _staged, rows)
            return list(connection.scalars(_new_urls.distinct()))

    def _list(self, connection: Connection, rows: Sequence[Listed]) -> list[int]:
        """Returns the targets that are listed again after having left."""
        self._backend.stage(connection, _staged, rows)
        site, now, walk = (
            literal(n, BigInteger) for n in (self._site, self._lease.now(), self._lease.walk)
        )
        is_renderable = _staged.c.host_key != short_key(UNKNOWN_HOST)
        due_at = case((is_renderable, now), else_=literal(_NEVER, BigInteger))
        # SQLite needs a WHERE between a SELECT and ON CONFLICT.
        new = select(*(_staged.c[key] for key in TARGET_COLUMNS), site, due_at).where(true())
        adding = self._backend.insert(targets).from_select([*TARGET_COLUMNS, "site", "due_at"], new)
        connection.execute(adding.on_conflict_do_nothing(index_elements=KEY_COLUMNS))
        token = recalled_if(_new_urls.exists())
        connection.execute(update(sites).where(sites.c.id == self._site).values(copy_token=token))
        pairs = select(_staged_target, _staged.c.file_id, walk, walk.label("added_in"))
        pairing = self._backend.insert(listings).from_select(
            ["target_id", "file_id", "walk", "added_in"], pairs.select_from(_staged).where(true())
        )
        connection.execute(_renewing("walk", "missed_at")(pairing))
        relisted = list(connection.scalars(_returning))
        if relisted:
            back = update(targets).where(self._backend.among(targets.c.id, relisted))
            connection.execute(back.values(left_at=None))
        return relisted


def _renewing(*names: str) -> Callable[[Any], Any]:
    return overwriting(lambda _, new: {name: new[name] for name in names})


def listed_origins(database: Database, limit: int) -> list[str]:
    """One for each host that the sitemaps name. Hosts are stored as numbers, but URLs are not."""
    in_a_file = (
        select(hosts.c.host_key, func.min(hosts.c.file_id))
        .where(hosts.c.site == database.site)
        .group_by(hosts.c.host_key)
    )
    listed = select(targets.c.url).join(listings, listings.c.target_id == targets.c.id).limit(1)
    with database.read() as connection:
        urls = [
            connection.scalar(listed.where(listings.c.file_id == file, targets.c.host_key == host))
            for host, file in connection.execute(in_a_file.limit(limit)).all()
        ]
    return [split_url(url)[0] for url in urls if url]


def some_listed(database: Database) -> list[str]:
    listed = select(targets.c.url).where(targets.c.site == database.site, is_listed)
    with database.read() as connection:
        return list(connection.scalars(listed.limit(1000)))
