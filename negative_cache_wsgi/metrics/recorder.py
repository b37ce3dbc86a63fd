"""Counts in memory, and hands the counts on from background threads."""

import threading
from collections import deque

from ..background import Periodic
from .catalog import counter_name
from .counters import Counters
from .sink import StatsdSink

_MAX_GAPS = 200_000


class Metrics:
    def __init__(self, sink: StatsdSink, counters: Counters) -> None:
        self.sink, self._counters = sink, counters
        self._counts: dict[tuple[str, ...], int] = {}
        self._gaps: deque[int] = deque(maxlen=_MAX_GAPS)
        self._counting = threading.Lock()
        self._handing_on = threading.Lock()
        self._sending = Periodic("send metrics to StatsD", 0.5, self.send)
        self._saving = Periodic("save the counters", 5, counters.save)
        self.gap = self._gaps.append

    def count(self, *series_and_labels: str) -> None:
        """Adds one to a counter of the catalog. Raises ValueError for any other."""
        with self._counting:
            try:
                self._counts[series_and_labels] += 1
                return
            except KeyError:
                counter_name(*series_and_labels)
                self._counts[series_and_labels] = 1
        self._sending.start()
        self._saving.start()

    def send(self) -> None:
        """Returns once all that was counted before has been handed on."""
        with self._handing_on:
            self._hand_on()

    def _hand_on(self) -> None:
        with self._counting:
            counted, self._counts = self._counts, {}
            gaps = [self._gaps.popleft() for _ in range(len(self._gaps))]
        counts = {".".join(key): value for key, value in counted.items()}
        if counts or gaps:
            self._counters.add(counts, gaps)
            self.sink.send(counts, gaps)

    def close(self) -> None:
        self._saving.stop()
        self._sending.stop()
        self._sending.run_once()
        self.sink.close()
        self._saving.run_once()
