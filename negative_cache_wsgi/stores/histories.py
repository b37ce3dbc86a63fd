"""A copy of each dead page's history in the database, for when the store has lost its record."""

import threading
from collections.abc import Callable, Sequence

from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, case, delete, func, select
from xxhash import xxh3_64_intdigest

from ..database.access import Database, number, overwriting
from ..database.schema import histories
from ..metrics.upkeep import in_batches, taking_turns
from ..rules.entry import History
from ..rules.history import merged
from ..rules.windows import REMEMBERED_MS

MAX_HISTORIES = 1_000_000
MAX_UNSAVED = 50_000
_COUNTS_PER_FILL = 100
_NONE = History()
_row = histories.c
_FIELDS = [_row[name] for name in History.__struct_fields__]


class Histories:
    """By the key of the page's record. Its methods raise StoreError if the database fails."""

    def __init__(self, database: Database, now: Callable[[], int]) -> None:
        self._database, self._now = database, now
        self._in_site = _row.site == number(database.site)
        of_page = select(*_FIELDS).where(self._in_site, _row.page_key == bindparam("key"))
        self._get_sql = database.sql(of_page, "key")
        self._unsaved: dict[int, History] = {}
        self._noting, self._saving = threading.Lock(), threading.Lock()
        self._added = MAX_HISTORIES  # since the rows were last counted

    def get(self, key: bytes) -> History:
        page_key = _page_key(key)
        unsaved = self._unsaved.get(page_key, _NONE)
        rows = self._database.query(self._get_sql, (page_key,))
        saved = History(*rows[0]) if rows else _NONE
        is_forgotten = saved.dead_at and self._now() - saved.dead_at > REMEMBERED_MS
        return unsaved if is_forgotten else merged(unsaved, saved)

    def note(self, key: bytes, history: History) -> None:
        """To be saved with the next batch. News that a page was found is shed last."""
        page_key, room = _page_key(key), MAX_UNSAVED * (1 if history.dead_since else 2)
        with self._noting:
            before = self._unsaved.get(page_key)
            if before or len(self._unsaved) < room:
                self._unsaved[page_key] = merged(history, before) if before else history

    def save(self) -> None:
        with self._saving:
            if not (self._unsaved and self._database.is_writable()):
                return
            for batch in in_batches(list(self._unsaved.copy().items())):
                self._save(dict(batch))
                with self._noting:
                    for page_key, history in batch:
                        if self._unsaved[page_key] is history:
                            del self._unsaved[page_key]
            if self._added * _COUNTS_PER_FILL >= MAX_HISTORIES:
                self._trim()

    def _save(self, batch: dict[int, History]) -> None:
        # Most are of live pages, which matter only if they have been dead.
        keys = {key for key, it in batch.items() if it.dead_at or it.predicted}
        if others := [key for key in batch if key not in keys]:
            with self._database.read() as connection:
                keys.update(k for k, it in self._read(connection, others).items() if it.dead_since)
        if not keys:
            return
        with taking_turns(self._database) as connection:
            saved = self._read(connection, list(keys))
            rows = [{"page_key": k, **asdict(merged(batch[k], saved.get(k, _NONE)))} for k in keys]
            replacing = overwriting(lambda _, new: {it.name: new[it.name] for it in _FIELDS})
            self._database.insert_all(connection, histories, rows, replacing)
        self._added += len(keys) - len(saved)

    def _read(self, connection: Connection, keys: Sequence[int]) -> dict[int, History]:
        query = select(_row.page_key, *_FIELDS).where(self._in_site, _row.page_key.in_(keys))
        return {key: History(*fields) for key, *fields in connection.execute(query)}

    def _trim(self) -> None:
        """The shortest time dead goes first, and of those the newest: a flood pushes out itself."""
        is_kept = (_row.dead_since > 0) & (_row.dead_at >= self._now() - REMEMBERED_MS)
        time_dead = case((is_kept, _row.dead_at - _row.dead_since), else_=-1)
        keys = select(_row.page_key).where(self._in_site).order_by(time_dead, _row.dead_at.desc())
        with self._database.read() as connection:
            rows = connection.execute(select(func.count()).where(self._in_site)).scalar_one()
            excess = rows - MAX_HISTORIES + MAX_HISTORIES // 10
            doomed = list(connection.scalars(keys.limit(excess))) if rows > MAX_HISTORIES else []
        for some in in_batches(doomed):
            with taking_turns(self._database) as connection:
                connection.execute(delete(histories).where(self._in_site, _row.page_key.in_(some)))
        self._added = 0


def _page_key(key: bytes) -> int:
    return xxh3_64_intdigest(key) >> 1
