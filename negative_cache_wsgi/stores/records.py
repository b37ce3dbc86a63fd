"""Reads and writes each URL's record, so that no stale write wins and no drop is lost."""

from __future__ import annotations

import contextlib
from binascii import b2a_base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..request.page import Page
from ..request.urls import in_order
from ..rules.entry import Ban, Change, Epoch, History, Record
from ..rules.history import merged, purged
from .contract import Connection, NoRoom, must_write, read
from .formats import decode_record, encode, new_token
from .nodes import Node, Nodes

if TYPE_CHECKING:
    from .histories import Histories
    from .outbox import Outbox

_ATTEMPTS = 5
_DIGEST_CHARACTERS = 24
_KEYS_AT_ONCE = 256
_NO_RECORD = Record(b"")

WhatStays = Callable[[Record], Record]


class Reading(Struct, gc=False):
    """What a request found in the store. Its later writes count only while that still stands."""

    node: Node
    key: bytes
    epoch: Epoch
    record: Record | None
    stored: bytes | None  # as this request last read or wrote it, which saves a swap its read


class Records(Struct):
    """Every method raises StoreError if its node fails. A drop or a ban is then sent later."""

    nodes: Nodes
    outbox: Outbox
    histories: Histories
    keep_s: Callable[[Record], int]
    now: Callable[[], int]

    def place(self, page: Page) -> tuple[Node, bytes]:
        """Every order of a query's parameters has the same record, so that one drop covers all."""
        return self._place(page.origin + in_order(page.resource))

    def read(self, page: Page) -> Reading:
        node, key = self.place(page)
        if node.owed or ((node.may_be_behind or node.pool.down) and self._is_behind(node)):
            raise StoreError(f"{node.name} has yet to receive the drops that it missed")
        (stored, _), (_, epoch) = node.read(key)
        return Reading(node, key, epoch, decode_record(stored), stored)

    def read_many(self, node: Node, pages: Sequence[Page]) -> Iterator[tuple[Page, Record | None]]:
        for start in range(0, len(pages), _KEYS_AT_ONCE):
            some = pages[start : start + _KEYS_AT_ONCE]
            values = node.run(read, [self.place(page)[1] for page in some])
            yield from zip(some, map(decode_record, values), strict=True)

    def whole_history(self, page: Page, reading: Reading) -> History:
        """With what the database has kept of it."""
        history = merged((reading.record or _NO_RECORD).history, self.histories.get(reading.key))
        if not (history.dead_at or history.found_at) and in_order(page.resource) != page.resource:
            # Records of format 2 were kept under the parameters in the order that they came.
            node, key = self._place(page.url)
            history = merged(history, (decode_record(*node.run(read, [key])) or _NO_RECORD).history)
        return history

    def reserve(self, reading: Reading) -> None:
        """Call before asking the origin: gives a URL without a record a generation to write to."""
        if reading.record is None:
            record = Record(new_token())
            item = reading.key, encode(record), self.keep_s(record)
            if reading.stored is None:
                # If another request's offer wins, this one's write is refused later.
                reading.node.run(lambda connection, _: connection.offer(*item))
            else:
                reading.node.run(lambda connection, _: must_write(connection, *item))
            reading.record, reading.stored = record, item[1]

    def update(self, reading: Reading, change: Change) -> bool:
        """False if the page was dropped since the reading, or `change` declined."""
        generation = reading.record and reading.record.generation

        def fenced(record: Record) -> Record | None:
            return change(record) if record.generation == generation else None

        return self.amend(reading, fenced)

    def amend(self, reading: Reading, change: Change) -> bool:
        """For a change that is right whatever has happened to the record since the reading."""
        if written := self._swap(reading.node, reading.key, change, reading.stored):
            reading.stored = encode(written)
        return bool(written)

    def supersede(self, page: Page, change: Change) -> bool:
        """Changes the record as it is now, and starts a generation. False if `change` declined.

        If that cannot be done, the page is dropped.
        """

        def anew(record: Record) -> Record | None:
            changed = change(record)
            return changed and replace(changed, generation=new_token())

        node, key = self.place(page)
        with contextlib.suppress(StoreError):
            if (written := self._swap(node, key, anew)) is not None:
                if isinstance(written, Record) and written.entries:
                    node.count_drop()
                return bool(written)
        self.purge([page])
        return True

    def drop(self, page: Page, reading: Reading | None, what_stays: WhatStays) -> None:
        """After the origin has found the page. Without entries, that is one swap and no count."""

        def without_entries(record: Record) -> Record | None:
            return None if record.entries else replace(what_stays(record), generation=new_token())

        node, key = (reading.node, reading.key) if reading else self.place(page)
        had_none = reading and reading.record and not reading.record.entries
        try:
            if not (reading and had_none and self.amend(reading, without_entries)):
                self._send_drops(node, [key], what_stays)
        except StoreError:
            self._owe(node, [key])
            raise

    def purge(self, pages: Iterable[Page], insist: bool = False) -> bool:
        """Whether any had an entry. `insist` tries a node that has just failed."""
        keys = defaultdict(list)
        for node, key in {self.place(page) for page in pages}:
            keys[node].append(key)
        if insist and not self.nodes.only:
            self.nodes.epochs()  # Workers with another list of nodes may have used them since.

        def send(node: Node) -> bool:
            try:
                return self._send_drops(node, keys[node], None)
            except StoreError:
                self._owe(node, keys[node])
                raise

        return any(self._on_each(keys, send, insist))

    def ban(self, ban: Ban, nodes: Iterable[Node], insist: bool = False) -> None:
        def send(node: Node) -> None:
            try:
                self._learn_serial(node)
                node.ban(ban)
            except StoreError:
                node.owe(node.epoch_key + ban.prefix.encode().hex().encode())
                raise

        self._on_each(nodes, send, insist)

    def send_owed(self, node: Node) -> None:
        """The drops that this process could not send."""
        node.pool.recover()
        if owed := node.owed.copy():
            self.resend(node, list(owed))
            for key, token in owed.items():
                node.settle_debt(key, token)

    def resend(self, node: Node, keys: Sequence[bytes]) -> None:
        if pages := [key for key in keys if not key.startswith(node.epoch_key)]:
            self._send_drops(node, pages, None)
        for key in sorted({*keys} - {*pages}):
            prefix = bytes.fromhex(key.removeprefix(node.epoch_key).decode()).decode()
            node.ban(Ban("invalidation", self.now(), prefix=prefix))

    def _place(self, url: str) -> tuple[Node, bytes]:
        nodes = self.nodes
        key = nodes.prefix + b2a_base64(blake2b(url.encode()).digest())[:_DIGEST_CHARACTERS]
        return nodes.only or nodes.holding(key), key

    def _is_behind(self, node: Node) -> bool:
        node.run(lambda *_: None)  # Raises unless it is back.
        node.may_be_behind = node in self.outbox.poll()
        return node.may_be_behind

    def _learn_serial(self, node: Node) -> None:
        """Or a script's own drop could raise the serial past the sign of a lost one."""
        if not node.serial:
            with contextlib.suppress(StoreError):
                self.outbox.poll()

    def _on_each(
        self, nodes: Iterable[Node], work: Callable[[Node], object], insist: bool
    ) -> list[object]:
        """Reaches every node that it can before it raises."""
        results, failures = [], []
        for node in nodes:
            if insist:
                with contextlib.suppress(StoreError):
                    node.pool.recover()
            try:
                results.append(work(node))
            except StoreError as error:
                failures.append(str(error))
        if failures:
            raise StoreError("; ".join(failures))
        return results

    def _owe(self, node: Node, keys: list[bytes]) -> None:
        for key in keys:
            node.owe(key)
            self.histories.note(key, History(found_at=self.now()))

    def _send_drops(self, node: Node, keys: list[bytes], what_stays: WhatStays | None) -> bool:
        """A read and a write for all the keys, and a third round trip to count the drop."""
        self._learn_serial(node)
        now, found = self.now(), False
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some, items = keys[start : start + _KEYS_AT_ONCE], []
            # As they are now: during a render, other requests may have added to them.
            values, epoch = node.read(*some)
            for key, value in zip(some, values, strict=False):
                old = decode_record(value) or _NO_RECORD
                new = what_stays(old) if what_stays else purged(old, now)
                items.append((key, encode(replace(new, generation=new_token())), self.keep_s(new)))
                if old.history.dead_since or not old.history.found_at:
                    self.histories.note(key, new.history)
                found |= bool(old.entries)
            node.run(_write_all, items)
        # A purge counts even without an entry: another copy of the server may have one.
        if found or not what_stays:
            node.count_drop(epoch)
        return found

    def _swap(
        self, node: Node, key: bytes, change: Change, guess: bytes | None = None
    ) -> Record | bool | None:
        """What it wrote. False if there is no record or `change` declined; None if it failed."""

        def swap(connection: Connection, _: None) -> Record | bool | None:
            for guessed in (guess, *[None] * _ATTEMPTS):
                stored = guessed or connection.read([key])[0]
                old = decode_record(stored)
                new = old and change(old)
                if stored is None or old is None or new is None:
                    if not guessed:
                        return False
                elif connection.swap(key, stored, encode(new), self.keep_s(new)):
                    if new.history != old.history:
                        self.histories.note(key, new.history)
                    return new
            return None

        try:
            return node.run(swap)
        except NoRoom:
            return None


def _write_all(connection: Connection, items: Sequence[tuple[bytes, bytes, int]]) -> None:
    try:
        connection.write_all(items)
    except NoRoom:
        raise StoreError("it is full, and evicts nothing") from None
