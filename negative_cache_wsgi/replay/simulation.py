"""An armed cache with one window, played one page at a time. `policy` makes every decision."""

from collections.abc import Iterable

from ..rules.entry import Entry
from ..rules.policy import FRESH, STALE, changed, decide, is_live, recheck_method, settle, stored
from ..settings import Settings
from .traffic import Ask

_EPOCH = b""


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
            decision = decide(settings, entry, _EPOCH, "clear", crawler.excluded, now)
            if decision.answers and is_live(status):
                wrong += 1
            if decision is FRESH:
                saved += 1
                continue
            if decision is STALE and entry is not None:
                method = recheck_method(settings, entry, now)
            effect = settle(settings, decision, entry, method, status, False, now)
            if effect == "store":
                entries[variant] = stored(settings, entry, status, _EPOCH, now)
            elif effect == "drop":
                entries.clear()
            elif effect != "keep" and entry is not None:
                entries[variant] = changed(entry, effect, now)
        self.saved += saved
        self.wrong += wrong
