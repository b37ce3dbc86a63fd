"""The way in for every request: answers it from storage, or prepares for the origin's answer."""

import contextlib
from collections.abc import Callable

from msgspec import Struct

from ..errors import StoreError
from ..metrics.catalog import BOT_MISS, CACHE, FRESH_ANSWER, ORIGIN_MISS
from ..metrics.journal import Journal, Seen
from ..metrics.recorder import Metrics
from ..request.crawlers import MAX_AGENT_LENGTH, Crawler
from ..request.page import Page
from ..request.variables import AGENT, METHOD, Headers, Variables, is_anonymous
from ..rules.clients import is_crawl
from ..rules.decisions import FRESH, MISS, READ_FAILED
from ..rules.headers import hit_headers
from ..rules.history import emptied
from ..rules.windows import windows
from ..settings import Settings
from ..stores.records import Records
from ..support.background import FaultLog
from .doubts import Doubts, Glance
from .lookup import Finder, Lookup
from .recheck import Rechecks
from .settling import Settler
from .watching import Watch

Answer = tuple[str, Headers, bytes]


class Engine(Struct):
    settings: Settings
    identify: Callable[[str], Crawler | None]
    page_of: Callable[[Variables], Page | None]
    finder: Finder
    records: Records
    settler: Settler
    rechecks: Rechecks
    doubts: Doubts
    metrics: Metrics
    journal: Journal
    now: Callable[[], int]
    faults: FaultLog

    def handle(self, request: Variables) -> Answer | Watch | Glance | None:
        """Gives the stored response, or else what wants to see the origin's. It never raises."""
        try:
            crawler = self.identify(request.get(AGENT, "")[:MAX_AGENT_LENGTH])
            method = request[METHOD]
            if not is_crawl(crawler, method, is_anonymous(request)):
                return self.doubts.glance_at(request, method)
            page = self.page_of(request)
            if page is None or crawler is None:
                return None
            lookup = Lookup(request, method, page, crawler)
            self.finder.look_up(lookup)
            return self._answer(lookup) or self._proxy(lookup)
        except Exception as error:
            self.faults.report("look a request up", error)
            return None

    def _answer(self, lookup: Lookup) -> Answer | None:
        entry, decision = lookup.entry, lookup.decision
        if entry is None:
            return None
        age = lookup.now - entry.checked_at
        if age >= 0:
            self.metrics.gap(age)
        if not decision.answers:
            return None
        try:
            series = FRESH_ANSWER if decision is FRESH else self.rechecks.start(lookup)
        except StoreError:
            lookup.decision = READ_FAILED
            return None
        if series is None:
            lookup.decision = MISS
            return None
        self.metrics.tally((series, lookup.crawler.name))
        self.journal.add(
            Seen(lookup.page, lookup.crawler, lookup.method, entry.status, lookup.now, decision)
        )
        body, fresh = lookup.body, windows(self.settings, entry)[0]
        headers = hit_headers(entry, len(body), lookup.gzipped, age, fresh)
        return entry.status_line, headers, body if lookup.method == "GET" else b""

    def _proxy(self, lookup: Lookup) -> Watch:
        tally, decision = self.metrics.tally, lookup.decision
        lookup.request = dict(lookup.request)  # The app may change it.
        if self.settings.enabled:
            tally((BOT_MISS, lookup.crawler.name))
            tally((ORIGIN_MISS,))
        if decision.counted:
            tally((CACHE, decision.name))
        # The pool has logged a failure, and a write without a generation is refused.
        with contextlib.suppress(StoreError):
            if decision.drops:
                self.records.drop(lookup.page, lookup.reading, emptied)
            elif lookup.reading is not None and lookup.method == "GET":
                self.records.reserve(lookup.reading)
        lookup.now = self.now()
        return Watch(self.settler, self.faults, lookup)
