"""The breaker over the whole of a replay, worked out once for all windows.

Pages are played one at a time, but the breaker follows all of them together. Here it sees every
crawl, where an armed cache's does not see those that were answered from storage.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby

from ..rules import history
from ..rules.breaker import after_alive, after_fall, is_in_outage, is_open
from ..rules.entry import Breaker, Epoch, Record
from .asks import Ask

# The time, whether a page fell or was alive, and when a page that was alive had fallen.
Sign = tuple[int, bool, int]


def signs_of(asks: Iterable[Ask], statuses: tuple[int, ...], listed: bool) -> Iterator[Sign]:
    """What one page's requests tell the breaker."""
    record = Record(b"")
    for ask in asks:
        if ask.crawler is None or ask.method != "GET":
            continue
        if history.is_found(ask.status):
            if history.is_live(ask.status):
                yield ask.at, False, record.fell_at
            record = history.found(record, ask.status, ask.at)
        elif ask.status in statuses and not ask.altered:
            fallen = history.fallen(record, listed, ask.at)
            if fallen:
                record = fallen
                yield ask.at, True, 0


class Outages:
    """What the breaker knew at each time, from the signs of all pages in order of time."""

    def __init__(self, signs: Iterable[Sign] = ()) -> None:
        self._times, self._epochs = [0], [Epoch(b"")]
        breaker = Breaker()
        for now, fell, fell_at in signs:
            before = breaker
            breaker = after_fall(before, now) if fell else after_alive(before, fell_at, now)
            if breaker.outages is before.outages:
                continue
            starts = [[each.since for each in it.outages] for it in (before, breaker)]
            if not (is_open(before, now) and starts[0] == starts[1]):
                self._times.append(now)
                self._epochs.append(self._epochs[0])
            # An outage that only lasts longer or ends was open all the same until now.
            self._epochs[-1] = Epoch(b"", breaker=breaker)
        self.last = breaker

    def periods(self, asks: list[Ask]) -> Iterable[tuple[tuple[Epoch, bool], Iterable[Ask]]]:
        """Groups requests by their epoch, and by whether they turn out to be in an outage."""
        if not self.last.outages:
            return [((self._epochs[0], False), asks)]
        return groupby(asks, lambda ask: (self.epoch_at(ask.at), is_in_outage(self.last, ask.at)))

    def epoch_at(self, now: int) -> Epoch:
        return self._epochs[bisect_right(self._times, now) - 1]
