"""Bodies, gzipped under their digest: a 404 page shared by a million URLs is stored once."""

import contextlib
import gzip
import hashlib
import threading
from collections import OrderedDict

from xxhash import xxh3_64_digest

from ..settings import Settings
from .items import Items, NoRoom
from .nodes import Node, Nodes
from .records import MAX_EXPIRE_S

HELD_BYTES = 32 << 20
_OVERHEAD_BYTES = 300
_MAX_SEEN = 256
_CHECKSUM_BYTES = 8


class Bodies:
    """A body lives on its record's node. Workers hold the latest: a digest cannot go stale."""

    def __init__(self, settings: Settings, nodes: Nodes) -> None:
        self._prefix = nodes.prefix + b":1:"
        self._expire_s = min(MAX_EXPIRE_S, 2 * settings.life_ms // 1000 + 60)
        # By digest and whether gzipped. A hit reads it without a lock.
        self.held: OrderedDict[tuple[bytes, bool], bytes] = OrderedDict()
        self._held_bytes = 0
        self._seen: set[bytes] = set()
        self._holding = threading.Lock()

    def fetch(self, node: Node, digest: bytes, gzipped: bool) -> bytes | None:
        """For a body that is not `held`."""
        body = self.held.get((digest, True)) or node.run(self._read, digest)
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

    def put(self, node: Node, body: bytes) -> bytes | None:
        """The body's digest, or None if the node has no room for an item of its size."""
        digest = hashlib.sha256(body).digest()[:16]
        key = self.key(digest)
        if node.run(lambda items, _: items.touch(key, self._expire_s)):
            return digest
        packed = gzip.compress(body, 6, mtime=0)

        def write(items: Items, _: None) -> bytes | None:
            with contextlib.suppress(NoRoom):
                items.set(key, _checksum(digest, packed) + packed, self._expire_s)
                return digest
            return None

        return node.run(write)

    def key(self, digest: bytes) -> bytes:
        return self._prefix + digest.hex().encode()

    def _read(self, items: Items, digest: bytes) -> bytes | None:
        key = self.key(digest)
        stored = items.get(key)
        if stored is None:
            return None
        packed = stored[_CHECKSUM_BYTES:]
        if stored.startswith(_checksum(digest, packed)):
            return packed
        items.delete(key)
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
