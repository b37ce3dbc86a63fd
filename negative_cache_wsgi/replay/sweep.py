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
from .simulation import Simulation

_ASKS_AT_ONCE = 4096


class Findings(NamedTuple):
    policies: list[Policy]
    recommended: Policy | None
    conclusion: Conclusion


def find_window(
    site: Settings, pages: Iterable[Iterable[Ask]], span_ms: int, weight: float = 1
) -> Findings:
    """Tries the usual windows on each page's requests, which are in order of time.

    `span_ms` is how long the site was watched. In a sample, each page stands for `weight` pages.
    """
    sweep = Sweep(windows_to_try(site, span_ms, Choices()))
    for asks in pages:
        sweep.turn_page()
        for some in in_batches(asks):
            sweep.play(some)
    policies = sweep.policies(weight)
    return Findings(policies, *recommend(site, policies, span_ms))


def in_batches(asks: Iterable[Ask]) -> Iterator[list[Ask]]:
    """A page may have more requests than fit in memory."""
    rest = iter(asks)
    while some := list(islice(rest, _ASKS_AT_ONCE)):
        yield some


class Sweep:
    def __init__(self, windows: Sequence[Settings], outages: Outages | None = None) -> None:
        self._simulations = [Simulation(settings) for settings in windows]
        self._outages = outages or Outages()
        self._is_new_page = True

    def turn_page(self) -> None:
        self._is_new_page = True

    def play(self, asks: list[Ask]) -> None:
        """Takes the page's next batch."""
        if self._is_new_page:
            if len(asks) == 1:  # as most dead pages have, which no window changes
                return
            self._is_new_page = False
            for simulation in self._simulations:
                simulation.turn_page()
        for ask in asks:
            epoch = self._outages.epoch_at(ask.at)
            for simulation in self._simulations:
                simulation.play(ask, epoch)

    def policies(self, weight: float = 1) -> list[Policy]:
        return [
            Policy.of(each.settings, round(each.saved * weight), round(each.wrong * weight))
            for each in self._simulations
        ]
