"""Knows which answers from storage are allowed. Times are `time.monotonic()`, which hosts share."""

import threading
from collections import Counter
from typing import NamedTuple


class Known(NamedTuple):
    """What had been acknowledged about a page when a request for it began."""

    dropped: tuple[float, str]  # no 404 rendered before this time may answer, and why
    listing: object
    alive_since: float | None


class Oracle:
    def __init__(self, life_s):
        self.counts, self.misses, self.examples = Counter(), Counter(), []
        self.verdicts = {}
        self.alive_since = {}
        self.broke_at = 0  # when the latest bad deploy began
        self.listings = {}  # a new object each time that a page is listed
        self._life_s = life_s
        self._dropped = {}
        self._lock = threading.Lock()

    def count(self, name):
        with self._lock:
            self.counts[name] += 1

    def miss(self, kind, detail):
        with self._lock:
            self.misses[kind] += 1
            if self.misses[kind] <= 3:
                self.examples.append(f"{kind}: {detail}")

    def drop(self, page, at, why):
        """`page` is None for every page."""
        with self._lock:
            self._dropped[page] = max(self._dropped.get(page, (0, "")), (at, why))

    def known(self, page):
        dropped = max(self._dropped.get(each, (0, "")) for each in (page, None))
        return Known(dropped, self.listings.get(page), self.alive_since.get(page))

    def judge(self, page, known, began, is_crawler, reply):
        self.count("requests answered")
        if reply.status not in (200, 404) or not reply.is_whole:
            self.miss("5xx or broken response", f"page {page}, status {reply.status}")
        elif reply.from_storage:
            self.count("answers from storage")
            if why := self._why_wrong(page, known, began, is_crawler, reply):
                self.miss("wrong answer", f"page {page} {why}")
        elif reply.status == 200 and is_crawler:
            self.count("crawlers' 200s")
            self.drop(page, reply.rendered_at, "a 200")

    def _why_wrong(self, page, known, began, is_crawler, reply):
        dropped_at, why = known.dropped
        if not is_crawler:
            return "was answered to a browser"
        if known.listing and known.listing is self.listings.get(page):
            return "is listed"
        if reply.rendered_at < dropped_at:
            return f"was answered from before {why}, {began - dropped_at:.2f} s after it"
        if known.alive_since and known.alive_since == self.alive_since.get(page):
            # A life starts when the response is stored, which is a moment after its render.
            if began - max(known.alive_since, self.broke_at) > self._life_s + 1:
                return "has been alive for longer than life_ms"
            self.count("allowed: a page was back, and not yet seen")
        return None
