"""Counts the crawlers' 404s that match no route, so that `report` can show a mistyped one."""

from functools import partial

from msgspec import Struct

from ..metrics.catalog import CACHE
from ..metrics.recorder import Metrics
from ..request.page import Pages
from ..request.urls import is_file
from ..request.variables import Variables
from ..settings import Settings
from ..support.background import FaultLog
from .doubts import OnStatus


class Unrouted(Struct):
    settings: Settings
    pages: Pages
    metrics: Metrics
    faults: FaultLog

    def on_status_for(self, request: Variables) -> OnStatus | None:
        return partial(self._count, dict(request)) if self.settings.enabled else None

    def _count(self, request: Variables, status_line: str) -> None:
        try:
            is_dead = int(status_line[:3]) in self.settings.statuses
            page = self.pages.of_request(request, anywhere=True) if is_dead else None
            if page and not is_file(page.resource):
                self.metrics.tally((CACHE, "no-route"))
                self.metrics.counters.add_unrouted(page.resource)
        except Exception as error:  # A page_url callable is the app's code.
            self.faults.report("act on a response", error)
