"""Puts entries in doubt when somebody else gets their page. Batched, off the request."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..metrics.journal import Journal, Seen
from ..metrics.recorder import Metrics
from ..request.page import Page, Pages, decoded_path
from ..request.urls import octets_to_text
from ..request.variables import METHOD, Variables
from ..rules import history
from ..rules.clients import Scope, is_sighting, is_write
from ..settings import Settings
from ..stores.records import Records
from ..support.background import FaultLog, Periodic

MAX_WAITING = 2_000
_EVERY_S = 0.2

# To be called with the status line of the origin's response. It never raises.
Glance = Callable[[str], None]


class Doubts:
    def __init__(
        self,
        settings: Settings,
        pages: Pages,
        scope: Scope,
        records: Records,
        metrics: Metrics,
        journal: Journal,
        now: Callable[[], int],
    ) -> None:
        self._settings, self._pages, self._scope = settings, pages, scope
        self._records, self._metrics, self._now = records, metrics, now
        self._journal = journal
        self._waiting: deque[Variables] = deque()
        # By URL, with whether it was written to. A page stays here while its node is down.
        self._unread: dict[str, tuple[Page, bool]] = {}
        self._draining = threading.Lock()
        self._faults = FaultLog()
        self.job = Periodic("look into doubts", _EVERY_S, self.drain)

    def glance_at(self, request: Variables, method: str) -> Glance | None:
        """For a request that is no crawl. Its page is worked out later, from a copy."""
        settings = self._settings
        if not (settings.enabled and is_sighting(method)):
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

    def drain(self) -> None:
        with self._draining:
            for _ in range(len(self._waiting)):
                try:
                    self._note(self._waiting.popleft())
                except Exception as error:  # A page_url callable is the app's code.
                    self._faults.report("look into a doubt", error)
            for page, record in self._records.read_many(
                [page for page, _ in self._unread.values()]
            ):
                by_write = self._unread.pop(page.url)[1]
                doubt = partial(history.doubted, self._settings, by_write=by_write, now=self._now())
                with contextlib.suppress(StoreError):  # It is then dropped when the node is back.
                    raised = record and doubt(record) and self._records.supersede(page, doubt)
                    if raised and record and record.entries:
                        self._metrics.count(CACHE, "doubt-raised")

    def _note(self, request: Variables) -> None:
        page = self._pages.of_request(request)
        if page is None or self._scope.bypass(page):
            return
        self._journal.add(Seen(page, None, request[METHOD], 200, self._now()))
        _, by_write = self._unread.get(page.url, (page, False))
        if len(self._unread) < 4 * MAX_WAITING:
            self._unread[page.url] = page, by_write or is_write(request[METHOD])
        else:
            self._metrics.tally((CACHE, "doubt-shed"))
