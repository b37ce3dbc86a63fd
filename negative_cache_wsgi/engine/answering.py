"""The way in for every request: answers it from storage, or prepares for the origin's answer."""

import contextlib
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..metrics.catalog import AUDITS, BOT_MISS, CACHE, FRESH_ANSWER, ORIGIN_MISS, PREDICTED_ANSWER
from ..metrics.journal import Event, Journal
from ..metrics.recorder import Metrics
from ..request.crawlers import MAX_AGENT_LENGTH, Crawler
from ..request.page import Page
from ..request.variables import AGENT, METHOD, Variables, is_anonymous
from ..rules.clients import is_crawl
from ..rules.decisions import AUDITED_AFTER_MS, FRESH, MISS, PREDICTED, READ_FAILED
from ..rules.entry import Entry
from ..rules.headers import Answer, hit_headers
from ..rules.windows import is_cut_short, windows
from ..settings import Route, Settings
from ..stores.records import Records
from ..support.background import FaultLog
from .doubts import Doubts, OnStatus
from .exists import Exists
from .leases import Bursts, Release
from .lookup import Finder, Lookup, Wait
from .predicting import Predictor
from .rechecks import Rechecks
from .settling import Settler
from .unrouted import Unrouted
from .watching import ResponseWatcher


class Engine(Struct):
    """Neither `admit` nor `respond` raises. None means that the request is simply passed on."""

    settings: Settings
    identify: Callable[[str], Crawler | None]
    page_of: Callable[[Variables], Page | None]
    finder: Finder
    records: Records
    settler: Settler
    rechecks: Rechecks
    bursts: Bursts
    doubts: Doubts
    unrouted: Unrouted
    exists: Exists | None
    predictor: Predictor
    metrics: Metrics
    route_labels: dict[Route, str]
    journal: Journal
    now: Callable[[], int]
    faults: FaultLog

    def admit(self, request: Variables) -> Lookup | OnStatus | None:
        """A crawl to `respond` to, or else what wants to see the status. It does no I/O."""
        try:
            crawler = self.identify(request.get(AGENT, "")[:MAX_AGENT_LENGTH])
            method = request[METHOD]
            if crawler is None or not is_crawl(crawler, method, is_anonymous(request)):
                return self.doubts.on_status_for(request, method)
            page = self.page_of(request)
            if page is None:
                return self.unrouted.on_status_for(request)
            return Lookup(request, method, page, crawler)
        except Exception as error:
            self.faults.report("look a request up", error)
            return None

    def respond(
        self, lookup: Lookup, waited: Wait | None = None
    ) -> Answer | ResponseWatcher | Wait | None:
        """The stored response, a watcher for the origin's, or a pause. It waits for the store."""
        try:
            if waited is None:
                self.finder.look_up(lookup)
                if lookup.entry and lookup.now >= lookup.entry.checked_at:
                    self.metrics.gap(lookup.now - lookup.entry.checked_at)
                if self.exists and (pause := self.exists.ask(lookup)):
                    return pause
            elif self.exists and waited.call:
                self.exists.hear(lookup, waited.call)
                waited = None
            else:
                asked = lookup.request, lookup.method, lookup.page, lookup.crawler
                self.finder.look_up(lookup := Lookup(*asked, exists=lookup.exists))
            entry = lookup.entry
            if entry and lookup.decision.answers and (answer := self._answer(lookup, entry)):
                if waited:
                    self.metrics.tally((CACHE, "waited"))
                return answer
            if lookup.page.route.answer_unseen and not waited:
                self.predictor.predict(self.settings, lookup)
                if lookup.decision is PREDICTED:
                    return self._predicted(lookup)
            turn = self.bursts.again(waited, lookup) if waited else self.bursts.join(lookup)
            return turn if isinstance(turn, Wait) else self._proxy(lookup, turn)
        except Exception as error:
            self.faults.report("look a request up", error)
            return None

    def foresee(self, lookup: Lookup, pick: Callable[..., Entry | None]) -> None:
        """Fills a lookup in as `respond` would, but draws no audit and changes no record."""
        settings = replace(self.settings, audit_share=0)
        replace(self.finder, settings=settings).look_up(lookup, pick)
        lookup.heed(lookup.exists)
        if lookup.page.route.answer_unseen:
            self.predictor.predict(settings, lookup, counts=False)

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
        if age > AUDITED_AFTER_MS and decision is FRESH:
            self.metrics.tally((AUDITS, "entry", "answered", self.route_labels[lookup.page.route]))
        seen = Event(lookup.page, lookup.crawler, lookup.method, entry.status, lookup.now, decision)
        seen.confirmed_at = entry.checked_at
        self.journal.add(seen)
        body, fresh = lookup.body, windows(self.settings, entry)[0]
        headers = hit_headers(entry, len(body), lookup.gzipped, age, fresh)
        return entry.status_line, headers, body if lookup.method == "GET" else b""

    def _predicted(self, lookup: Lookup) -> Answer:
        page, crawler = lookup.page, lookup.crawler
        status_line, headers, body = self.predictor.response(lookup)
        self.metrics.tally((PREDICTED_ANSWER, crawler.name))
        self.metrics.tally((AUDITS, "prediction", "answered", self.route_labels[page.route]))
        status = int(status_line[:3])
        self.journal.add(Event(page, crawler, lookup.method, status, lookup.now, PREDICTED))
        return status_line, headers, body if lookup.method == "GET" else b""

    def _proxy(self, lookup: Lookup, release: Release | None) -> ResponseWatcher:
        tally, decision = self.metrics.tally, lookup.decision
        lookup.request = dict(lookup.request)  # The app may change it.
        if self.settings.enabled:
            tally((BOT_MISS, lookup.crawler.name))
            tally((ORIGIN_MISS,))
        if decision.counted:
            tally((CACHE, decision.name))
        elif lookup.entry and is_cut_short(self.settings, lookup.entry, lookup.now):
            tally((CACHE, "origin-expired"))
        # The pool has logged a failure, and a write without a generation is refused.
        with contextlib.suppress(StoreError):
            if decision.drops:
                self.records.purge([lookup.page])
            elif lookup.reading is not None and lookup.method == "GET":
                self.records.reserve(lookup.reading)
        lookup.now = self.now()
        return ResponseWatcher(self.settler, self.faults, lookup, release)
