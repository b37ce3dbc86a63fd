"""The nodes of a store, and which of them holds a key."""

import contextlib
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from ..errors import StoreError
from ..rules.entry import Epoch
from .contract import Server, read
from .node import Node

Result = TypeVar("Result")


class Nodes:
    """A key never moves to another node: the old value would be back when its node returned.

    Each node has its own epoch, so a lookup is one round trip and a lost node costs only its keys.
    """

    def __init__(self, servers: Sequence[Server], prefix: bytes, timeout_s: float) -> None:
        self.prefix = prefix
        # An epoch names the list of nodes that it was made for, since another list moves keys.
        names = sorted(server.name for server in servers) if len(servers) > 1 else []
        layout = blake2b(" ".join(names).encode(), digest_size=4).digest()
        epoch_key = prefix + b":epoch"
        self.all = [Node(n, each, epoch_key, layout, timeout_s) for n, each in enumerate(servers)]
        self._seeded = [(xxh3_64_intdigest(node.name.encode()), node) for node in self.all]
        self.only = None if names else self.all[0]
        self._agreed = False

    def holding(self, key: bytes) -> Node:
        """Rendezvous hashing."""
        if not self._agreed:
            self.agree_on_layout()
        return max(self._seeded, key=lambda seeded: xxh3_64_intdigest(key, seeded[0]))[1]

    def renew_epoch(self, node: Node, unusable: bytes | None) -> Epoch:
        """For a node whose epoch was lost, or is foreign."""
        if unusable is not None:
            self.agree_on_layout()
        return node.run(node.ensure_epoch)

    def agree_on_layout(self) -> None:
        """If any node was last used in another list of nodes, no entry can be trusted."""
        foreign = False
        for node in self.all:
            with contextlib.suppress(StoreError):
                foreign |= node.run(node.is_foreign)
        if foreign:
            with contextlib.suppress(StoreError):
                self.invalidate(insist=False)
        self._agreed = True

    def invalidate(self, insist: bool = True) -> None:
        self._on_each(lambda node: node.send(node.replace_epoch, node.epoch_key, insist))

    def amend(self, change: Callable[[Epoch], Epoch], insist: bool = False) -> tuple[Epoch, Epoch]:
        """Changes every node's epoch. Returns the first one's, as it was and as it is."""

        def amend(node: Node) -> tuple[Epoch, Epoch]:
            if insist:
                node.pool.recover()
            return node.amend(change)

        if insist:
            self.agree_on_layout()
        return self._on_each(amend)[0]

    def epochs(self) -> list[Epoch]:
        """Of the nodes that answer."""
        found = []
        for node in self.all:
            with contextlib.suppress(StoreError):
                found.append(node.epoch_in(*node.run(read, [node.epoch_key])))
        return [epoch for epoch in found if epoch]

    def _on_each(self, work: Callable[[Node], Result]) -> list[Result]:
        """Reaches every node that it can before it raises StoreError."""
        results, failures = [], []
        for node in self.all:
            try:
                results.append(work(node))
            except StoreError as error:
                failures.append(str(error))
        if failures:
            raise StoreError("; ".join(failures))
        return results
