"""An armed cache with one window, played one page at a time. The rules make every decision.

It takes the steps of the engine's lookup, settling and doubts, with one record for a store.
"""

from msgspec.structs import replace

from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..rules import effects, history
from ..rules.clients import is_sighting, is_write
from ..rules.decisions import FRESH, STALE, choose, decide
from ..rules.entry import Entry, Epoch, Record, Sight
from ..rules.windows import keep_record_s, recheck_method
from ..settings import Settings
from .asks import Ask

_BLANK = Record(b"")
# Re-checks see what crawlers see, and the page matters only to invalidations.
_SIGHT, _PAGE = Sight(), Page("", "", "/", NO_ROUTE)


def _variant_of(crawler: Crawler, carrier: str, altered: bool) -> bytes:
    return b"%d%d%b" % (crawler.mobile, altered, carrier.encode())


class Simulation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.saved = self.wrong = 0
        self.record: Record | None = None
        self.written_at = 0
        with_entry = Record(b"", [Entry(404, b"", 0, 0, 0)])
        longest_ms = settings.max_fresh_ms or settings.fresh_ms
        # While a dead page is asked for more often than this, the store keeps its record.
        self.safe_gap_ms = 1000 * keep_record_s(settings, with_entry) - longest_ms

    def play(self, ask: Ask, epoch: Epoch) -> None:
        """The status is what the origin says, whether to the crawler or to a re-check."""
        record = self.record
        if record and ask.at - self.written_at >= 1000 * keep_record_s(self.settings, record):
            self.record = None
        self.play_on_kept_record(ask, epoch)

    def play_on_kept_record(self, ask: Ask, epoch: Epoch) -> None:
        settings, crawler, now, method = self.settings, ask.crawler, ask.at, ask.method
        if crawler is None:
            if history.is_found(ask.status) and is_sighting(method):
                self._doubt(is_write(method), now)
            return
        own, plain = self.entry_for(ask, ask.altered), self.entry_for(ask) if ask.altered else None
        entry, decision = choose(
            settings, self.record or _BLANK, own, plain, epoch, "clear", crawler, _PAGE, now
        )
        self.wrong += decision.answers and history.is_found(ask.status)
        if decision is FRESH:
            self.saved += 1
            return
        if decision is STALE and entry:
            method = recheck_method(settings, entry, _SIGHT, now)
        elif method == "GET" and self.record is None:
            self._write(_BLANK, now)
        effect = effects.effect_of(
            settings, decision, entry, epoch, _SIGHT, method, ask.status, False, now
        )
        record, by = self.record or _BLANK, effects.witness(decision, method)
        if effect == "drop":
            self._write(history.found(record, ask.status, now), now)
        elif effect == "doubt":
            self._doubt(False, now)
        elif effect == "confirm" and entry:
            confirmed = effects.confirmed(entry, effect, crawler.name, by, now)
            entries = [confirmed if each is entry else each for each in record.entries]
            self._write(replace(record, entries=entries), now)
        elif effect in ("store", "withhold"):
            if method == "GET" and not ask.altered:
                self._write(history.fallen(record, False, now), now)
            if effect == "store":
                new = effects.stored(settings, entry, ask.status, epoch, crawler.name, by, now)
                new.variant = _variant_of(crawler, ask.carrier, ask.altered)
                others = [each for each in record.entries if each is not entry]
                self._write(history.with_entry(self.record or record, new, others), now)

    def follow(self, record: Record, entry: Entry, asks: list[Ask], epoch: Epoch) -> Entry:
        """For plain GETs that share an entry and all get a dead status, which need no record."""
        settings = self.settings
        for ask in asks:
            crawler, now = ask.crawler, ask.at
            assert crawler
            decision = decide(settings, record, entry, epoch, "clear", crawler, _PAGE, now)
            if decision is FRESH:
                self.saved += 1
                continue
            method = recheck_method(settings, entry, _SIGHT, now) if decision is STALE else "GET"
            effect = effects.effect_of(
                settings, decision, entry, epoch, _SIGHT, method, ask.status, False, now
            )
            by, variant = effects.witness(decision, method), entry.variant
            if effect == "confirm":
                entry = effects.confirmed(entry, effect, crawler.name, by, now)
            else:
                entry = effects.stored(settings, entry, ask.status, epoch, crawler.name, by, now)
                entry.variant = variant
        return entry

    def entry_for(self, ask: Ask, altered: bool = False) -> Entry | None:
        if self.record and ask.crawler:
            variant = _variant_of(ask.crawler, ask.carrier, altered)
            for entry in self.record.entries:
                if entry.variant == variant:
                    return entry
        return None

    def _doubt(self, by_write: bool, now: int) -> None:
        if self.record:
            self._write(history.doubted(self.settings, self.record, by_write, now), now)

    def _write(self, record: Record | None, now: int) -> None:
        if record:
            self.record, self.written_at = record, max(now, self.written_at)
