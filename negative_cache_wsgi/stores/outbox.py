"""The outbox: drops that a node has missed, kept in the database so that any worker can send them.

The process that owes them may exit before the node is back, or be the only one cut off from it.
The database also remembers each node's serial, for workers that were not there to see it.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, case, delete, func, select, union

from ..database.access import Database, number, overwriting
from ..database.schema import serials
from ..database.schema import unsent_drops as drops
from ..errors import StoreError
from .nodes import Node

MAX_UNSENT = 100_000
_BATCH = 500
_HAS_DROPS = -1


class Outbox:
    """Every method raises StoreError if the database fails."""

    def __init__(self, database: Database, nodes: Sequence[Node]) -> None:
        self._database, self._nodes = database, nodes
        self._saved: dict[Node, dict[bytes, bytes]] = {}
        self._saved_serials = dict.fromkeys(nodes, 0)
        site = number(database.site)
        self._in_site = drops.c.site == site
        self._news_sql = database.sql(
            union(
                select(serials.c.node, serials.c.serial).where(serials.c.site == site),
                select(drops.c.node, number(_HAS_DROPS)).where(self._in_site),
            )
        )

    def poll(self) -> set[Node]:
        """Tells the nodes their serials, and returns those that have drops waiting."""
        if not self._database.is_writable():
            return set()
        waiting = set()
        for index, serial in self._database.query(self._news_sql):
            for node in self._nodes[index : index + 1]:
                node.learn(serial)
                self._saved_serials[node] = max(self._saved_serials[node], serial)
                if serial == _HAS_DROPS:
                    waiting.add(node)
        return waiting

    def save(self) -> None:
        """Adds what this process has come to owe or to know. Usually that is nothing."""
        for node in self._nodes:
            self._save_owed(node)
            if (serial := node.serial) > self._saved_serials[node] and self._database.is_writable():
                self._save_serial(node, serial)
                self._saved_serials[node] = serial

    def taking(self, node: Node) -> Iterator[list[bytes]]:
        """Keys to drop. A batch is forgotten only after the caller has asked for the next."""
        first = select(drops.c.key, drops.c.token).where(*self._of(node)).order_by(drops.c.key)
        while self._database.is_writable() and (batch := self._database.fetch(first.limit(_BATCH))):
            keys, tokens = zip(*batch, strict=True)
            yield [key.encode() for key in keys]
            # A key that was saved meanwhile has a new token, and stays.
            sent = drops.c.key.between(keys[0], keys[-1]), drops.c.token.in_(set(tokens))
            self._database.change(delete(drops).where(*self._of(node), *sent))

    def _save_owed(self, node: Node) -> None:
        owed, saved = node.owed.copy(), self._saved.get(node, {})
        # In one order, so that two workers do not deadlock.
        if keys := sorted(key for key, token in owed.items() if saved.get(key) != token):
            if not self._database.is_writable():
                raise StoreError(f"{self._database.backend.name} is missing, or another user's.")
            with self._database.write() as connection:
                self._add(connection, node, keys)
                count = select(func.count()).where(*self._of(node))
                if connection.execute(count).scalar_one() > MAX_UNSENT:
                    connection.execute(delete(drops).where(*self._of(node)))
                    self._add(connection, node, [node.epoch_key])
        self._saved[node] = owed

    def _save_serial(self, node: Node, serial: int) -> None:
        row = {"site": self._database.site, "node": node.number, "serial": serial}
        higher = {"serial": case((serials.c.serial < serial, serial), else_=serials.c.serial)}
        insert = self._database.backend.insert(serials).values(row)
        self._database.change(overwriting(lambda *_: higher)(insert))

    def _of(self, node: Node) -> tuple[Any, Any]:
        return self._in_site, drops.c.node == node.number

    def _add(self, connection: Connection, node: Node, keys: list[bytes]) -> None:
        token = {"token": secrets.randbits(62)}
        rows = [{"node": node.number, "key": key.decode(), **token} for key in keys]
        self._database.insert_all(connection, drops, rows, overwriting(lambda *_: token))
