"""Reads and writes each URL's record, so that no stale write wins."""

from __future__ import annotations

import contextlib
from binascii import b2a_base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..request.page import Page
from ..rules.entry import Change, Epoch, Record
from ..rules.history import emptied
from .contract import Connection, NoRoom, must_write, read
from .formats import decode_record, encode, new_token
from .node import Node
from .nodes import Nodes

if TYPE_CHECKING:
    from .unsent import UnsentDrops

_ATTEMPTS = 5
_DIGEST_CHARACTERS = 24
_KEYS_AT_ONCE = 32
_NO_RECORD = Record(b"")


class Reading(Struct, gc=False):
    """What a request found in the store. Its later writes count only while that still stands."""

    node: Node
    key: bytes
    epoch: Epoch
    record: Record | None
    key_is_free: bool


class Records:
    """Every method raises StoreError if its node fails."""

    def __init__(self, nodes: Nodes, unsent: UnsentDrops, keep_s: Callable[[Record], int]) -> None:
        self._nodes, self._unsent, self._keep_s = nodes, unsent, keep_s

    def place(self, page: Page) -> tuple[Node, bytes]:
        nodes, digest = self._nodes, blake2b((page.origin + page.resource).encode()).digest()
        key = nodes.prefix + b2a_base64(digest)[:_DIGEST_CHARACTERS]
        return nodes.only or nodes.holding(key), key

    def read(self, page: Page) -> Reading:
        node, key = self.place(page)
        if node.owed and (key in node.owed or node.epoch_key in node.owed):
            raise StoreError(f"{node.name} has yet to receive this page's drop")
        if (node.may_be_behind or node.pool.down) and self._is_behind(node):
            raise StoreError(f"{node.name} has yet to receive the drops that it missed")
        stored, stored_epoch = node.run(read, (key, node.epoch_key))
        epoch = node.epoch_in(stored_epoch) or self._nodes.renew_epoch(node, stored_epoch)
        return Reading(node, key, epoch, decode_record(stored), stored is None)

    def read_many(self, pages: Iterable[Page]) -> Iterator[tuple[Page, Record | None]]:
        """Leaves out the pages whose node fails."""
        by_node = defaultdict(list)
        for page in pages:
            node, key = self.place(page)
            by_node[node].append((key, page))
        for node, placed in by_node.items():
            with contextlib.suppress(StoreError):
                for start in range(0, len(placed), _KEYS_AT_ONCE):
                    keys, some = zip(*placed[start : start + _KEYS_AT_ONCE], strict=True)
                    yield from zip(some, map(decode_record, node.run(read, keys)), strict=True)

    def reserve(self, reading: Reading) -> None:
        """Call before asking the origin: gives a URL without a record a generation to write to."""

        def write(connection: Connection, _: None) -> Record:
            if not reading.key_is_free:
                return self._begin(connection, reading.key, _NO_RECORD)
            # If another request's offer wins, this one's write is refused later.
            record = Record(new_token())
            connection.offer(reading.key, encode(record), self._keep_s(record))
            return record

        if reading.record is None:
            reading.record = reading.node.run(write)

    def update(self, reading: Reading, change: Change) -> bool:
        """False if the page was dropped or invalidated since the reading, or `change` declined."""

        def while_unchanged(record: Record, epoch: Epoch | None) -> Record | None:
            before = reading.record
            if before is None or record.generation != before.generation:
                return None
            return change(record) if epoch and epoch.token == reading.epoch.token else None

        return bool(self._swap(reading.node, reading.key, while_unchanged))

    def amend(self, reading: Reading, change: Change) -> None:
        """For a change that is right whatever has happened to the record since the reading."""
        self._swap(reading.node, reading.key, lambda record, _: change(record))

    def supersede(self, page: Page, change: Change) -> bool:
        """Changes the record as it is now, and starts a generation. False if `change` declined.

        If that cannot be done, the page is dropped.
        """

        def anew(record: Record, _: Epoch | None) -> Record | None:
            changed = change(record)
            return changed and replace(changed, generation=new_token())

        with contextlib.suppress(StoreError):
            if (done := self._swap(*self.place(page), anew)) is not None:
                return done
        self.drop(page)
        return True

    def drop(
        self, page: Page, what_stays: Callable[[Record], Record] = emptied, insist: bool = False
    ) -> bool:
        """Starts a generation without entries. Says whether the page had any."""
        node, key = self.place(page)
        return bool(node.send(partial(self._drop, what_stays=what_stays), key, insist))

    def send_unsent(self, node: Node) -> None:
        """The drops that any process has left in the database."""
        for key in self._unsent.taking(node):
            node.run(node.replace_epoch if key == node.epoch_key else self._drop, key)

    def purge(self, pages: Iterable[Page], insist: bool) -> bool:
        """Whether any had an entry. It drops all that it can before it raises."""
        found, failure = False, None
        if insist:
            self._nodes.agree_on_layout()
        for page in pages:
            try:
                found |= self.drop(page, insist=insist and failure is None)
            except StoreError as error:
                failure = failure or error
        if failure:
            raise failure
        return found

    def _is_behind(self, node: Node) -> bool:
        node.run(lambda *_: None)  # Raises unless it is back.
        # While the database fails, the guard lets nothing answer.
        with contextlib.suppress(StoreError):
            node.may_be_behind = self._unsent.any_for(node)
            return node.may_be_behind
        return False

    def _drop(
        self, connection: Connection, key: bytes, what_stays: Callable[[Record], Record] = emptied
    ) -> bool:
        # As it is now: during a render, other requests may have added to its history.
        record = decode_record(*connection.read([key])) or _NO_RECORD
        self._begin(connection, key, what_stays(record))
        return bool(record.entries)

    def _begin(self, connection: Connection, key: bytes, record: Record) -> Record:
        record = replace(record, generation=new_token())
        must_write(connection, key, encode(record), self._keep_s(record))
        return record

    def _swap(
        self, node: Node, key: bytes, change: Callable[[Record, Epoch | None], Record | None]
    ) -> bool | None:
        """False if there is no record or `change` declined, and None if it could not be written."""

        def swap(connection: Connection, _: None) -> bool | None:
            for _attempt in range(_ATTEMPTS):
                stored, epoch = connection.read((key, node.epoch_key))
                record = decode_record(stored)
                record = record and change(record, node.epoch_in(epoch))
                if stored is None or record is None:
                    return False
                if connection.swap(key, stored, encode(record), self._keep_s(record)):
                    return True
            return None

        try:
            return node.run(swap)
        except NoRoom:
            return None
