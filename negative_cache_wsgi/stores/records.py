"""Reads and writes each URL's record, so that no stale write wins."""

from binascii import b2a_base64
from collections.abc import Callable
from hashlib import blake2b

from msgspec import Struct

from ..request.page import Page
from ..request.urls import is_unambiguous
from ..rules.entry import Change, Entry, Record, decode_record, encode_record, new_token
from ..settings import Settings
from .items import Items, NoRoom, Probe
from .nodes import Node, Nodes

_DAY_S = 86_400
# memcached reads a longer expiry as a date.
MAX_EXPIRE_S = 30 * _DAY_S
# A record without entries only has to outlast the origin requests under way.
_EMPTY_EXPIRE_S = 3600
_ATTEMPTS = 5
_MAX_URL_IN_KEY = 128
_DIGEST_CHARACTERS = 24
# After a record's key, it makes the key of a body that only this URL has.
BESIDE = b"#"


class Reading(Struct, gc=False):
    """What a request found in the store. Its later writes count only while that still stands."""

    node: Node
    key: bytes
    epoch: bytes
    probed: int | None  # by the guard
    record: Record | None = None
    body: bytes | None = None  # the one beside the record, if it was taken along
    unreadable: bool = False


class Records:
    """Every method raises StoreError if its node fails."""

    def __init__(self, settings: Settings, nodes: Nodes, guard: Probe) -> None:
        self._nodes, self._guard = nodes, guard
        # A read takes along what the one before it needed. After a wrong guess, that is read later.
        self._expects_entry, self.expects_body = True, False
        # Longer than its life, so that the re-ask curve and the time dead reach past it.
        self._expire_s = min(MAX_EXPIRE_S, max(14 * _DAY_S, 2 * settings.life_ms // 1000))

    def _place(self, page: Page) -> tuple[Node, bytes]:
        nodes, url = self._nodes, (page.origin + page.resource).encode()
        # Such a path has only characters that memcached takes in a key, and no query.
        if len(url) > _MAX_URL_IN_KEY or not (page.unambiguous or is_unambiguous(page.resource)):
            url = b2a_base64(blake2b(url).digest())[:_DIGEST_CHARACTERS]
        key = nodes.prefix + url
        return nodes.only or nodes.holding(key), key

    def read(self, page: Page) -> Reading:
        nodes = self._nodes
        if not nodes.agreed:
            nodes.agree_on_layout()
        node, key = self._place(page)
        guard_key = self._guard.key_of(page) if self._expects_entry else None
        body_key = key + BESIDE if self.expects_body else None
        stored, epoch, probed, body = node.run(nodes.look_up, (key, guard_key, body_key))
        if epoch is None or epoch != nodes.last_good_epoch:
            epoch = nodes.adopt_epoch(node, epoch)
        record = None if stored is None else decode_record(stored)
        if record is not None and record.entries:
            self._expects_entry, self.expects_body = True, False
            return Reading(node, key, epoch, probed, record, body)
        self._expects_entry = nodes.embedded  # whose one statement always reads the guard
        unreadable = stored is not None and record is None
        return Reading(node, key, epoch, probed, record, None, unreadable)

    def reserve(self, reading: Reading) -> None:
        """Call before asking the origin: gives a URL without a record a generation to write to."""
        if reading.unreadable:
            reading.record = reading.node.run(_empty, reading.key)
        elif reading.record is None:
            reading.record = reading.node.run(_add_empty, reading.key)

    def update(self, reading: Reading, change: Change) -> bool:
        """False if the page was dropped or invalidated since the reading, or `change` declined."""

        def while_unchanged(record: Record, epoch: bytes | None) -> Record | None:
            before = reading.record
            if before is None or record.generation != before.generation or epoch != reading.epoch:
                return None
            entries = change(record.entries)
            return None if entries is None else Record(record.generation, entries)

        return self._swap(reading, while_unchanged)

    def supersede(self, reading: Reading, change: Callable[[Entry], Entry]) -> None:
        """Changes every entry and starts a generation, whatever was written since the reading."""

        def anew(record: Record, _: bytes | None) -> Record:
            return Record(new_token(), [change(entry) for entry in record.entries])

        if not self._swap(reading, anew):
            reading.node.run(_empty, reading.key)

    def drop(self, reading: Reading) -> None:
        if reading.record is not None and reading.record.entries:
            reading.node.run(_empty, reading.key)
        else:
            reading.node.run(_empty_unacknowledged, reading.key)
            reading.node.unconfirmed = True

    def purge(self, page: Page, insist: bool) -> bool:
        """Whether the URL had an entry."""
        node, key = self._place(page)
        return (node.insist if insist else node.run)(_purge, key)

    def _swap(
        self, reading: Reading, replace: Callable[[Record, bytes | None], Record | None]
    ) -> bool:
        key, epoch_key = reading.key, self._nodes.epoch_key

        def swap(items: Items, _: None) -> bool:
            for _attempt in range(_ATTEMPTS):
                found = items.gets_many((key, epoch_key))
                stored, version = found.get(key, (b"", None))
                record = decode_record(stored)
                record = record and replace(record, found.get(epoch_key, (None,))[0])
                if record is None:
                    return False
                try:
                    if items.cas(key, encode_record(record), version, self._expire_s):
                        return True
                except NoRoom:
                    return False
            return False

        return reading.node.run(swap)


def _add_empty(items: Items, key: bytes) -> Record:
    # No need to wait: if another request's add won, this one's write is refused later.
    record = Record(new_token())
    items.add(key, encode_record(record), _EMPTY_EXPIRE_S, True)
    return record


def _empty(items: Items, key: bytes, noreply: bool = False) -> Record:
    record = Record(new_token())
    items.set(key, encode_record(record), _EMPTY_EXPIRE_S, noreply)
    return record


def _purge(items: Items, key: bytes) -> bool:
    record = decode_record(items.get(key) or b"")
    _empty(items, key)
    return bool(record and record.entries)


def _empty_unacknowledged(items: Items, key: bytes) -> Record:
    """For a live page that had no entry, which is most of a crawler's traffic."""
    return _empty(items, key, True)
