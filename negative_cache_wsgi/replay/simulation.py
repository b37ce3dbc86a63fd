"""An armed cache with one window and a dict for its store. The rules take every step."""

from msgspec.structs import replace

from ..request.crawlers import Crawler
from ..request.page import Page
from ..rules import breaker, effects, history, predictions
from ..rules.bans import with_ban
from ..rules.clients import is_write, shows_page
from ..rules.decisions import FRESH, PREDICTED, STALE, Decision, GuardSays, choose
from ..rules.entry import Blindness, Entry, Epoch, Record, changing
from ..rules.predictions import Book, Evidence
from ..rules.windows import keep_record_s, recheck_method
from ..settings import Settings
from .asks import Ask

_BLANK = Record(b"")
_NOT_BLIND = Blindness()  # Re-checks see what crawlers see.


class Simulation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.saved = self.wrong = 0
        self.epoch, self.book = Epoch(b""), Book()
        self.records: dict[str, tuple[Record, int]] = {}  # each with when the store lets it go

    def play(self, page: Page, ask: Ask, guard: GuardSays = "clear") -> None:
        """The status is what the origin says, whether to the crawler or to a re-check."""
        record, kept_until = self.records.get(page.url, (_BLANK, 0))
        if ask.at >= kept_until:
            record = Record(b"", history=record.history)
        if ask.crawler:
            changed = self._crawl(record, page, ask, ask.crawler, guard)
        elif history.is_found(ask.status) and shows_page(ask.method):
            changed = self._doubt(record, page, ask) if ask.at < kept_until else None
            self._learn(Evidence("visited", page))
        else:
            return
        if changed:
            self.records[page.url] = changed, ask.at + 1000 * keep_record_s(self.settings, changed)

    def _crawl(
        self, record: Record, page: Page, ask: Ask, crawler: Crawler, guard: GuardSays
    ) -> Record | None:
        settings, epoch, now, method = self.settings, self.epoch, ask.at, ask.method
        own = _entry_for(record, crawler, page.carrier, page.altered)
        plain = _entry_for(record, crawler, page.carrier, False) if page.altered else None
        entry, decision = choose(settings, record, own, plain, epoch, guard, crawler, page, now)
        basis = None
        if page.route.answer_unseen and guard == "clear":
            basis = self._basis(decision, record, page, crawler, now)
            decision = (
                predictions.decision_on_prediction(settings, page, now) if basis else decision
            )
        self.wrong += decision.answers and history.is_found(ask.status)
        if decision is FRESH or decision is PREDICTED:
            self.saved += 1
            return predictions.after_prediction(record, record.history) if basis else None
        if decision is STALE and entry:
            method = recheck_method(settings, entry, _NOT_BLIND, now)
        effect = effects.effect_of(
            settings, decision, entry, epoch, _NOT_BLIND, method, ask.status, False, now
        )
        if history.is_found(ask.status):
            self._learn(Evidence("live" if history.is_live(ask.status) else "moved", page))
        if effect == "doubt":
            return self._doubt(record, page, ask)
        if effect == "drop":
            if history.is_live(ask.status):
                self._step(breaker.after_alive(epoch.breaker, record.fell_at, now))
            return history.found(record, ask.status, now)
        by = effects.checked_by(decision, method)
        heard = effects.Confirmation(page, epoch, crawler.name, by, now)
        if effect == "confirm" and entry:
            return changing(entry, lambda it: effects.confirmed(settings, it, effect, heard))(
                record
            )
        if effect == "keep":
            return None
        fallen = history.fallen(record, guard == "listed", now)
        if fallen and method == "GET" and not page.altered:
            record = fallen
            self._step(breaker.after_fall(epoch.breaker, now))
        if effect != "store" or guard != "clear":
            return record
        new = effects.stored(settings, record, entry, ask.status, heard)
        new.variant = _variant_of(crawler, page.carrier, page.altered)
        if page.route.answer_unseen and not page.altered:
            witness = predictions.witness_of(crawler, page)
            self._learn(Evidence("dead", page, now, witness, not record.history.dead_at))
        return history.with_entry(record, new, [it for it in record.entries if it is not entry])

    def _basis(
        self, decision: Decision, record: Record, page: Page, crawler: Crawler, now: int
    ) -> predictions.Basis | None:
        if not predictions.is_open_to_prediction(decision, record, self.epoch, crawler, page, now):
            return None
        return predictions.basis_for(
            self.settings, self.book, page, crawler, record.history, None, self.epoch, now
        )

    def _doubt(self, record: Record, page: Page, ask: Ask) -> Record | None:
        return history.doubted(self.settings, record, is_write(ask.method), ask.at)

    def _learn(self, evidence: Evidence) -> None:
        if evidence.page.route.answer_unseen:
            predictions.learn(self.settings, self.book, evidence)

    def _step(self, step: breaker.Step) -> None:
        epoch, (state, ban) = self.epoch, step
        if state is not epoch.breaker:
            bans = with_ban(epoch.bans, ban) if ban else epoch.bans
            self.epoch = replace(epoch, breaker=state, bans=bans)


def _variant_of(crawler: Crawler, carrier: str, altered: bool) -> bytes:
    return b"%d%d%b" % (crawler.mobile, altered, carrier.encode())


def _entry_for(record: Record, crawler: Crawler, carrier: str, altered: bool) -> Entry | None:
    variant = _variant_of(crawler, carrier, altered)
    return next((entry for entry in record.entries if entry.variant == variant), None)
