"""The store contract in the database, for sites with no other store. Two rings bound its size."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import bindparam, delete, func, select, update
from xxhash import xxh3_64_intdigest

from ..database.access import Database, number
from ..database.schema import items
from .contract import FOREVER, Item, Server, is_brief, ring_bytes

# A row's own overhead, and its index entry.
_ROW_BYTES = 120
# A row may leave as much of its last page empty as it fills.
_HALF_PAGE_BYTES = 2048
_MAX_BORROWERS = 256

_AT_KEY = (items.c.id == bindparam("i")) & (items.c.key == bindparam("k"))


_BRIEF_START, _RING_POSITIONS = -(2**62), 2**61


def embedded_server(database: Database, max_bytes: int) -> Server:
    backend, sql = database.backend, database.sql
    brief = _Ring(database, _BRIEF_START, ring_bytes(max_bytes, brief=True))
    lasting = _Ring(database, 0, ring_bytes(max_bytes, brief=False))
    value = select(items.c.value).where(_AT_KEY).scalar_subquery
    reading = cache(lambda n: sql(select(*(value() for _ in range(n))), *("i", "k") * n))
    return Server(
        backend.name,
        lambda: Embedded(database, reading, brief, lasting),
        (database.driver_error,),
        _MAX_BORROWERS,
    )


class _Ring:
    """The statements and the trimming that one process's connections share."""

    def __init__(self, database: Database, start: int, max_bytes: int) -> None:
        self.trim_every = min(max_bytes // 64, 256 << 10)
        # Trimming at once covers processes that exit before they have written much.
        self.untrimmed = self.trim_every
        keep, sql = max_bytes - max_bytes // 8, database.sql

        inside = items.c.position.between(number(start), number(start + _RING_POSITIONS))
        last = func.coalesce(func.max(items.c.position), number(start))
        head = select(last).where(inside).correlate(None).scalar_subquery()
        middle, size = head - number(keep // 2), bindparam("size", type_=items.c.position.type)
        old, earlier = items.alias().c, items.alias().c.position
        in_its_ring = earlier.between(
            old.position - number(_RING_POSITIONS), old.position - number(1)
        )
        place_begins = select(func.max(earlier)).where(in_its_ring).scalar_subquery()
        kept = select(old.position).where(
            old.id == bindparam("i"), old.position >= middle, old.position - size >= place_begins
        )
        position = func.coalesce(kept.scalar_subquery(), head + size)
        values = {"position": position, "value": bindparam("v")}
        insert = database.backend.insert(items)
        insert = insert.values(id=bindparam("i"), key=bindparam("k"), **values)
        # Of two keys with one hash, the later evicts the earlier.
        replacing = {name: insert.excluded[name] for name in ("key", "position", "value")}
        upsert = insert.on_conflict_do_update(index_elements=["id"], set_=replacing)
        swap = update(items).values(values).where(_AT_KEY, items.c.value == bindparam("old"))
        placed = "i", "size", "size", "v"
        self.write = sql(upsert, "i", "k", *placed)
        self.offer = sql(insert.on_conflict_do_nothing(), "i", "k", *placed)
        self.swap = sql(swap, *placed, "i", "k", "old")
        self.is_young = sql(select(items.c.id).where(_AT_KEY, items.c.position >= middle), "i", "k")
        self.remove = sql(delete(items).where(_AT_KEY), "i", "k")
        behind = items.c.position.between(number(start), head - number(keep))
        self.trims = [sql(delete(items).where(behind))]
        if not database.backend.path:
            # Writers that overlap take the same place. The head moves on by what they really took.
            since, row = head - number(8 * self.trim_every), items.alias().c
            taken = func.length(row.key) + func.length(row.value)
            taken += func.least(taken, number(_HALF_PAGE_BYTES)) + number(_ROW_BYTES)
            recent = row.position.between(since, head) & (row.position - taken >= since)
            due = since + select(func.sum(taken)).where(recent).scalar_subquery()
            newest = select(row.id).where(row.position == head).limit(number(1)).scalar_subquery()
            moving = update(items).where(items.c.id == newest, items.c.position < due)
            self.trims.insert(0, sql(moving.values(position=due)))


def _row(key: bytes) -> tuple[int, bytearray]:
    """A row's number needs no index, and sqlite3 binds a bytearray faster than bytes."""
    return xxh3_64_intdigest(key) >> 1, bytearray(key)


class Embedded:
    """Borrows one of the database's connections for each statement."""

    def __init__(
        self, database: Database, reading: Callable[[int], str], brief: _Ring, lasting: _Ring
    ) -> None:
        self._database, self._reading = database, reading
        self._brief, self._lasting = brief, lasting
        self._borrow, self._rows = database.pool.attempt, database.backend.rows

    def read(self, keys: Sequence[bytes]) -> Sequence[bytes | None]:
        rows: list[Any] = []
        for key in keys:
            rows += _row(key)
        statement = self._reading(len(keys)), rows
        values: Sequence[bytes | None] = self._borrow(self._rows, statement)[0]
        return values

    def write(self, key: bytes, value: bytes, keep_s: int) -> None:
        ring, placed = self._make_room(key, value, keep_s)
        self._change(ring.write, (*_row(key), *placed))

    def write_all(self, items: Sequence[Item]) -> None:
        # PostgreSQL makes them one transaction. In this order, no two of those deadlock.
        writes = [(item[0], *self._make_room(*item)) for item in sorted(items)]
        statements = [(ring.write, (*_row(key), *placed)) for key, ring, placed in writes]
        self._borrow(self._database.backend.change, statements)

    def offer(self, key: bytes, value: bytes, keep_s: int) -> None:
        ring, placed = self._make_room(key, value, keep_s)
        self._change(ring.offer, (*_row(key), *placed))

    def swap(self, key: bytes, old: bytes, new: bytes, keep_s: int) -> bool:
        ring, placed = self._make_room(key, new, keep_s)
        return self._change(ring.swap, (*placed, *_row(key), old))

    def prolong(self, key: bytes, keep_s: int) -> bool:
        """A value in its ring's older half has to be written anew."""
        return bool(self._borrow(self._rows, (self._ring(keep_s).is_young, _row(key))))

    def remove(self, key: bytes) -> None:
        self._change(self._lasting.remove, _row(key))

    def close(self) -> None:
        """It holds nothing."""

    def _ring(self, keep_s: int) -> _Ring:
        return self._brief if is_brief(keep_s) else self._lasting

    def _make_room(self, key: bytes, value: bytes, keep_s: int) -> tuple[_Ring, tuple[Any, ...]]:
        """A size of None leaves the value without a position, so that it is never trimmed."""
        ring, length = self._ring(keep_s), len(key) + len(value)
        size = length + min(length, _HALF_PAGE_BYTES) + _ROW_BYTES
        ring.untrimmed += size
        if ring.untrimmed >= ring.trim_every:
            ring.untrimmed = 0
            for trim in ring.trims:
                self._change(trim, ())
        counted = None if keep_s == FOREVER else size
        return ring, (_row(key)[0], counted, counted, value)

    def _change(self, statement: str, values: tuple[Any, ...]) -> bool:
        return self._borrow(self._database.backend.change, [(statement, values)])
