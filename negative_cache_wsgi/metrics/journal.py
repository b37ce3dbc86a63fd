"""What each crawl of a cached page came to, for summaries that are made off the request."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from ..request.crawlers import Crawler
from ..request.page import Page
from ..rules.decisions import Decision
from ..support.background import FaultLog, Periodic

_DOING = "save the dead pages"
_MAX_WAITING = 20_000
_DRAIN_EVERY_S, _SAVE_EVERY_S = 0.5, 10


class Event(Struct, gc=False):
    """An answer from storage, or a response of the origin.

    A stale answer is seen twice: as an answer, and then as its re-check's response.
    """

    page: Page
    crawler: Crawler | None  # None for a 2xx or 3xx to anybody else
    method: str
    status: int
    at: int
    decision: Decision | None = None
    origin_ms: int | None = None  # how long the origin took; None for an answer from storage
    had_entry: bool = False
    snapshot: bool = False
    denied: bool = False  # `exists` said that the page is not there
    confirmed_at: int = 0  # of the entry that answered


class Reader(Protocol):
    """Sums the journal up in bounded memory. One thread calls it at a time."""

    def take(self, batch: list[Event]) -> None: ...

    def save(self) -> None:
        """Keeps what it could not save for the next try."""


class Journal:
    def __init__(self, readers: Sequence[Reader]) -> None:
        self._readers = readers
        self._waiting: deque[Event] = deque(maxlen=_MAX_WAITING)
        self.add = self._waiting.append
        self._reading = threading.Lock()
        self._save_at = time.monotonic() + _SAVE_EVERY_S
        self._job = Periodic(_DOING, _DRAIN_EVERY_S, self.drain)

    def start(self) -> None:
        self._job.start()

    def drain(self, save_now: bool = False) -> None:
        """Hands all that is waiting to the readers, and has them save it when that is due."""
        with self._reading:
            next_event = self._waiting.popleft
            batch = [next_event() for _ in range(len(self._waiting))]
            for reader in self._readers:
                reader.take(batch)
            if save_now or time.monotonic() >= self._save_at:
                self._save_at = time.monotonic() + _SAVE_EVERY_S
                for reader in self._readers:
                    reader.save()

    def flush(self) -> None:
        """Saves all that has been seen. A failure is logged."""
        try:
            self.drain(save_now=True)
        except Exception as error:
            FaultLog().report(_DOING, error)

    def close(self) -> None:
        self._job.stop()
        self.flush()
