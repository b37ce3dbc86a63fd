"""Gzipped bodies. A 404 page shared by a million URLs is stored once, under its digest.

A body that only one URL has lies beside that URL's record, where one round trip can fetch both.
"""

import contextlib
import gzip
import hashlib
import threading
from collections import OrderedDict
from typing import NamedTuple

from xxhash import xxh3_64_digest

from ..rules.entry import Entry
from ..settings import Settings
from .items import Items, NoRoom
from .nodes import Nodes
from .records import BESIDE, MAX_EXPIRE_S, Reading, Records

HELD_BYTES = 32 << 20
_OVERHEAD_BYTES = 300
_MAX_SEEN = 256
_CHECKSUM_BYTES = 8


class Place(NamedTuple):
    digest: bytes
    beside: bool


class Bodies:
    """A body lives on its record's node. Workers hold the latest: a digest cannot go stale."""

    def __init__(self, settings: Settings, nodes: Nodes, records: Records) -> None:
        self._prefix, self._embedded, self._records = nodes.prefix + b":1:", nodes.embedded, records
        self._expire_s = min(MAX_EXPIRE_S, 2 * settings.life_ms // 1000 + 60)
        # By digest and whether gzipped. A hit reads it without a lock.
        self.held: OrderedDict[tuple[bytes, bool], bytes] = OrderedDict()
        self._held_bytes = 0
        self._seen: set[bytes] = set()
        self._holding = threading.Lock()

    def fetch(self, reading: Reading, entry: Entry, gzipped: bool) -> bytes | None:
        """For a body that is not `held`."""
        digest = entry.body
        body = self.held.get((digest, True)) or self._read(reading, entry)
        if body is None:
            return None
        if not gzipped:
            body = gzip.decompress(body)
        # Only at the second ask, so that bodies used once do not push out the shared ones.
        if digest in self._seen:
            self._hold((digest, gzipped), body)
        elif len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        self._seen.add(digest)
        return body

    def put(self, reading: Reading, body: bytes, others: list[Entry]) -> Place | None:
        """None if the node has no room for it. `others` are the URL's entries that will stay."""
        digest, node = hashlib.sha256(body).digest()[:16], reading.node
        shared = self.key(reading, digest, beside=False)
        if node.run(lambda items, _: items.touch(shared, self._expire_s)):
            return Place(digest, beside=False)
        packed = gzip.compress(body, 6, mtime=0)
        is_taken = any(entry.beside and entry.body != digest for entry in others)

        def write(items: Items, _: None) -> Place | None:
            with contextlib.suppress(NoRoom):
                beside = not (self._embedded or is_taken) and self._is_first(items, shared, reading)
                key = self.key(reading, digest, beside)
                items.set(key, _checksum(digest, packed) + packed, self._expire_s)
                return Place(digest, beside)
            return None

        return node.run(write)

    def key(self, reading: Reading, digest: bytes, beside: bool) -> bytes:
        return reading.key + BESIDE if beside else self._prefix + digest.hex().encode()

    def _is_first(self, items: Items, shared: bytes, reading: Reading) -> bool:
        """Notes which URL a body was first seen at, and says whether it is this one."""
        note = shared + b":first"
        return items.add(note, reading.key, self._expire_s) or items.get(note) == reading.key

    def _read(self, reading: Reading, entry: Entry) -> bytes | None:
        self._records.expects_body = entry.beside
        key = self.key(reading, entry.body, entry.beside)
        taken_along = reading.body if entry.beside else None
        stored = taken_along or reading.node.run(lambda items, _: items.get(key))
        if stored is None:
            return None
        packed = stored[_CHECKSUM_BYTES:]
        if stored.startswith(_checksum(entry.body, packed)):
            return packed
        if not entry.beside:
            # Or `put` would find it there, and never replace it.
            reading.node.run(lambda items, _: items.delete(key))
        return None

    def _hold(self, key: tuple[bytes, bool], body: bytes) -> None:
        with self._holding:
            if key not in self.held and len(body) < HELD_BYTES // 4:
                self.held[key] = body
                self._held_bytes += len(body) + _OVERHEAD_BYTES
            while self._held_bytes > HELD_BYTES:
                self._held_bytes -= len(self.held.popitem(last=False)[1]) + _OVERHEAD_BYTES


def _checksum(digest: bytes, packed: bytes) -> bytes:
    return xxh3_64_digest(packed, int.from_bytes(digest[:8], "big"))
