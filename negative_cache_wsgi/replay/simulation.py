"""An armed cache with one window, played one page at a time. The rules make every decision."""

from collections.abc import Iterable

from ..rules.decisions import FRESH, STALE, decide
from ..rules.effects import changed, effect_of, is_live, stored
from ..rules.entry import Entry, Epoch
from ..rules.windows import recheck_method
from ..settings import Settings
from .traffic import Ask

_EPOCH = Epoch(b"")


class Simulation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.saved = self.wrong = 0
        self._entries: dict[tuple[bool, str], Entry] = {}

    def turn_page(self) -> None:
        self._entries.clear()

    def play(self, asks: Iterable[Ask]) -> None:
        """The logged status is what the origin says, whether to the crawler or to a re-check."""
        settings, entries = self.settings, self._entries
        saved = wrong = 0
        for now, (status, method, crawler), carrier in asks:
            variant = crawler.mobile, carrier
            entry = entries.get(variant)
            decision = decide(settings, entry, _EPOCH, "clear", crawler, now)
            if decision.answers and is_live(status):
                wrong += 1
            if decision is FRESH:
                saved += 1
                continue
            if decision is STALE and entry is not None:
                method = recheck_method(settings, entry, now)
            effect = effect_of(settings, decision, entry, method, status, False, now)
            if effect == "store":
                entries[variant] = stored(settings, entry, status, _EPOCH, now)
            elif effect == "drop":
                entries.clear()
            elif effect != "keep" and entry is not None:
                entries[variant] = changed(entry, effect, now)
        self.saved += saved
        self.wrong += wrong
