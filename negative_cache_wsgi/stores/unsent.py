"""Drops that a node has missed, kept in the database so that any worker can send them.

The process that owes them may exit before the node is back, or be the only one cut off from it.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exists, func, select

from ..database.access import Database, number
from ..database.schema import unsent_drops as drops
from ..errors import StoreError
from .node import Drop, Node

MAX_UNSENT = 100_000
_BATCH = 500


class UnsentDrops:
    """Every method raises StoreError if the database fails."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._saved: dict[Node, dict[bytes, Drop]] = {}
        self._in_site = drops.c.site == number(database.site)
        of_node = exists().where(self._in_site, drops.c.node == bindparam("node"))
        self._any_sql = database.sql(select(of_node), "node")

    def save(self, node: Node) -> None:
        """Adds what this process has come to owe since the last call."""
        owed, saved = node.owed.copy(), self._saved.get(node, {})
        # In one order, so that two workers do not deadlock.
        if keys := sorted(key for key, drop in owed.items() if saved.get(key) is not drop):
            if not self._database.is_writable():
                raise StoreError(f"{self._database.backend.name} is missing, or another user's.")
            with self._database.write() as connection:
                self._add(connection, node, keys)
                count = select(func.count()).where(*self._of(node))
                if connection.execute(count).scalar_one() > MAX_UNSENT:
                    connection.execute(delete(drops).where(*self._of(node)))
                    self._add(connection, node, [node.epoch_key])
        self._saved[node] = owed

    def any_for(self, node: Node) -> bool:
        """For a request, so it waits no longer than the guard would."""
        rows = self._database.query(self._any_sql, (node.number,))
        return bool(rows[0][0])

    def taking(self, node: Node) -> Iterator[bytes]:
        """The keys to drop. One is forgotten only after the caller has asked for the next."""
        while self._database.is_writable() and (batch := self._batch(node)):
            keys, tokens = zip(*batch, strict=True)
            yield from (key.encode() for key in keys)
            # A key that was saved meanwhile has a new token, and stays.
            sent = drops.c.key.between(keys[0], keys[-1]), drops.c.token.in_(set(tokens))
            with self._database.write() as connection:
                connection.execute(delete(drops).where(*self._of(node), *sent))

    def _of(self, node: Node) -> tuple[Any, Any]:
        return self._in_site, drops.c.node == node.number

    def _batch(self, node: Node) -> Sequence[Any]:
        of_node = select(drops.c.key, drops.c.token).where(*self._of(node))
        with self._database.read() as connection:
            return connection.execute(of_node.order_by(drops.c.key).limit(_BATCH)).all()

    def _add(self, connection: Connection, node: Node, keys: list[bytes]) -> None:
        token = {"token": secrets.randbits(62)}
        row = {"site": self._database.site, "node": node.number, **token}
        self._database.insert_all(
            connection,
            drops,
            [{**row, "key": key.decode()} for key in keys],
            lambda insert: insert.on_conflict_do_update(
                index_elements=list(drops.primary_key), set_=token
            ),
        )
