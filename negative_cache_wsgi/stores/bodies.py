"""Gzipped bodies, each under its digest: a 404 page shared by a million URLs is stored once."""

import gzip
import hashlib
import threading

from cachetools import FIFOCache
from isal import igzip
from xxhash import xxh3_64_digest

from .contract import NoRoom
from .nodes import Node

HELD_BYTES = 32 << 20
_OVERHEAD_BYTES = 300
_CHECKSUM_BYTES = 8


class Bodies:
    """A body lives on its record's node. Workers hold some: a digest cannot go stale."""

    def __init__(self, prefix: bytes, keep_s: int) -> None:
        self._prefix, self._keep_s = prefix + b":1:", keep_s
        # By digest and whether gzipped. Reading a FIFOCache changes nothing, so it takes no lock.
        self.held: FIFOCache[tuple[bytes, bool], bytes] = FIFOCache(
            HELD_BYTES, lambda body: len(body) + _OVERHEAD_BYTES
        )
        self._holding = threading.Lock()
        # A body is held from its second read, or those of single URLs would push shared ones out.
        self._just_read: dict[int, bytes] = {}  # by the digest's first byte

    def fetch(self, node: Node, digest: bytes, gzipped: bool) -> bytes | None:
        try:
            return self.held[digest, gzipped]
        except KeyError:
            body = self._read(node, digest)
        if body is not None:
            body = body if gzipped else gzip.decompress(body)
            if self._just_read.get(digest[0]) == digest and len(body) < HELD_BYTES // 4:
                with self._holding:
                    self.held[digest, gzipped] = body
            self._just_read[digest[0]] = digest
        return body

    def put(self, node: Node, body: bytes) -> bytes | None:
        """Its digest, or None if the node has no room for it."""
        digest = hashlib.sha256(body).digest()[:16]
        key = self.key(digest)
        if not node.run(lambda connection, _: connection.prolong(key, self._keep_s)):
            # The crawler waits for this. zlib would take over ten times as long.
            packed = igzip.compress(body, 2, mtime=0)
            value = _checksum(digest, packed) + packed
            try:
                node.run(lambda connection, _: connection.write(key, value, self._keep_s))
            except NoRoom:
                return None
        return digest

    def key(self, digest: bytes) -> bytes:
        return self._prefix + digest.hex().encode()

    def _read(self, node: Node, digest: bytes) -> bytes | None:
        key = self.key(digest)
        (stored,) = node.run(lambda connection, _: connection.read([key]))
        if stored is None:
            return None
        packed = stored[_CHECKSUM_BYTES:]
        if stored.startswith(_checksum(digest, packed)):
            return packed
        # Or `put` would find it there, and never replace it.
        node.run(lambda connection, _: connection.remove(key))
        return None


def _checksum(digest: bytes, packed: bytes) -> bytes:
    return xxh3_64_digest(packed, int.from_bytes(digest[:8], "big"))
