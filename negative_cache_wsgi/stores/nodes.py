"""The nodes of a store, which of them holds a key, and each one's epoch."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from xxhash import xxh3_64_intdigest

from ..database.access import Database
from ..errors import StoreError
from ..rules.entry import new_token
from ..settings import Settings
from ..settings.loading import memcached_address
from ..support.pool import Link
from .embedded import EmbeddedItems, Ring
from .items import Found, Items, Probe
from .memcached import MemcachedItems

Node = Link[Items]

_MEMCACHED_CONNECTIONS = 64


class Nodes:
    """A key never moves to another node: the old value would be back when its node returned.

    Each node has its own epoch, so a lookup is one round trip and a lost node costs only its keys.
    """

    def __init__(self, settings: Settings, database: Database, guard: Probe) -> None:
        self.prefix = (
            hashlib.blake2b(settings.namespace.encode(), digest_size=4).hexdigest().encode()
        )
        self.epoch_key = self.prefix + b":epoch"
        timeout_s = settings.store_timeout_ms / 1000

        def node(name: str, connect: Callable[[], Items], limit: int) -> Node:
            # A node that failed may have missed a drop or come back with old data.
            return Link(name, connect, self.replace_epoch, limit, timeout_s)

        # A read of SQLite fits into memcached's round trip. A miss should not load PostgreSQL.
        probe = guard.probe if database.backend.path else None
        addresses = sorted({memcached_address(text) for text in settings.memcached or ()}, key=str)
        self.all = [
            node(
                "memcached " + (at if isinstance(at, str) else f"{at[0]}:{at[1]}"),
                partial(MemcachedItems, at, timeout_s, self.epoch_key, probe),
                _MEMCACHED_CONNECTIONS,
            )
            for at in addresses
        ] or [
            node(
                database.backend.name,
                Ring(database, settings.max_store_bytes, self.epoch_key, guard).connect,
                database.backend.max_request_connections,
            )
        ]
        self.embedded = not addresses
        kind = EmbeddedItems if self.embedded else MemcachedItems
        self.look_up: Callable[[Any, Any], Found] = kind.look_up
        self._seeded = [(xxh3_64_intdigest(each.name.encode()), each) for each in self.all]
        self.only = self.all[0] if len(self.all) == 1 else None
        # An epoch names the list of nodes that it was made for, since another list moves keys.
        names = "" if self.only else " ".join(each.name for each in self.all)
        self.layout = hashlib.blake2b(names.encode(), digest_size=4).digest()
        self.last_good_epoch = self.layout
        self.agreed = self.only is not None

    def holding(self, key: bytes) -> Node:
        """Rendezvous hashing."""
        best, node = -1, self.all[0]
        for seed, candidate in self._seeded:
            score = xxh3_64_intdigest(key, seed)
            if score > best:
                best, node = score, candidate
        return node

    def replace_epoch(self, items: Items, _: None = None) -> bytes:
        epoch = self.layout + new_token()
        items.set(self.epoch_key, epoch)
        return epoch

    def adopt_epoch(self, node: Node, found: bytes | None) -> bytes:
        """The epoch that was found, or a new one if that is lost or foreign."""
        if found is not None:
            if found.startswith(self.layout):
                self.last_good_epoch = found
                return found
            self.agree_on_layout()
        return node.run(self._add_epoch)

    def agree_on_layout(self) -> None:
        """If any node was last used in another list of nodes, no entry can be trusted."""
        foreign = False
        for node in self.all:
            with contextlib.suppress(StoreError):
                epoch = node.run(self._read_epoch)
                foreign |= epoch is not None and not epoch.startswith(self.layout)
        for node in self.all if foreign else ():
            with contextlib.suppress(StoreError):
                node.run(self.replace_epoch)
        self.agreed = True

    def confirm_writes(self) -> None:
        for node in self.all:
            with contextlib.suppress(StoreError):
                node.confirm(self._read_epoch)

    def _read_epoch(self, items: Items, _: None = None) -> bytes | None:
        return items.get(self.epoch_key)

    def _add_epoch(self, items: Items, _: None) -> bytes:
        epoch = self.layout + new_token()
        return epoch if items.add(self.epoch_key, epoch) else self._read_epoch(items) or epoch

    def try_out(self, node: Node) -> str:
        key = b"%s:%s" % (self.prefix, new_token().hex().encode())

        def write_and_swap(items: Items, _: None) -> bool:
            items.set(key, b"written", 60)
            found = items.gets_many((key,))
            return key in found and bool(items.cas(key, b"swapped", found[key][1], 60))

        if not node.run(write_and_swap):
            raise StoreError("It loses writes, or was started with CAS off (-C)")
        return "Wrote, read and swapped an item."

    def invalidate(self) -> None:
        """Reaches every node that it can before it raises."""
        failures = []
        for node in self.all:
            try:
                node.insist(self.replace_epoch)
            except StoreError as error:
                failures.append(str(error))
        if failures:
            raise StoreError("; ".join(failures))
