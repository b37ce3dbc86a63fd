"""An armed cache with one window, played one page at a time. The rules make every decision."""

from collections.abc import Iterable

from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..rules import effects, history
from ..rules.decisions import FRESH, MISS, STALE, decide
from ..rules.entry import Entry, Epoch, Record, Sight
from ..rules.windows import recheck_method
from ..settings import Settings
from .traffic import Ask

_EPOCH, _SIGHT, _PAGE = Epoch(b""), Sight(), Page("", "", "/", NO_ROUTE)


class Simulation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.saved = self.wrong = 0
        self.turn_page()

    def turn_page(self) -> None:
        self._record = Record(b"")

    def play(self, asks: Iterable[Ask]) -> None:
        """The logged status is what the origin says, whether to the crawler or to a re-check."""
        settings, record = self.settings, self._record
        for now, (status, method, crawler), carrier in asks:
            variant = f"{crawler.mobile} {carrier}".encode()
            entry = next((each for each in record.entries if each.variant == variant), None)
            decision = MISS
            if entry:
                decision = decide(settings, record, entry, _EPOCH, "clear", crawler, _PAGE, now)
            self.wrong += decision.answers and history.is_found(status)
            if decision is FRESH:
                self.saved += 1
                continue
            if decision is STALE and entry is not None:
                method = recheck_method(settings, entry, _SIGHT, now)
            effect = effects.effect_of(
                settings, decision, entry, _EPOCH, _SIGHT, method, status, False, now
            )
            by, others = effects.witness(decision, method), _without(record, entry)
            if effect == "store":
                record = history.fallen(record, False, now) or record
                entry = effects.stored(settings, entry, status, _EPOCH, crawler.name, by, now)
                entry.variant = variant
                record = history.with_entry(record, entry, others)
            elif effect == "drop":
                record = history.found(record, status, now)
            elif effect == "doubt":
                record = history.doubted(settings, record, False, now) or record
            elif effect == "confirm" and entry is not None:
                record.entries = [effects.confirmed(entry, effect, crawler.name, by, now), *others]
        self._record = record


def _without(record: Record, entry: Entry | None) -> list[Entry]:
    return [each for each in record.entries if each is not entry]
