"""Reads and writes each URL's record, so that no stale write wins."""

import contextlib
from binascii import b2a_base64
from collections.abc import Callable, Iterable
from hashlib import blake2b

from msgspec import Struct

from ..errors import StoreError
from ..request.page import Page
from ..rules.entry import Change, Entry, Epoch, Record
from .contract import Connection, NoRoom
from .formats import decode_record, encode, new_token
from .node import Node
from .nodes import Nodes

# A record without entries only has to outlast the origin requests under way.
_KEEP_EMPTY_S = 3600
_ATTEMPTS = 5
_DIGEST_CHARACTERS = 24


class Reading(Struct, gc=False):
    """What a request found in the store. Its later writes count only while that still stands."""

    node: Node
    key: bytes
    epoch: Epoch
    record: Record | None
    key_is_free: bool


class Records:
    """Every method raises StoreError if its node fails."""

    def __init__(self, nodes: Nodes, keep_s: int) -> None:
        self._nodes, self._keep_s = nodes, keep_s

    def place(self, page: Page) -> tuple[Node, bytes]:
        nodes, digest = self._nodes, blake2b((page.origin + page.resource).encode()).digest()
        key = nodes.prefix + b2a_base64(digest)[:_DIGEST_CHARACTERS]
        return nodes.only or nodes.holding(key), key

    def read(self, page: Page) -> Reading:
        node, key = self.place(page)
        if node.owed and (key in node.owed or node.epoch_key in node.owed):
            raise StoreError(f"{node.name} has yet to receive this page's drop")
        stored, stored_epoch = node.run(_read, (key, node.epoch_key))
        epoch = node.epoch_in(stored_epoch) or self._nodes.renew_epoch(node, stored_epoch)
        return Reading(node, key, epoch, decode_record(stored), stored is None)

    def reserve(self, reading: Reading) -> None:
        """Call before asking the origin: gives a URL without a record a generation to write to."""
        if reading.record is None:
            reading.record = reading.node.run(
                _offer_empty if reading.key_is_free else _empty, reading.key
            )

    def update(self, reading: Reading, change: Change) -> bool:
        """False if the page was dropped or invalidated since the reading, or `change` declined."""

        def while_unchanged(record: Record, epoch: Epoch | None) -> Record | None:
            before = reading.record
            if before is None or record.generation != before.generation or epoch != reading.epoch:
                return None
            entries = change(record.entries)
            return None if entries is None else Record(record.generation, entries)

        return self._swap(reading, while_unchanged)

    def supersede(self, reading: Reading, change: Callable[[Entry], Entry]) -> None:
        """Changes every entry and starts a generation, whatever was written since the reading."""

        def anew(record: Record, _: Epoch | None) -> Record:
            return Record(new_token(), [change(entry) for entry in record.entries])

        with contextlib.suppress(StoreError):
            if self._swap(reading, anew):
                return
        reading.node.send(_empty, reading.key)

    def drop(self, page: Page) -> None:
        node, key = self.place(page)
        node.send(_empty, key)

    def purge(self, pages: Iterable[Page], insist: bool) -> bool:
        """Whether any had an entry. It drops all that it can before it raises."""
        found, failure = False, None
        if insist:
            self._nodes.agree_on_layout()
        for node, key in map(self.place, pages):
            try:
                found |= bool(node.send(_purge, key, insist and failure is None))
            except StoreError as error:
                failure = failure or error
        if failure:
            raise failure
        return found

    def _swap(
        self, reading: Reading, replace: Callable[[Record, Epoch | None], Record | None]
    ) -> bool:
        node, key = reading.node, reading.key

        def swap(connection: Connection, _: None) -> bool:
            for _attempt in range(_ATTEMPTS):
                stored, epoch = connection.read((key, node.epoch_key))
                record = decode_record(stored)
                record = record and replace(record, node.epoch_in(epoch))
                if stored is None or record is None:
                    return False
                if connection.swap(key, stored, encode(record), self._keep_s):
                    return True
            return False

        try:
            return node.run(swap)
        except NoRoom:
            return False


def _read(connection: Connection, keys: tuple[bytes, ...]) -> Iterable[bytes | None]:
    return connection.read(keys)


def _offer_empty(connection: Connection, key: bytes) -> Record:
    # If another request's offer won, this one's write is refused later.
    record = Record(new_token())
    connection.offer(key, encode(record), _KEEP_EMPTY_S)
    return record


def _empty(connection: Connection, key: bytes) -> Record:
    record = Record(new_token())
    try:
        connection.write(key, encode(record), _KEEP_EMPTY_S)
    except NoRoom:
        raise StoreError("it is full, and evicts nothing") from None
    return record


def _purge(connection: Connection, key: bytes) -> bool:
    record = decode_record(*connection.read([key]))
    _empty(connection, key)
    return bool(record and record.entries)
