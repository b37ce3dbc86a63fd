"""Plays pages' requests through many windows. They may come from a log or from anywhere else."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..report.conclusion import Conclusion
from ..settings import Settings
from .advice import recommend
from .asks import Ask
from .candidates import Choices, windows_to_try
from .outages import Outages
from .result import Policy
from .shortcuts import Endings, play_stretch
from .simulation import Simulation
from .stretches import Stretch, stretches

_ASKS_AT_ONCE = 4096


class Findings(NamedTuple):
    policies: list[Policy]
    recommended: Policy | None
    conclusion: Conclusion


def find_window(site: Settings, pages: Iterable[Iterable[Ask]], span_ms: int) -> Findings:
    """Tries the usual windows on each page's requests, which are in order of time.

    `span_ms` is how long the site was watched.
    """
    sweep = Sweep(windows_to_try(site, span_ms, Choices()))
    for asks in pages:
        for some, ends_page in in_batches(asks):
            sweep.play(some, ends_page)
    policies = sweep.policies()
    return Findings(policies, *recommend(site, policies, span_ms))


def in_batches(asks: Iterable[Ask]) -> Iterator[tuple[list[Ask], bool]]:
    """A page may have more requests than fit in memory. Says of each batch if it is the last."""
    rest = iter(asks)
    some = list(islice(rest, _ASKS_AT_ONCE))
    while len(some) == _ASKS_AT_ONCE and (more := list(islice(rest, _ASKS_AT_ONCE))):
        yield some, False
        some = more
    yield some, True


class Sweep:
    """Gives what `Simulation.play` would for every window and request, with far fewer steps."""

    def __init__(self, windows: Sequence[Settings], outages: Outages | None = None) -> None:
        self._simulations = [Simulation(settings) for settings in windows]
        self._outages = outages or Outages()
        self._statuses = windows[0].statuses
        # Until a page has an entry, no window can differ, and this one plays for all.
        self._scout, self._together = Simulation(windows[0]), True
        self._endings = Endings(self._simulations)

    def play(self, asks: list[Ask], ends_page: bool) -> None:
        """Takes the next batch of a page's requests."""
        is_alone = self._together and ends_page and len(asks) == 1
        cut = [] if is_alone else list(stretches(asks, self._statuses, self._outages))
        for stretch in cut:
            is_ending = self._together and ends_page and stretch is cut[-1]
            if is_ending and self._endings.play(self._scout, stretch):
                break
            if self._together:
                stretch = self._scout_ahead(stretch)
            if stretch.asks:
                play_stretch(self._simulations, stretch)
        if ends_page:
            self._scout.record, self._scout.written_at, self._together = None, 0, True

    def policies(self) -> list[Policy]:
        return [Policy.of(each.settings, each.saved, each.wrong) for each in self._simulations]

    def _scout_ahead(self, stretch: Stretch) -> Stretch:
        """Gives what is left of the stretch once there is an entry."""
        scout, rest = self._scout, iter(stretch.asks)
        if stretch.sort == "found":
            play_stretch([scout], stretch)
            return stretch._replace(asks=[])
        for ask in rest:
            scout.play(ask, stretch.epoch)
            if scout.record and scout.record.entries:
                self._together = False
                for each in self._simulations:
                    each.record, each.written_at = scout.record, scout.written_at
                break
        return stretch._replace(asks=list(rest))
