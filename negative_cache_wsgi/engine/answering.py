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
from ..rules.entry import Entry
from ..rules.headers import hit_headers
from ..rules.windows import windows
from ..settings import Settings
from ..stores.records import Records
from ..support.background import FaultLog
from .bursts import Bursts, Release, Wait
from .doubts import Doubts, Glance
from .lookup import Finder, Lookup
from .recheck import Rechecks
from .settling import Settler
from .watching import Watch

Answer = tuple[str, Headers, bytes]


class Engine(Struct):
    """Neither of its methods raises. None means that the request is simply passed on."""

    settings: Settings
    identify: Callable[[str], Crawler | None]
    page_of: Callable[[Variables], Page | None]
    finder: Finder
    records: Records
    settler: Settler
    rechecks: Rechecks
    bursts: Bursts
    doubts: Doubts
    metrics: Metrics
    journal: Journal
    now: Callable[[], int]
    faults: FaultLog

    def admit(self, request: Variables) -> Lookup | Glance | None:
        """A crawl to `respond` to, or else what wants to see the status. It does no I/O."""
        try:
            crawler = self.identify(request.get(AGENT, "")[:MAX_AGENT_LENGTH])
            method = request[METHOD]
            if crawler is None or not is_crawl(crawler, method, is_anonymous(request)):
                return self.doubts.glance_at(request, method)
            page = self.page_of(request)
            return None if page is None else Lookup(request, method, page, crawler)
        except Exception as error:
            self.faults.report("look a request up", error)
            return None

    def respond(self, lookup: Lookup, waited: Wait | None = None) -> Answer | Watch | Wait | None:
        """The stored response, a watch for the origin's, or a pause. It waits for the store."""
        try:
            if waited:
                lookup = Lookup(lookup.request, lookup.method, lookup.page, lookup.crawler)
            self.finder.look_up(lookup)
            entry = lookup.entry
            if entry and not waited and lookup.now >= entry.checked_at:
                self.metrics.gap(lookup.now - entry.checked_at)
            if entry and lookup.decision.answers and (answer := self._answer(lookup, entry)):
                if waited:
                    self.metrics.tally((CACHE, "waited"))
                return answer
            turn = waited.again(lookup) if waited else self.bursts.join(lookup)
            return turn if isinstance(turn, Wait) else self._proxy(lookup, turn)
        except Exception as error:
            self.faults.report("look a request up", error)
            return None

    def _answer(self, lookup: Lookup, entry: Entry) -> Answer | None:
        decision, age = lookup.decision, lookup.now - entry.checked_at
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

    def _proxy(self, lookup: Lookup, release: Release | None) -> Watch:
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
                self.records.drop(lookup.page)
            elif lookup.reading is not None and lookup.method == "GET":
                self.records.reserve(lookup.reading)
        lookup.now = self.now()
        return Watch(self.settler, self.faults, lookup, release)
