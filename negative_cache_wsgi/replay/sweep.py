"""Plays requests through many windows. They may come from a log or from anywhere else."""

from collections.abc import Iterable, Sequence

from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..request.urls import split_url
from ..settings import Settings
from .asks import Ask
from .simulation import Simulation


def sweep(windows: Sequence[Settings], asks: Iterable[tuple[str, Ask, bool]]) -> list[Simulation]:
    """Takes each request with its URL and whether that is listed, in order of time."""
    simulations = [Simulation(settings) for settings in windows]
    for url, ask, listed in asks:
        page = Page(*split_url(url), NO_ROUTE, ask.carrier, altered=ask.altered)
        for simulation in simulations:
            simulation.play(page, ask, "listed" if listed else "clear")
    return simulations
