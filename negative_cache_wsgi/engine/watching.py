"""Follows the origin's response to a crawl. A protocol tells it what went by."""

from collections.abc import Callable

from ..request.variables import Headers
from ..support.background import FaultLog
from .lookup import Lookup
from .settling import Settler
from .storing import Copy


class Watch:
    """No method raises: a fault of ours must not reach the client."""

    __slots__ = ("_copy", "_faults", "_lookup", "_settler", "may_confirm", "settled")

    def __init__(self, settler: Settler, faults: FaultLog, lookup: Lookup) -> None:
        self._settler, self._faults, self._lookup = settler, faults, lookup
        self._copy: Copy | None = None
        self.settled = False
        # Then the status alone changes an entry, and so has to be the final one.
        self.may_confirm = lookup.entry is not None and lookup.method == "HEAD"

    @property
    def wants_body(self) -> bool:
        return self._copy is not None

    def settle(self, status_line: str, headers: Headers, snapshot: bool) -> None:
        """Only the first call counts."""
        if not self.settled:
            self.settled = True
            try:
                self._copy = self._settler.settle(self._lookup, status_line, headers, snapshot)
            except Exception as error:
                self._faults.report("act on a response", error)

    def add(self, chunk: bytes) -> None:
        self._tell(Copy.add, chunk)

    def finish(self) -> None:
        """The body has ended."""
        self._tell(Copy.finish)

    def abandon(self) -> None:
        """The response went wrong, perhaps after it had looked whole."""
        self._tell(Copy.abandon)

    def stop(self) -> None:
        """No more will come: a body that is not whole by now is not stored."""
        self._tell(Copy.stop)

    def _tell(self, event: Callable[..., None], *chunk: bytes) -> None:
        if copy := self._copy:
            try:
                event(copy, *chunk)
            except Exception as error:
                self._copy = None
                copy.stop()
                self._faults.report("store a response", error)
