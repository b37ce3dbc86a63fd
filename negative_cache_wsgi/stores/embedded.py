"""A store in the database, for sites without memcached.

Its size is bounded like a ring buffer's. Each write takes the next position in a count of all
bytes written, and whatever lies more than `max_bytes` behind is deleted. Nothing is ever scanned.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, delete, func, select, update
from xxhash import xxh3_64_intdigest

from ..database.access import Database, number
from ..database.schema import items
from .items import Found, Probe, Wanted

# A row's own overhead, and its index entry.
_ROW_BYTES = 120
# A row may leave as much of its last page empty as it fills.
_HALF_PAGE_BYTES = 2048


class Ring:
    """The statements and the trimming that one process's connections share."""

    def __init__(self, database: Database, max_bytes: int, epoch_key: bytes, guard: Probe) -> None:
        self.database, self._epoch_key = database, epoch_key
        self.trim_every = min(max_bytes // 64, 256 << 10)
        # Trimming at once covers processes that exit before they have written much.
        self.untrimmed = self.trim_every
        keep = max_bytes - max_bytes // 8

        head = select(func.coalesce(func.max(items.c.position), number(0))).scalar_subquery()
        row_id, key, value = (
            bindparam("i", type_=items.c.id.type),
            bindparam("k", type_=items.c.key.type),
            bindparam("v", type_=items.c.value.type),
        )
        position = head + bindparam("size")
        insert = database.backend.insert(items)
        insert = insert.values(id=row_id, key=key, position=position, value=value)
        # Of two keys with one hash, the later evicts the earlier.
        replacing = {name: insert.excluded[name] for name in ("key", "position", "value")}
        at_key = (items.c.id == row_id) & (items.c.key == key)
        sql = database.sql
        record = select(items.c.value).where(at_key)
        epoch = select(items.c.value).where(items.c.id == number(self.row(epoch_key)[0]))
        self.get = sql(record, "i", "k")
        # One statement takes SQLite's locks once, and makes one round trip to PostgreSQL.
        together = select(record.scalar_subquery(), epoch.scalar_subquery(), guard.column)
        self.look_up = sql(together, "i", "k", "path")
        upsert = insert.on_conflict_do_update(index_elements=["id"], set_=replacing)
        self.set = sql(upsert, "i", "k", "size", "v")
        self.add = sql(insert.on_conflict_do_nothing(), "i", "k", "size", "v")
        swap = update(items).values(position=position, value=value)
        self.cas = sql(
            swap.where(at_key, items.c.value == bindparam("old")), "size", "v", "i", "k", "old"
        )
        is_old = items.c.position < head - number(keep // 2)
        self.is_old = sql(select(is_old).where(at_key), "i", "k")
        self.delete = sql(delete(items).where(at_key), "i", "k")
        self.trim = sql(delete(items).where(items.c.position < head - number(keep)))

    def row(self, key: bytes) -> tuple[int, bytearray]:
        """A row's number needs no index, and sqlite3 binds a bytearray faster than bytes."""
        row_id = xxh3_64_intdigest(key) >> 1
        # Out of reach of a URL that was made to have the epoch's hash.
        return ~row_id if key == self._epoch_key else row_id, bytearray(key)

    def connect(self) -> "EmbeddedItems":
        return EmbeddedItems(self)


class EmbeddedItems:
    def __init__(self, ring: Ring) -> None:
        self._ring, self._row = ring, ring.row
        self._connection = ring.database.connect_for_requests()
        self._execute = self._connection.cursor().execute

    def look_up(self, wanted: Wanted) -> Found:
        key, path, _ = wanted
        assert path is not None, "the guard would pass every URL"
        row_id, row_key = self._row(key)
        ((record, epoch, probed),) = self._execute(self._ring.look_up, (row_id, row_key, path))
        return record, epoch, probed, None

    def get(self, key: bytes) -> bytes | None:
        rows = self._execute(self._ring.get, self._row(key)).fetchall()
        return rows[0][0] if rows else None

    def gets_many(self, keys: Sequence[bytes]) -> dict[bytes, tuple[bytes, Any]]:
        return {key: (value, value) for key in keys if (value := self.get(key)) is not None}

    def set(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> bool:
        return self._write(self._ring.set, (*self._row(key), self._size(key, value, expire), value))

    def add(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> bool:
        return self._write(self._ring.add, (*self._row(key), self._size(key, value, expire), value))

    def cas(self, key: bytes, value: bytes, cas: Any, expire: int = 0) -> bool:
        return self._write(
            self._ring.cas, (self._size(key, value, expire), value, *self._row(key), cas)
        )

    def touch(self, key: bytes, expire: int = 0) -> bool:
        """Calls an item in the ring's older half missing, so that it is written anew."""
        rows = self._execute(self._ring.is_old, self._row(key)).fetchall()
        return bool(rows) and not rows[0][0]

    def delete(self, key: bytes) -> None:
        self._change(self._ring.delete, self._row(key))

    def close(self) -> None:
        self._connection.close()

    def _size(self, key: bytes, value: bytes, expire: int) -> int | None:
        """None for an item that never expires, which leaves it without a position."""
        length = len(key) + len(value)
        size = length + min(length, _HALF_PAGE_BYTES) + _ROW_BYTES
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
