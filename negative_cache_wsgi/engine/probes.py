"""Tests the instrument: now and then, re-checks a page that a crawler has just got with 200."""

from collections import Counter
from collections.abc import Callable

from ..metrics.catalog import CACHE, ORIGIN_PROBE
from ..metrics.recorder import Metrics
from ..request.variables import Variables, as_text
from ..rules import sight
from ..rules.entry import Sight
from ..settings import Route, Settings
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
        # The entries that HEADs and re-checks have confirmed since the last probe.
        self.confirmed: Counter[Route] = Counter()
        self._passed: Counter[Route] = Counter()  # probes in a row
        self._probed_at: dict[Route, int] = {}
        self._faults = FaultLog()

    def offer(self, request: Variables, route: Route, known: Sight, now: int) -> None:
        """`request` has just got a 200."""
        since_ms = now - self._probed_at.get(route, 0)
        if self._settings.dry_run or not sight.is_probe_due(
            known, self.confirmed[route], self._passed[route], since_ms
        ):
            return
        if self._asker.take_place(request):
            self._probed_at[route] = now
            del self.confirmed[route]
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
            self._passed[route] = self._passed[route] + 1 if found == "probe-ok" else 0
            self.confirmed[route] += found == "probe-error"  # so that it is tried again
            self._metrics.count(CACHE, found)
            self._asker.leave_place()

    def _ask(self, request: Variables, method: str) -> int:
        self._metrics.count(ORIGIN_PROBE)
        return self._asker.ask(request, method).status
