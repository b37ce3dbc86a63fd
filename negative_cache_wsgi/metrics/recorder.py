"""Counts in memory, and hands the counts on from background threads."""

import threading
from collections import Counter, deque
from typing import TypeVar

from ..support.background import Periodic
from .catalog import counter_name
from .counters import Counters
from .sink import StatsdSink

Item = TypeVar("Item")

# Far more than a worker can count between two flushes. It matters only if a flush hangs.
_MAX_WAITING = 500_000


class Metrics:
    def __init__(self, sink: StatsdSink, counters: Counters) -> None:
        self.sink, self.counters = sink, counters
        self._events: deque[tuple[str, ...]] = deque(maxlen=_MAX_WAITING)
        self._gaps: deque[int] = deque(maxlen=_MAX_WAITING)
        self._handing_on = threading.Lock()
        self._sending = Periodic("send metrics to StatsD", 0.5, self.send)
        self._saving = Periodic("save the counters", 5, counters.save)
        # For requests, after `start`: these take no lock, and names are checked when they are sent.
        self.tally, self.gap = self._events.append, self._gaps.append

    def start(self) -> None:
        self._sending.start()
        self._saving.start()

    def count(self, *series_and_labels: str) -> None:
        """Adds one to a counter of the catalog. Raises ValueError for any other."""
        counter_name(*series_and_labels)
        self.tally(series_and_labels)
        self.start()

    def send(self) -> None:
        """Returns once all that was counted before has been handed on."""
        with self._handing_on:
            events, gaps = Counter(_drain(self._events)), _drain(self._gaps)
            counts = {counter_name(*event): times for event, times in events.items()}
            if counts or gaps:
                self.counters.add(counts, gaps)
                self.sink.send(counts, gaps)

    def close(self) -> None:
        self._saving.stop()
        self._sending.stop()
        self._sending.run_once()
        self.sink.close()
        self._saving.run_once()


def _drain(waiting: deque[Item]) -> list[Item]:
    return [waiting.popleft() for _ in range(len(waiting))]
