"""Tests the instrument: now and then, re-checks a page that a crawler has just got with 200."""

from collections.abc import Callable

from ..metrics.catalog import CACHE, ORIGIN_PROBE
from ..metrics.recorder import Metrics
from ..request.variables import Variables, as_text
from ..rules import sight
from ..rules.entry import Sight
from ..settings import HOUR_MS, Route, Settings
from ..stores.nodes import Nodes
from ..support.background import FaultLog, log
from .alarms import blindness
from .asking import Asker


class Probes:
    def __init__(
        self,
        settings: Settings,
        asker: Asker,
        nodes: Nodes,
        metrics: Metrics,
        now: Callable[[], int],
    ) -> None:
        self._settings, self._asker, self._nodes = settings, asker, nodes
        self._metrics, self._now = metrics, now
        # Where a HEAD or a re-check has confirmed an entry since the last probe. On a site that is
        # crawled slowly, a probe in every hour would cost more renders than the cache saves.
        self.relied_on: set[Route] = set()
        self._probed_at: dict[Route, int] = {}
        self._faults = FaultLog()

    def offer(self, request: Variables, route: Route, known: Sight, now: int) -> None:
        """`request` has just got a 200."""
        if self._settings.dry_run or not (route in self.relied_on or sight.is_head_blind(known)):
            return
        if 0 <= now - self._probed_at.get(route, 0) < HOUR_MS:
            return
        if self._asker.take_place(request):
            self._probed_at[route] = now
            self.relied_on.discard(route)
            text = as_text(request)
            try:
                self._asker.threads.run(lambda: self._run(text, route))
            except BaseException:
                self._asker.leave_place()
                raise

    def _run(self, request: Variables, route: Route) -> None:
        found: sight.Finding = "probe-error"
        try:
            head = self._ask(request, "HEAD")
            get = self._ask(request, "GET") if sight.needs_get(self._settings, head) else None
            found = sight.finding(self._settings, head, get)
            before, after = self._nodes.amend(
                lambda epoch: sight.after_probe(epoch, route, found, self._now())
            )
            news = blindness(sight.route_name(route), sight.sight_of(after, route))
            if news and after != before:
                log.warning("%s", news)
        except Exception as error:
            self._faults.report("probe a page", error)
        finally:
            if found == "probe-error":
                self.relied_on.add(route)
            self._metrics.count(CACHE, found)
            self._asker.leave_place()

    def _ask(self, request: Variables, method: str) -> int:
        self._metrics.count(ORIGIN_PROBE)
        return self._asker.ask(request, method).status
