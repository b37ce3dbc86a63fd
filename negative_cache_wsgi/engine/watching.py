"""Follows the origin's response to a crawl. A protocol tells it what went by."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..request.variables import Headers
from ..support.background import FaultLog
from .leases import Release
from .lookup import Lookup
from .storing import BodyBuffer

if TYPE_CHECKING:
    from .settling import Settler


class ResponseWatcher:
    """No method raises: a fault of ours must not reach the client."""

    __slots__ = (
        *("_buffer", "_faults", "_lookup", "_release", "_settler"),
        *("ended", "may_confirm", "settled"),
    )

    def __init__(
        self, settler: Settler, faults: FaultLog, lookup: Lookup, release: Release | None
    ) -> None:
        """`release` lets the requests go on that wait for this one."""
        self._settler, self._faults, self._lookup, self._release = settler, faults, lookup, release
        self._buffer: BodyBuffer | None = None
        self.settled = self.ended = False
        # Then the status alone changes an entry, and so has to be the final one.
        self.may_confirm = lookup.entry is not None and lookup.method == "HEAD"

    @property
    def wants_body(self) -> bool:
        return self._buffer is not None

    def settle(self, status_line: str, headers: Headers, snapshot: bool) -> None:
        """Only the first call counts."""
        if not self.settled:
            self.settled = True
            try:
                self._buffer = self._settler.settle(self._lookup, status_line, headers, snapshot)
            except Exception as error:
                self._faults.report("act on a response", error)
            if self._buffer is None:
                self._end()

    def add(self, chunk: bytes) -> None:
        self._tell(BodyBuffer.add, chunk)

    def finish(self) -> None:
        """The body has ended."""
        self._tell(BodyBuffer.finish)
        self._end()

    def abandon(self) -> None:
        """The response went wrong, perhaps after it had looked whole."""
        self._tell(BodyBuffer.abandon)
        self._end()

    def stop(self) -> None:
        """No more will come: a body that is not whole by now is not stored."""
        self._tell(BodyBuffer.stop)
        self._end()

    def _end(self) -> None:
        release, self._release, self.ended = self._release, None, True
        try:
            if release:
                release()
        except Exception as error:
            self._faults.report("act on a response", error)

    def _tell(self, event: Callable[..., None], *chunk: bytes) -> None:
        if buffer := self._buffer:
            try:
                event(buffer, *chunk)
            except Exception as error:
                self._buffer = None
                buffer.stop()
                self._faults.report("store a response", error)
