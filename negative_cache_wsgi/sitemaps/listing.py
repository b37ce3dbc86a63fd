"""Writes what a walk finds. It only adds until `sweep`, so the guard never opens for a moment."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    MetaData,
    Table,
    Text,
    delete,
    literal,
    select,
    true,
    update,
)
from sqlalchemy.schema import CreateTable

from ..database.keys import KEY_COLUMNS, TARGET_COLUMNS
from ..database.schema import hosts, is_listed, listings, sitemap_files, targets
from ..settings import DAY_MS
from .lease import Lease

Item = TypeVar("Item")
# A target's three keys, its URL, and the file that lists it.
Listed = tuple[int, int, int, str, int]

# Rows are sorted in large runs, so that each short transaction touches few pages of the index.
_RUN_ROWS = 100_000
_RUN_CHARACTERS = 16 << 20
_TRANSACTION_ROWS = 5_000
_KEEP_UNRENDERED_MS = 30 * DAY_MS

_staged = Table(
    "negative_cache_staged",
    MetaData(),
    *(Column(name, BigInteger) for name in KEY_COLUMNS),
    Column("url", Text),
    Column("file_id", BigInteger),
    prefixes=["TEMPORARY"],
)
_staged_target = (
    select(targets.c.id)
    .where(*(targets.c[key] == _staged.c[key] for key in KEY_COLUMNS))
    .correlate(_staged)
    .scalar_subquery()
)


def _slices(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    for start in range(0, len(items), _TRANSACTION_ROWS):
        yield items[start : start + _TRANSACTION_ROWS]
        # Lets other writers, and other greenlets, have a turn.
        time.sleep(0.003)


class Listing:
    def __init__(self, lease: Lease, on_relisted: Callable[[list[int]], None]) -> None:
        self._lease, self._on_relisted = lease, on_relisted
        self._site, self._insert = lease.database.site, lease.database.backend.insert
        self._rows: set[Listed] = set()
        self._characters = 0
        self._finished: list[tuple[int, dict[str, Any], Collection[int]]] = []

    def files(self) -> dict[int, Any]:
        """The files of earlier walks, by the key of their location."""
        with self._lease.database.read() as connection:
            rows = connection.execute(
                select(sitemap_files).where(sitemap_files.c.site == self._site)
            )
            return {row.location_key: row for row in rows}

    def begin_file(self, location_key: int, known: Any) -> int:
        with self._lease.write() as connection:
            if known is None:
                new = sitemap_files.insert().values(site=self._site, location_key=location_key)
                return int(connection.execute(new.returning(sitemap_files.c.id)).scalar_one())
            _update_file(connection, known.id, {"digest": None})
            return int(known.id)

    def add(self, rows: list[Listed]) -> None:
        self._rows.update(rows)
        self._characters += sum([len(row[3]) for row in rows])
        if len(self._rows) >= _RUN_ROWS or self._characters >= _RUN_CHARACTERS:
            self.flush()

    def finish_file(
        self, file_id: int, values: dict[str, Any], host_keys: Collection[int] = ()
    ) -> None:
        """Takes effect once the file's rows are written."""
        self._finished.append((file_id, values, host_keys))

    def flush(self) -> None:
        rows, self._rows, self._characters = sorted(self._rows, key=lambda row: row[0]), set(), 0
        for some in _slices(rows):
            with self._lease.write() as connection:
                relisted = self._list(connection, some)
            self._on_relisted(relisted)
        if len(rows) >= _TRANSACTION_ROWS:
            with self._lease.write() as connection:
                self._lease.database.backend.analyse(connection, targets, listings)
        finished, self._finished = self._finished, []
        for file_id, values, host_keys in finished:
            with self._lease.write() as connection:
                _update_file(connection, file_id, values)
                named = [
                    {"site": self._site, "host_key": key, "file_id": file_id} for key in host_keys
                ]
                if named:
                    connection.execute(
                        self._stamping(hosts, self._insert(hosts).values(walk=self._lease.walk)),
                        named,
                    )

    def would_unlist(self, reached: Collection[int]) -> bool:
        for location_key, file in self.files().items():
            if location_key not in reached:
                return True
            if file.swept_in != file.read_in:
                with self._lease.database.read() as connection:
                    if connection.scalar(_not_found_since(file.id, file.read_in).limit(1)):
                        return True
        return False

    def sweep(self, reached: Collection[int]) -> None:
        """Unlists what left each file, and all of the files that nothing names any more."""
        for location_key, file in self.files().items():
            if location_key not in reached:
                with self._lease.write() as connection:
                    _update_file(connection, file.id, {"digest": None, "read_in": 0})
                self._unlist(file.id, self._lease.walk + 1)
                with self._lease.write() as connection:
                    connection.execute(delete(sitemap_files).where(sitemap_files.c.id == file.id))
            elif file.swept_in != file.read_in:
                self._unlist(file.id, file.read_in)
        self._forget_unrendered()

    def _list(self, connection: Connection, rows: Sequence[Listed]) -> list[int]:
        """Returns the targets that are listed again after having left."""
        connection.execute(CreateTable(_staged, if_not_exists=True))
        # One statement: executemany would win back the GIL for each row, with the database locked.
        one_row = f"({','.join([self._lease.database.backend.placeholder] * len(_staged.c))})"
        connection.exec_driver_sql(
            f"INSERT INTO {_staged.name} VALUES {','.join([one_row] * len(rows))}",
            tuple(chain.from_iterable(rows)),
        )
        site, now, walk = (
            literal(n, BigInteger) for n in (self._site, self._lease.now(), self._lease.walk)
        )
        # SQLite needs a WHERE between a SELECT and ON CONFLICT.
        new = select(*(_staged.c[key] for key in TARGET_COLUMNS), site, now).where(true())
        adding = self._insert(targets).from_select([*TARGET_COLUMNS, "site", "due_at"], new)
        added = connection.execute(
            adding.on_conflict_do_nothing().execution_options(preserve_rowcount=True)
        ).rowcount
        pairs = select(_staged_target, _staged.c.file_id, walk).select_from(_staged).where(true())
        connection.execute(
            self._stamping(listings, self._insert(listings).from_select(list(listings.c), pairs))
        )
        relisted: list[int] = []
        if added < len(rows):
            left = _staged_target.element.where(targets.c.left_at.is_not(None)).scalar_subquery()  # type: ignore[attr-defined]
            relisted = list(set(connection.scalars(select(left).select_from(_staged))) - {None})
        if relisted:
            connection.execute(
                update(targets).where(targets.c.id.in_(relisted)).values(left_at=None)
            )
        connection.execute(delete(_staged))
        return relisted

    def _stamping(self, table: Table, insert: Any) -> Any:
        stamp = {"walk": self._lease.walk}
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=stamp)

    def _unlist(self, file_id: int, before_walk: int) -> None:
        in_file = listings.c.file_id == file_id
        with self._lease.database.read() as connection:
            left = connection.scalars(_not_found_since(file_id, before_walk)).all()
        for some in _slices(left):
            with self._lease.write() as connection:
                connection.execute(delete(listings).where(in_file, listings.c.target_id.in_(some)))
                leaving = update(targets).where(targets.c.id.in_(some), ~is_listed)
                connection.execute(leaving.values(left_at=self._lease.now()))
        with self._lease.write() as connection:
            connection.execute(
                delete(hosts).where(hosts.c.file_id == file_id, hosts.c.walk < before_walk)
            )
            _update_file(connection, file_id, {"swept_in": before_walk})

    def _forget_unrendered(self) -> None:
        """Keeps the table from growing with every URL ever listed, where no target worker runs."""
        long_gone = (
            targets.c.left_at < self._lease.now() - _KEEP_UNRENDERED_MS,
            targets.c.verdict_at.is_(None),
            targets.c.site + 0 == self._site,  # "+ 0" keeps the planner on the index of left_at
        )
        with self._lease.database.read() as connection:
            forgotten = connection.scalars(select(targets.c.id).where(*long_gone)).all()
        for some in _slices(forgotten):
            with self._lease.write() as connection:
                connection.execute(delete(targets).where(targets.c.id.in_(some), *long_gone))


def _not_found_since(file_id: int, walk: int) -> Any:
    return select(listings.c.target_id).where(listings.c.file_id == file_id, listings.c.walk < walk)


def _update_file(connection: Connection, file_id: int, values: dict[str, Any]) -> None:
    connection.execute(update(sitemap_files).where(sitemap_files.c.id == file_id).values(values))
