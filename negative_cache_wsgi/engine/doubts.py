"""Puts entries in doubt when somebody else gets their page. Batched, off the request."""

import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..metrics.journal import Event, Journal
from ..metrics.recorder import Metrics
from ..request.page import Page, Pages, decoded_path
from ..request.urls import octets_to_text
from ..request.variables import METHOD, Variables
from ..rules import history
from ..rules.clients import Scope, is_write, shows_page
from ..rules.predictions import Evidence
from ..settings import Settings
from ..stores.books import Books
from ..stores.nodes import Node
from ..stores.records import Records
from ..support.background import FaultLog, Periodic

MAX_WAITING, MAX_UNREAD = 2_000, 8_000
_EVERY_S = 0.2

# To be called with the status line of the origin's response. It never raises.
OnStatus = Callable[[str], None]


class Doubts:
    def __init__(
        self,
        settings: Settings,
        pages: Pages,
        scope: Scope,
        records: Records,
        books: Books,
        metrics: Metrics,
        journal: Journal,
        now: Callable[[], int],
    ) -> None:
        self._settings, self._pages, self._scope = settings, pages, scope
        self._records, self._metrics, self._now = records, metrics, now
        self._journal, self._books = journal, books
        self._waiting: deque[Variables] = deque()
        # By node and URL, with whether it was written to. They stay here while their node is down.
        self._unread: dict[Node, dict[str, tuple[Page, bool]]] = defaultdict(dict)
        self._draining = threading.Lock()
        self._faults = FaultLog()
        self.job = Periodic("look into doubts", _EVERY_S, self.drain)

    def on_status_for(self, request: Variables, method: str) -> OnStatus | None:
        """For a request that is no crawl. Its page is worked out later, from a copy."""
        settings = self._settings
        if not (settings.enabled and shows_page(method)):
            return None
        path = octets_to_text(decoded_path(request))
        if settings.page_url or self._pages.routes.match(path).negative_cache:
            return partial(self.add, dict(request))
        return None

    def add(self, request: Variables, status_line: str) -> None:
        if not "2" <= status_line < "4":
            return
        # A write is better evidence than a read, so reads are shed first.
        if len(self._waiting) < MAX_WAITING * (1 + is_write(request[METHOD])):
            self._waiting.append(request)
            self.job.start()
        else:
            self._metrics.tally((CACHE, "doubt-shed"))
            self._books.end_sections()

    def drain(self) -> None:
        with self._draining:
            for _ in range(len(self._waiting)):
                try:
                    self._note(self._waiting.popleft())
                except Exception as error:  # A page_url callable is the app's code.
                    self._faults.report("look into a doubt", error)
            for node, unread in self._unread.items():
                with contextlib.suppress(StoreError):
                    self._raise_doubts(node, unread)
                if len(unread) > MAX_UNREAD:
                    # Too many to remember, so all entries of that node are refused when it is back.
                    node.owe(node.epoch_key)
                    unread.clear()

    def _raise_doubts(self, node: Node, unread: dict[str, tuple[Page, bool]]) -> None:
        for page, record in self._records.read_many(node, [page for page, _ in unread.values()]):
            by_write = unread.pop(page.url)[1]
            doubt = partial(history.doubted, self._settings, by_write=by_write, now=self._now())
            raised = record and doubt(record) and self._records.supersede(page, doubt)
            if raised and record and record.entries:
                self._metrics.count(CACHE, "doubt-raised")

    def _note(self, request: Variables) -> None:
        page = self._pages.of_request(request)
        if page is None or self._scope.bypass(page):
            return
        self._journal.add(Event(page, None, request[METHOD], 200, self._now()))
        self._books.add(Evidence("visited", page))
        unread = self._unread[self._records.place(page)[0]]
        _, by_write = unread.get(page.url, (page, False))
        unread[page.url] = page, by_write or is_write(request[METHOD])
