"""The store contract in the database, for sites without memcached.

Its size is bounded like a ring buffer's. Each write takes the next position in a count of all
bytes written, and whatever lies more than `max_bytes` behind is deleted. Nothing is ever scanned.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import bindparam, delete, func, select, update
from xxhash import xxh3_64_intdigest

from ..database.access import Database, number
from ..database.schema import items
from .contract import FOREVER, Server

# A row's own overhead, and its index entry.
_ROW_BYTES = 120
# A row may leave as much of its last page empty as it fills.
_HALF_PAGE_BYTES = 2048

_AT_KEY = (items.c.id == bindparam("i")) & (items.c.key == bindparam("k"))


def embedded_server(database: Database, max_bytes: int) -> Server:
    ring, backend = _Ring(database, max_bytes), database.backend
    return Server(
        backend.name,
        lambda: Embedded(database, ring),
        (database.driver_error,),
        backend.max_request_connections,
    )


class _Ring:
    """The statements and the trimming that one process's connections share."""

    def __init__(self, database: Database, max_bytes: int) -> None:
        self.trim_every = min(max_bytes // 64, 256 << 10)
        # Trimming at once covers processes that exit before they have written much.
        self.untrimmed = self.trim_every
        keep, sql = max_bytes - max_bytes // 8, database.sql

        head = select(func.coalesce(func.max(items.c.position), number(0))).scalar_subquery()
        values = {"position": head + bindparam("size"), "value": bindparam("v")}
        insert = database.backend.insert(items)
        insert = insert.values(id=bindparam("i"), key=bindparam("k"), **values)
        # Of two keys with one hash, the later evicts the earlier.
        replacing = {name: insert.excluded[name] for name in ("key", "position", "value")}
        upsert = insert.on_conflict_do_update(index_elements=["id"], set_=replacing)
        swap = update(items).values(values).where(_AT_KEY, items.c.value == bindparam("old"))
        is_young = items.c.position >= head - number(keep // 2)
        self.write = sql(upsert, "i", "k", "size", "v")
        self.offer = sql(insert.on_conflict_do_nothing(), "i", "k", "size", "v")
        self.swap = sql(swap, "size", "v", "i", "k", "old")
        self.is_young = sql(select(items.c.id).where(_AT_KEY, is_young), "i", "k")
        self.remove = sql(delete(items).where(_AT_KEY), "i", "k")
        self.trim = sql(delete(items).where(items.c.position < head - number(keep)))
        value = select(items.c.value).where(_AT_KEY).scalar_subquery
        self.read = cache(lambda n: sql(select(*(value() for _ in range(n))), *("i", "k") * n))


def _row(key: bytes) -> tuple[int, bytearray]:
    """A row's number needs no index, and sqlite3 binds a bytearray faster than bytes."""
    return xxh3_64_intdigest(key) >> 1, bytearray(key)


class Embedded:
    def __init__(self, database: Database, ring: _Ring) -> None:
        self._database, self._ring = database, ring
        self._connection = database.connect_for_requests()
        self._execute = self._connection.cursor().execute

    def identity(self) -> bytes:
        if self._database.backend.path:
            return str(self._database.file_identity()).encode()
        ((started,),) = self._execute("SELECT extract(epoch FROM pg_postmaster_start_time())")
        return str(started).encode()

    def read(self, keys: Sequence[bytes]) -> Sequence[bytes | None]:
        rows: list[Any] = []
        for key in keys:
            rows += _row(key)
        values: Sequence[bytes | None] = self._execute(self._ring.read(len(keys)), rows).fetchone()
        return values

    def write(self, key: bytes, value: bytes, keep_s: int) -> None:
        self._grow(self._ring.write, *_row(key), self._size(key, value, keep_s), value)

    def offer(self, key: bytes, value: bytes, keep_s: int) -> None:
        self._grow(self._ring.offer, *_row(key), self._size(key, value, keep_s), value)

    def swap(self, key: bytes, old: bytes, new: bytes, keep_s: int) -> bool:
        return self._grow(self._ring.swap, self._size(key, new, keep_s), new, *_row(key), old)

    def prolong(self, key: bytes, keep_s: int) -> bool:
        """A value in the ring's older half has to be written anew."""
        return bool(self._execute(self._ring.is_young, _row(key)).fetchall())

    def remove(self, key: bytes) -> None:
        self._change(self._ring.remove, _row(key))

    def close(self) -> None:
        self._connection.close()

    def _size(self, key: bytes, value: bytes, keep_s: int) -> int | None:
        """None leaves the value without a position, so that it is never trimmed."""
        length = len(key) + len(value)
        size = length + min(length, _HALF_PAGE_BYTES) + _ROW_BYTES
        self._ring.untrimmed += size
        return None if keep_s == FOREVER else size

    def _grow(self, statement: str, *values: Any) -> bool:
        ring = self._ring
        written = self._change(statement, values)
        if ring.untrimmed >= ring.trim_every:
            ring.untrimmed = 0
            self._change(ring.trim, ())
        return written

    def _change(self, statement: str, values: tuple[Any, ...]) -> bool:
        database = self._database
        return database.backend.write(self._execute, statement, values, database.request_timeout_s)
