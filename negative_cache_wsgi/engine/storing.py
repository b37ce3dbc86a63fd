"""Copies a dead page's response and stores it, or names the refusal."""

import contextlib
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..request.encodings import gunzip
from ..rules import policy
from ..rules.entry import MAX_ENTRIES, Entry
from ..rules.headers import ResponseHead
from ..stores.records import Reading
from .lookup import Lookup

if TYPE_CHECKING:
    from ..runtime import Runtime


class Copy:
    """A body being copied. It ends in `finish` or `abandon`, and neither raises StoreError."""

    def __init__(
        self, runtime: "Runtime", lookup: Lookup, reading: Reading, head: ResponseHead
    ) -> None:
        self._runtime, self._lookup, self._reading, self._head = runtime, lookup, reading, head
        self._chunks: list[bytes] | None = []
        self._size = 0
        self._holds_place = self._stored = False

    @classmethod
    def unless_refused(
        cls, runtime: "Runtime", lookup: Lookup, reading: Reading, head: ResponseHead
    ) -> "Copy | None":
        copy = cls(runtime, lookup, reading, head)
        settings = runtime.settings
        refusal = policy.header_refusal(settings, head.has_cookie, head.directives, head.vary)
        refusal = refusal or policy.SKIPPED.get(runtime.guard.check(lookup.page, lookup.environ))
        # Re-checks have a bound of their own.
        if not refusal and lookup.decision is not policy.STALE:
            copy._holds_place = runtime.captures.acquire(blocking=False)
            refusal = None if copy._holds_place else "capture-busy"
        if not refusal and (head.length or 0) > settings.max_bytes:
            refusal = "oversize"
        if refusal:
            copy._refuse(refusal)
            return None
        return copy

    def add(self, chunk: bytes) -> None:
        if self._chunks is None:
            if chunk:
                self.abandon()
            return
        self._size += len(chunk)
        if self._size > self._runtime.settings.max_bytes:
            self._refuse("oversize")
            return
        self._chunks.append(bytes(chunk))
        # A server may stop at Content-Length, without asking for the end.
        if self._size and self._size == self._head.length:
            self.finish()

    def finish(self) -> None:
        if self._chunks is None:
            return
        head, limit = self._head, self._runtime.settings.max_bytes
        body: bytes | None = b"".join(self._chunks)
        self.stop()
        if head.length not in (None, self._size):
            return
        if body and head.gzipped:
            body = gunzip(body, limit + 1)
        if body is None:
            return
        if not body or len(body) > limit:
            self._refuse("oversize" if body else "empty")
            return
        with contextlib.suppress(StoreError):
            self._stored = self._store(body)
        if not self._stored:
            self._runtime.metrics.count(CACHE, "write-failed")
        elif not self._lookup.decision.has_live_entry:
            unshared = policy.is_unshared(head.has_cookie, head.directives)
            self._runtime.metrics.count(CACHE, "stored-unshared" if unshared else "stored")

    def abandon(self) -> None:
        """The response went wrong, perhaps after it had looked whole."""
        self.stop()
        if self._stored:
            self._stored = False
            self._remove_entry()

    def stop(self) -> None:
        """Copies no more: a body that is not whole by now is not stored."""
        self._chunks = None
        if self._holds_place:
            self._holds_place = False
            self._runtime.captures.release()

    # A server that never closes a response must not use up the places.
    __del__ = stop

    def _refuse(self, refusal: str) -> None:
        self.stop()
        self._runtime.metrics.count(CACHE, refusal)
        # These two say nothing against the page's entry.
        if self._lookup.entry is not None and refusal not in ("capture-busy", "guard-error"):
            self._remove_entry()

    def _remove_entry(self) -> None:
        with contextlib.suppress(StoreError):
            self._runtime.records.update(self._reading, self._others)

    def _variant(self, vary: tuple[str, ...]) -> bytes:
        lookup = self._lookup
        return self._runtime.variants.of(
            lookup.environ, lookup.crawler.mobile, lookup.page.carrier, vary
        )

    def _others(self, entries: list[Entry]) -> list[Entry]:
        """The entries that are for other requests than this one."""
        return [entry for entry in entries if entry.variant != self._variant(entry.vary)]

    def _store(self, body: bytes) -> bool:
        runtime, lookup, reading, head = self._runtime, self._lookup, self._reading, self._head
        others = self._others(reading.record.entries) if reading.record else []
        place = runtime.bodies.put(reading, body, others)
        if place is None:
            return False
        vary = head.vary_keys()
        entry = replace(
            policy.stored(
                runtime.settings, lookup.entry, head.status, reading.epoch, runtime.now()
            ),
            mobile=lookup.crawler.mobile,
            vary=vary,
            variant=self._variant(vary),
            status_line=head.status_line,
            headers=head.stored_headers(),
            body=place.digest,
            beside=place.beside,
            encoding=head.kept_encoding,
        )
        return runtime.records.update(
            reading, lambda entries: [entry, *self._others(entries)][:MAX_ENTRIES]
        )
