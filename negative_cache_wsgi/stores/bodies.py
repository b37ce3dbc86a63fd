"""Bodies, gzipped under their digest: a 404 page shared by a million URLs is stored once."""

import contextlib
import gzip
import hashlib
import threading

from cachetools import FIFOCache
from xxhash import xxh3_64_digest

from ..settings import Settings
from .items import Items, NoRoom
from .nodes import Node, Nodes
from .records import MAX_EXPIRE_S

HELD_BYTES = 32 << 20
_CHECKSUM_BYTES = 8


class Bodies:
    """A body lives on its record's node. Workers hold the latest: a digest cannot go stale."""

    def __init__(self, settings: Settings, nodes: Nodes) -> None:
        self._prefix = nodes.prefix + b":1:"
        self._expire_s = min(MAX_EXPIRE_S, settings.life_ms // 500 + 60)
        self._held: FIFOCache[tuple[bytes, bool], bytes] = FIFOCache(
            HELD_BYTES, getsizeof=lambda body: len(body) + 300
        )
        self._holding = threading.Lock()

    def get(self, node: Node, digest: bytes, gzipped: bool) -> bytes | None:
        try:
            return self._held[digest, gzipped]
        except KeyError:
            pass
        if gzipped:
            body = node.run(self._read, digest)
        else:
            body = self.get(node, digest, True)
            body = body and gzip.decompress(body)
        if body is not None:
            self._hold(digest, gzipped, body)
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
                items.set(key, xxh3_64_digest(digest + packed) + packed, self._expire_s)
                return digest
            return None

        return node.run(write)

    def key(self, digest: bytes) -> bytes:
        return self._prefix + digest.hex().encode()

    def _read(self, items: Items, digest: bytes) -> bytes | None:
        key = self.key(digest)
        stored = items.get_many((key,)).get(key)
        if stored is None:
            return None
        packed = stored[_CHECKSUM_BYTES:]
        if stored.startswith(xxh3_64_digest(digest + packed)):
            return packed
        items.delete(key)
        return None

    def _hold(self, digest: bytes, gzipped: bool, body: bytes) -> None:
        if len(body) < HELD_BYTES // 4:
            with self._holding:
                self._held[digest, gzipped] = body
