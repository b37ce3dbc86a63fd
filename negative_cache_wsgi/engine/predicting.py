"""Answers for a URL that no entry covers, where the rules predict that it is dead."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from http.client import responses

from cachetools import LRUCache

from ..errors import StoreError
from ..request.urls import wide_form
from ..request.variants import Variants
from ..rules import predictions
from ..rules.clients import entry_for
from ..rules.decisions import AUDIT_PREDICTION
from ..rules.entry import Entry, Record
from ..rules.headers import Answer, predicted_headers
from ..settings import Route, Settings
from ..sitemaps.guard import Guard
from ..stores.bodies import Bodies
from ..stores.books import Books
from ..stores.nodes import Node
from ..stores.records import Reading, Records
from .lookup import Lookup

# A body that so many paths have had, byte for byte, says nothing about any of them.
SHARED_BY = 5
_OWN_PAGE = b"<!doctype html>\n<title>Not found</title>\n<h1>Not found</h1>\n"
_HTML = "text/html; charset=utf-8"
_NO_RECORD = Record(b"")

_Audience = tuple[Route, str, bool]  # with the origin, and whether it is mobile


class Predictor:
    def __init__(
        self,
        settings: Settings,
        variants: Variants,
        records: Records,
        bodies: Bodies,
        books: Books,
        guard: Guard,
        now: Callable[[], int],
    ) -> None:
        self._variants, self._records, self._bodies = variants, records, bodies
        self._books, self._guard, self._now = books, guard, now
        status = 404 if 404 in settings.statuses else settings.statuses[0]
        self._own_status = f"{status} {responses.get(status, 'Not Found')}"
        self._paths: LRUCache[tuple[_Audience, bytes, bytes], set[int]] = LRUCache(256)
        self._shared: LRUCache[_Audience, tuple[Entry, Node]] = LRUCache(256)
        self._sharing = threading.Lock()

    def predict(self, settings: Settings, lookup: Lookup, counts: bool = True) -> None:
        """Changes the lookup's decision, if it can. `counts` uses up one of the URL's answers."""
        reading, page, crawler, now = lookup.reading, lookup.page, lookup.crawler, self._now()
        if reading is None or not predictions.is_open_to_prediction(
            lookup.decision, reading.record or _NO_RECORD, reading.epoch, crawler, page, now
        ):
            return
        with contextlib.suppress(StoreError):
            book = self._books.about(page)
            lookup.history = history = self._records.whole_history(page, reading)
            basis = predictions.basis_for(
                settings, book, page, crawler, history, lookup.exists, reading.epoch, now
            )
            if basis is None or self._guard.check(page) != "clear":
                return
            decision = predictions.decision_on_prediction(settings, page, now)
            if basis == "section" and counts and decision is not AUDIT_PREDICTION:
                self._records.reserve(reading)
                counting = partial(predictions.after_prediction, history=history)
                if not self._records.update(reading, counting):
                    return
            lookup.decision, lookup.basis, lookup.now = decision, basis, now

    def response(self, lookup: Lookup) -> Answer:
        page, mobile = lookup.page, lookup.crawler.mobile
        with self._sharing:
            entry, node = self._shared.get((page.route, page.origin, mobile), (None, None))
        if entry and node and entry_for([entry], self._variants, lookup.request, page, mobile):
            gzipped = page.facts.takes_gzip
            with contextlib.suppress(StoreError):
                if body := self._bodies.fetch(node, entry.body, gzipped):
                    types = (
                        value for name, value in entry.headers if name.lower() == "content-type"
                    )
                    headers = predicted_headers(next(types, _HTML), len(body), gzipped)
                    return entry.status_line, headers, body
        return self._own_status, predicted_headers(_HTML, len(_OWN_PAGE), False), _OWN_PAGE

    def learn_from(self, lookup: Lookup, reading: Reading, entry: Entry, is_first: bool) -> None:
        """A response that the origin lets us keep for only a while speaks for no other URL."""
        page, crawler = lookup.page, lookup.crawler
        if entry.altered or entry.lifetime:
            return
        witness, at = (
            predictions.witness_of(crawler, page),
            max(entry.checked_at, reading.epoch.clock),
        )
        self._books.add(predictions.Evidence("dead", page, at, witness, is_first, lookup.exists))
        audience = page.route, page.origin, crawler.mobile
        with self._sharing:
            paths = self._paths.setdefault((audience, entry.variant, entry.body), set())
            if len(paths) < SHARED_BY:
                paths.add(hash(wide_form(page.resource).partition("?")[0].lower()))
            if len(paths) == SHARED_BY and not entry.as_is:
                self._shared[audience] = entry, reading.node
