"""An armed cache with one window. The rules take every step, and the caller keeps the store."""

from msgspec import Struct, field
from msgspec.structs import replace

from ..request.crawlers import Crawler
from ..request.page import Page
from ..rules import breaker, effects, history, predictions
from ..rules.bans import with_ban
from ..rules.clients import is_write, shows_page
from ..rules.decisions import FRESH, PREDICTED, STALE, GuardSays, choose
from ..rules.entry import Blindness, Epoch, Record, changing
from ..rules.predictions import Book, Evidence
from ..rules.windows import keep_record_s, recheck_method
from ..settings import Settings
from .asks import Ask
from .result import Policy

_FIRST_EPOCH = Epoch(b"")
_NOT_BLIND = Blindness()  # Re-checks see what crawlers see.


class Slot(Struct, array_like=True, gc=False):
    """A URL's place in the store. Its history outlasts its record."""

    record: Record = field(default_factory=lambda: Record(b""))
    kept_until: int = 0


class Simulation:
    """`marks` are those of the page, in all its spellings and on all hosts."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.policy, self.epoch = settings, Policy.of(settings), _FIRST_EPOCH
        self._book, self._live_segments = Book(), set[int]()

    def play(self, slot: Slot, marks: set[int], page: Page, ask: Ask, guard: GuardSays) -> None:
        """The status is what the origin says, whether to the crawler or to a re-check."""
        self._book.marks, is_kept = marks, ask.at < slot.kept_until
        record = slot.record if is_kept else Record(b"", history=slot.record.history)
        if ask.crawler:
            reserved = record if ask.method == "GET" and not is_kept else None
            changed = self._crawl(record, page, ask, ask.crawler, guard) or reserved
        elif history.is_found(ask.status) and shows_page(ask.method):
            changed = self._doubt(record, page, ask)
        else:
            return
        if changed:
            slot.record = changed if is_kept else replace(changed, generation=b"kept")
            slot.kept_until = ask.at + 1000 * keep_record_s(self.settings, changed)

    def list_page(self, marks: set[int], page: Page) -> None:
        self._book.marks = marks
        self._learn(Evidence("live", page))

    def _crawl(
        self, record: Record, page: Page, ask: Ask, crawler: Crawler, guard: GuardSays
    ) -> Record | None:
        settings, epoch, policy = self.settings, self.epoch, self.policy
        now, method, is_found = ask.at, ask.method, history.is_found(ask.status)
        by_variant = {it.variant: it for it in record.entries}
        plain_variant = f"{'dm'[crawler.mobile]}{page.rest_of_line} {page.resource}".encode()
        variant = b"altered " + plain_variant if page.altered else plain_variant
        own, plain = (
            by_variant.get(variant),
            by_variant.get(plain_variant) if page.altered else None,
        )
        entry, decision = choose(settings, record, own, plain, epoch, guard, crawler, page, now)
        predicts = policy.answer_unseen and page.route.answer_unseen and guard == "clear"
        if predicts and predictions.is_open_to_prediction(
            decision, record, epoch, crawler, page, now
        ):
            book, past = self._book_for(page), record.history
            if predictions.basis_for(settings, book, page, crawler, past, None, epoch, now):
                decision = predictions.decision_on_prediction(settings, page, now)
        policy.wrong += decision.answers and is_found
        policy.saved += decision is FRESH or decision is PREDICTED
        if decision is FRESH:
            return None
        if decision is PREDICTED:
            policy.predicted += 1
            policy.predicted_wrong += is_found
            return predictions.after_prediction(record, record.history)
        if decision is STALE and entry:
            method = recheck_method(settings, entry, _NOT_BLIND, now)
        effect = effects.effect_of(
            settings, decision, entry, epoch, _NOT_BLIND, method, ask.status, False, now
        )
        if predicts and is_found:
            self._learn(Evidence("live" if history.is_live(ask.status) else "moved", page))
        if effect == "keep":
            return None
        if effect == "doubt":
            return self._doubt(record, page, ask)
        if effect == "drop":
            if history.is_live(ask.status):
                self._step(breaker.after_alive(epoch.breaker, record.fell_at, now))
            return history.found(record, ask.status, now)
        by = effects.checked_by(decision, method)
        heard = effects.Confirmation(page, epoch, crawler.name, by, now)
        if effect == "confirm" and entry:
            confirm = changing(entry, lambda it: effects.confirmed(settings, it, effect, heard))
            return confirm(record)
        fallen = history.fallen(record, guard == "listed", now)
        if fallen and method == "GET" and not page.altered:
            record = fallen
            self._step(breaker.after_fall(epoch.breaker, now))
        if effect != "store" or guard != "clear":
            return record
        new = effects.stored(settings, record, entry, ask.status, heard)
        new.variant = variant
        if predicts and not page.altered:
            witness = predictions.witness_of(crawler, page)
            self._learn(Evidence("dead", page, now, witness, not record.history.dead_at))
        return history.with_entry(record, new, [it for it in record.entries if it is not entry])

    def _learn(self, evidence: Evidence) -> None:
        if self.policy.answer_unseen and evidence.page.route.answer_unseen:
            predictions.learn(self.settings, self._book_for(evidence.page), evidence)
            if evidence.kind == "live":
                self._live_segments.add(predictions.keys_of(evidence.page).segment)

    def _book_for(self, page: Page) -> Book:
        if (segment := predictions.keys_of(page).segment) in self._live_segments:
            self._book.marks.add(segment)
        return self._book

    def _doubt(self, record: Record, page: Page, ask: Ask) -> Record | None:
        self._learn(Evidence("visited", page))
        if not record.generation:  # The store has no record.
            return None
        return history.doubted(self.settings, record, is_write(ask.method), ask.at)

    def _step(self, step: breaker.Step) -> None:
        epoch, (state, ban) = self.epoch, step
        if state is not epoch.breaker:
            bans = with_ban(epoch.bans, ban) if ban else epoch.bans
            self.epoch = replace(epoch, breaker=state, bans=bans)
