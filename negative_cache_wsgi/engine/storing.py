"""Copies a dead page's response and stores it, or names the refusal."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..request.encodings import gunzip
from ..request.variants import Variants
from ..rules import refusals
from ..rules.bans import ban_on
from ..rules.clients import variant_of
from ..rules.decisions import STALE, GuardSays
from ..rules.effects import Confirmation, checked_by, stored
from ..rules.entry import Entry, History, Record
from ..rules.headers import ResponseHead
from ..rules.history import merged, with_entry
from ..rules.lifetimes import age_s_of
from ..rules.windows import would_be_fresh
from ..settings import Settings
from ..stores.records import Reading, Records
from .lookup import Lookup

if TYPE_CHECKING:
    from ..metrics.recorder import Metrics
    from ..stores.bodies import Bodies
    from .predicting import Predictor


class Storer(Struct):
    """None of its methods raises StoreError."""

    settings: Settings
    variants: Variants
    records: Records
    bodies: Bodies
    places: threading.BoundedSemaphore  # for bodies being copied
    predictor: Predictor
    metrics: Metrics
    now: Callable[[], int]

    def begin(
        self, lookup: Lookup, reading: Reading, head: ResponseHead, guard: GuardSays
    ) -> BodyBuffer | None:
        # Re-checks have a bound of their own.
        needs_place = lookup.decision is not STALE
        has_place = needs_place and self.places.acquire(blocking=False)
        buffer = BodyBuffer(self, lookup, reading, head, has_place)
        has_room = has_place or not needs_place
        if refusal := refusals.head_refusal(self.settings, head, guard, has_room, self.now()):
            buffer.refuse(refusal)
            return None
        return buffer

    def store(self, lookup: Lookup, reading: Reading, head: ResponseHead, body: bytes) -> bool:
        entry, written, was_lost = None, False, False

        def put(record: Record, digest: bytes, history: History) -> Record:
            nonlocal entry, was_lost
            was_lost = lookup.entry is None and not record.history.dead_at
            record = replace(record, history=merged(record.history, history))
            entry = self._entry(lookup, reading, record, head, digest)
            return with_entry(record, entry, self._others(lookup, record))

        with contextlib.suppress(StoreError):
            if digest := self.bodies.put(reading.node, body):
                history = self._history(lookup, reading)
                written = self.records.update(reading, lambda it: put(it, digest, history))
        if written and entry and lookup.page.route.answer_unseen:
            self.predictor.learn_from(lookup, reading, entry, is_first=not history.dead_at)
        if entry and was_lost and would_be_fresh(self.settings, entry, history):
            self.metrics.count(CACHE, "store-lost")
        if not written:
            self.metrics.count(CACHE, "write-failed")
        elif not lookup.decision.renews:
            self.metrics.count(CACHE, "stored-unshared" if refusals.is_unshared(head) else "stored")
        return written

    def remove(self, lookup: Lookup, reading: Reading) -> None:
        with contextlib.suppress(StoreError):
            try:
                self.records.update(
                    reading, lambda record: replace(record, entries=self._others(lookup, record))
                )
            except StoreError:
                # A drop is sent again until it arrives.
                self.records.purge([lookup.page])

    def _history(self, lookup: Lookup, reading: Reading) -> History:
        """The database is asked unless an entry shows that the store has lost nothing."""
        entry = lookup.entry
        if lookup.history is None and (
            entry is None or ban_on(self.settings, entry, reading.epoch, lookup.page)
        ):
            with contextlib.suppress(StoreError):
                return self.records.whole_history(lookup.page, reading)
        return lookup.history or (reading.record.history if reading.record else History())

    def _entry(
        self, lookup: Lookup, reading: Reading, record: Record, head: ResponseHead, digest: bytes
    ) -> Entry:
        settings, vary, now = self.settings, head.vary_keys(), self.now()
        by = checked_by(lookup.decision, lookup.method)
        heard = Confirmation(lookup.page, reading.epoch, lookup.crawler.name, by, now)
        return replace(
            stored(settings, record, lookup.entry, head.status, heard),
            render_ms=max(0, now - lookup.now),
            lifetime=refusals.allowed_lifetime(settings, head, now),
            mobile=lookup.crawler.mobile,
            vary=vary,
            variant=self._variant(lookup, vary),
            status_line=head.status_line,
            headers=head.stored_headers(),
            age_s=age_s_of(head, now),
            body=digest,
            as_is=head.as_is,
            encoding=head.kept_encoding,
        )

    def _variant(self, lookup: Lookup, vary: tuple[str, ...]) -> bytes:
        return variant_of(self.variants, lookup.request, lookup.page, lookup.crawler.mobile, vary)

    def _others(self, lookup: Lookup, record: Record) -> list[Entry]:
        """The entries that are for other requests than this one."""
        return [it for it in record.entries if it.variant != self._variant(lookup, it.vary)]


class BodyBuffer:
    """A body being copied. `ResponseWatcher` says what each event means."""

    def __init__(
        self, storer: Storer, lookup: Lookup, reading: Reading, head: ResponseHead, has_place: bool
    ) -> None:
        self._storer, self._lookup, self._reading, self._head = storer, lookup, reading, head
        self._chunks: list[bytes] | None = []
        self._size = 0
        self._has_place, self._stored = has_place, False

    def add(self, chunk: bytes) -> None:
        if not chunk:
            return
        if self._chunks is None:
            self.abandon()
            return
        self._size += len(chunk)
        if refusal := refusals.size_refusal(self._storer.settings, self._size):
            self.refuse(refusal)
            return
        self._chunks.append(bytes(chunk))
        # A server may stop at Content-Length, without asking for the end.
        if self._size == self._head.length:
            self.finish()

    def finish(self) -> None:
        if self._chunks is None:
            return
        head, settings = self._head, self._storer.settings
        body: bytes | None = b"".join(self._chunks)
        self.stop()
        if head.length not in (None, self._size):
            return
        if body and head.gzipped:
            body = gunzip(body, settings.max_bytes + 1)
        if body is None:
            return
        if refusal := refusals.size_refusal(settings, len(body)):
            self.refuse(refusal)
        else:
            self._stored = self._storer.store(self._lookup, self._reading, head, body)

    def abandon(self) -> None:
        self.stop()
        if self._stored:
            self._stored = False
            self._storer.remove(self._lookup, self._reading)

    def refuse(self, refusal: str) -> None:
        self.stop()
        self._storer.metrics.count(CACHE, refusal)
        if self._lookup.entry is not None and refusals.ends_entry(refusal):
            self._storer.remove(self._lookup, self._reading)

    def stop(self) -> None:
        self._chunks = None
        if self._has_place:
            self._has_place = False
            self._storer.places.release()

    # A server that never closes a response must not use up the places.
    __del__ = stop
