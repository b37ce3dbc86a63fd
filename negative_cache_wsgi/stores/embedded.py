"""A store in the database, for sites without memcached.

Its size is bounded like a ring buffer's. Each write takes the next position in a count of all
bytes written, and whatever lies more than `max_bytes` behind is deleted. Nothing is ever scanned.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, delete, func, select, update

from ..database.access import Database, number
from ..database.schema import items
from .items import Found, Probe, Wanted

# A row's key and its two index entries.
_ROW_BYTES = 150
# A row may leave as much of its last page empty as it fills.
_HALF_PAGE_BYTES = 2048


class Ring:
    """The statements and the trimming that one process's connections share."""

    def __init__(self, database: Database, max_bytes: int, guard: Probe) -> None:
        self.database, self.guard = database, guard
        self.trim_every = min(max_bytes // 64, 256 << 10)
        # Trimming at once covers processes that exit before they have written much.
        self.untrimmed = self.trim_every
        keep = max_bytes - max_bytes // 8

        head = select(func.coalesce(func.max(items.c.position), number(0))).scalar_subquery()
        key, value = (
            bindparam("k", type_=items.c.key.type),
            bindparam("v", type_=items.c.value.type),
        )
        position = head + bindparam("size")
        insert = database.backend.insert(items).values(key=key, position=position, value=value)
        replacing = {"position": insert.excluded.position, "value": insert.excluded.value}
        at_key = items.c.key == key
        sql = database.sql
        record, epoch = (
            select(items.c.value).where(items.c.key == bindparam(name)) for name in ("k", "epoch")
        )
        self.get = sql(record, "k")
        # One statement takes SQLite's locks once, and makes one round trip to PostgreSQL.
        together = select(*(part.scalar_subquery() for part in (record, epoch, guard.query)))
        self.look_up = sql(together, "k", "epoch", "path")
        upsert = insert.on_conflict_do_update(index_elements=["key"], set_=replacing)
        self.set = sql(upsert, "k", "size", "v")
        self.add = sql(insert.on_conflict_do_nothing(), "k", "size", "v")
        swap = update(items).values(position=position, value=value)
        self.cas = sql(
            swap.where(at_key, items.c.value == bindparam("old")), "size", "v", "k", "old"
        )
        self.is_old = sql(select(items.c.position < head - number(keep // 2)).where(at_key), "k")
        self.delete = sql(delete(items).where(at_key), "k")
        self.trim = sql(delete(items).where(items.c.position < head - number(keep)))

    def connect(self) -> "EmbeddedItems":
        return EmbeddedItems(self)


class EmbeddedItems:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._connection = ring.database.connect_for_requests()
        self._execute = self._connection.cursor().execute

    def look_up(self, wanted: Wanted) -> Found:
        key, epoch_key, resource = wanted
        ring = self._ring
        (found,) = self._execute(ring.look_up, (key, epoch_key, ring.guard.key(resource)))
        return found  # type: ignore[no-any-return]

    def get(self, key: bytes) -> bytes | None:
        rows = self._execute(self._ring.get, (key,)).fetchall()
        return rows[0][0] if rows else None

    def gets_many(self, keys: Sequence[bytes]) -> dict[bytes, tuple[bytes, Any]]:
        return {key: (value, value) for key in keys if (value := self.get(key)) is not None}

    def set(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> bool:
        return self._write(self._ring.set, (key, self._size(value, expire), value))

    def add(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> bool:
        return self._write(self._ring.add, (key, self._size(value, expire), value))

    def cas(self, key: bytes, value: bytes, cas: Any, expire: int = 0) -> bool:
        return self._write(self._ring.cas, (self._size(value, expire), value, key, cas))

    def touch(self, key: bytes, expire: int = 0) -> bool:
        """Calls an item in the ring's older half missing, so that it is written anew."""
        rows = self._execute(self._ring.is_old, (key,)).fetchall()
        return bool(rows) and not rows[0][0]

    def delete(self, key: bytes) -> None:
        self._change(self._ring.delete, (key,))

    def close(self) -> None:
        self._connection.close()

    def _size(self, value: bytes, expire: int) -> int | None:
        """None for an item that never expires, which leaves it without a position."""
        size = len(value) + min(len(value), _HALF_PAGE_BYTES) + _ROW_BYTES
        self._ring.untrimmed += size
        return size if expire else None

    def _write(self, statement: str, values: tuple[Any, ...]) -> bool:
        ring = self._ring
        written = self._change(statement, values)
        if ring.untrimmed >= ring.trim_every:
            ring.untrimmed = 0
            self._change(ring.trim, ())
        return written

    def _change(self, statement: str, values: tuple[Any, ...]) -> bool:
        database = self._ring.database
        return database.backend.write(self._execute, statement, values, database.request_timeout_s)
