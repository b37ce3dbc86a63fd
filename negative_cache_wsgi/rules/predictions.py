"""Predicting that a URL is dead, where no entry can answer for it.

A prediction rests on the record of the URL's section, or on the app's `exists`. Either is believed
only after a long *run* of agreement with the origin, and one disagreement ends the run.
"""

from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.urls import wide_form
from ..settings import DAY_MS, HOUR_MS, Settings
from .bans import invalidations_of
from .blindness import route_name
from .breaker import is_open
from .decisions import (
    AUDIT_PREDICTION,
    EXPIRED,
    MISS,
    NEW_CRAWLER,
    PREDICTED,
    STORE_LOST,
    WOULD_PREDICT,
    Decision,
    is_drawn_for_audit,
)
from .entry import Epoch, History, Record
from .history import merged

RUN_LENGTH, BARREN_AFTER_MS, HEARD_BY_A_WITNESS, MOST_PREDICTED = 300, 7 * DAY_MS, 10, 3
_MAX_WITNESSES = 64
# After an invalidation, a section waits as if its run began anew, and the app's word for this long.
_EXISTS_BANNED_FOR_MS = HOUR_MS

Basis = Literal["section", "exists"]


class Run(Struct, frozen=True):
    length: int = 0
    since: int = 0
    until: int = 0
    witnesses: dict[str, int] = {}  # how many of its 404s each has had
    dry_only: bool = False  # a dry run has seen it disagree, where an armed cache would not have
    ended_by: str = ""  # the last URL for which `exists` was wrong


class Keys(Struct, frozen=True, gc=False):
    """The numbers under which a page is known. They are stored, so they must never change."""

    # Marks, which are never taken back:
    live: int  # a crawler got it, or it was listed or purged: in any spelling, on any host
    visited: int  # somebody else got it, which a JavaScript shell allows for any URL
    moved: int  # this very URL redirected, as http may for every path
    dry: int  # a dry run found it, where an armed cache would have answered
    segment: int  # its first path segment has had a live page
    # Runs, each of which there is once for every origin:
    own_section: int
    shared_section: int  # of all segments without a live page
    exists: int
    origin: int

    @property
    def marks(self) -> tuple[int, ...]:
        return self.live, self.visited, self.moved, self.dry, self.segment

    @property
    def runs(self) -> tuple[int, ...]:
        return self.own_section, self.shared_section, self.exists


def keys_of(page: Page) -> Keys:
    return _keys(page.origin, page.resource, route_name(page.route))


@lru_cache(maxsize=64)
def _keys(origin: str, resource: str, route: str) -> Keys:
    wide = wide_form(resource)
    path, query, _ = wide.partition("?")
    segment, slash, _ = path[1:].partition("/")
    own = f"section {query}/{segment}" if slash else f"top {query}"
    texts = (
        *(f"live {wide}", f"visited {wide}", f"moved {origin}{resource}", f"dry {wide}"),
        *(f"segment {segment}" if slash else "top", own, f"shared {query}" if slash else own),
        *(f"exists {route}", origin),
    )
    return Keys(*[xxh3_64_intdigest(text.encode()) >> 1 for text in texts])


class Book(Struct):
    """All that is known, or the part of it that concerns some pages."""

    marks: set[int] = set()
    runs: dict[int, dict[int, Run]] = {}  # by their key, and then by their origin's

    def section_of(self, keys: Keys) -> int:
        return keys.own_section if keys.segment in self.marks else keys.shared_section

    def has_seen(self, keys: Keys) -> bool:
        return not self.marks.isdisjoint((keys.live, keys.visited, keys.moved))


class Evidence(Struct, gc=False):
    """`dead` is a 404 that was stored, and `live` also stands for a listing or a purge."""

    kind: Literal["dead", "live", "moved", "visited"]
    page: Page
    at: int = 0
    witness: str = ""
    is_first: bool = False  # the page's first 404
    exists: bool | None = None  # what the app said
    unseen: bool = False  # an armed cache would have answered instead


def witness_of(crawler: Crawler, page: Page) -> str:
    """Requests with other headers, such as a wrong token, may get another status."""
    return f"{crawler.name} {page.facts.variants[0].hex()[:8]}"


def learn(settings: Settings, book: Book, evidence: Evidence) -> None:
    keys, kind, marks = keys_of(evidence.page), evidence.kind, book.marks
    section = book.section_of(keys)
    runs = book.runs.setdefault(section, {})
    if evidence.exists is False:
        app_runs = book.runs.setdefault(keys.exists, {})
        app_runs[keys.origin] = _after_apps_word(settings, app_runs.get(keys.origin), evidence)
    if kind == "dead":
        is_new = evidence.is_first and not book.has_seen(keys)
        if is_new or keys.origin in runs:
            runs[keys.origin] = _longer(settings, runs.get(keys.origin), evidence, is_new)
    elif keys.live in marks:
        pass
    elif evidence.unseen:
        marks.add(keys.dry)
        runs.update({origin: replace(run, dry_only=True) for origin, run in runs.items()})
    elif kind == "live":
        marks.update((keys.live, keys.segment))
        runs.clear()
    elif kind == "moved" and keys.moved not in marks:
        marks.add(keys.moved)
        runs.pop(keys.origin, None)
    elif kind == "visited":
        marks.add(keys.visited)


def _after_apps_word(settings: Settings, run: Run | None, evidence: Evidence) -> Run:
    if evidence.kind == "dead":
        return _longer(settings, run, evidence, True)
    path, mark, _ = evidence.page.url.partition("?")  # A query may hold a secret.
    ended = replace(run, dry_only=True) if run and evidence.unseen else Run()
    return replace(ended, ended_by=path[:1000] + "?..." * bool(mark))


def _longer(settings: Settings, run: Run | None, evidence: Evidence, counts: bool) -> Run:
    if run is None or (run.dry_only and not settings.dry_run):
        run = Run(ended_by=run.ended_by if run else "")
    heard = min(HEARD_BY_A_WITNESS, run.witnesses.get(evidence.witness, 0) + 1)
    witnesses = {**run.witnesses, evidence.witness: heard}
    if len(witnesses) > _MAX_WITNESSES:
        del witnesses[min(witnesses, key=witnesses.__getitem__)]
    if counts and not (run.length >= RUN_LENGTH and run.until - run.since >= BARREN_AFTER_MS):
        run = replace(run, length=run.length + 1, since=run.since or evidence.at, until=evidence.at)
    return replace(run, witnesses=witnesses)


def is_open_to_prediction(
    decision: Decision, record: Record, epoch: Epoch, crawler: Crawler, page: Page, now: int
) -> bool:
    """All that guards an entry guards a prediction. The caller asks the sitemaps' guard."""
    return (
        decision in (MISS, EXPIRED, NEW_CRAWLER, STORE_LOST)
        and not (page.altered or crawler.excluded or record.doubted)
        and not any(entry.doubted_from or entry.lifetime for entry in record.entries)
        and not _was_last_found(record.history)
        and not (record.disputed_at and record.history.dead_at - record.history.dead_since < DAY_MS)
        and not is_open(epoch.breaker, now)
    )


def basis_for(
    settings: Settings,
    book: Book,
    page: Page,
    crawler: Crawler,
    history: History,
    exists: bool | None,
    epoch: Epoch,
    now: int,
) -> Basis | None:
    """On what a request that is open to prediction is answered, if on anything."""
    keys, witness = keys_of(page), witness_of(crawler, page)
    banned_at = max((it.made_at for it in invalidations_of(epoch.bans, page.resource)), default=0)

    def believed(key: int, span_ms: int, banned_for_ms: int) -> bool:
        run = book.runs.get(key, {}).get(keys.origin)
        return (
            run is not None
            and (settings.dry_run or not run.dry_only)
            and now - banned_at >= banned_for_ms
            and run.length >= RUN_LENGTH
            and run.until - run.since >= span_ms
            and run.witnesses.get(witness, 0) >= HEARD_BY_A_WITNESS
        )

    was_seen = book.has_seen(keys) or (keys.dry in book.marks and not settings.dry_run)
    if exists or _was_last_found(history):
        return None
    # The origin itself has to say once that a page has died.
    may_be_dead = exists is False and (history.dead_since or not was_seen)
    if may_be_dead and believed(keys.exists, 0, _EXISTS_BANNED_FOR_MS):
        return "exists"
    if was_seen or history.found_at or history.predicted >= MOST_PREDICTED:
        return None
    is_barren = believed(book.section_of(keys), BARREN_AFTER_MS, BARREN_AFTER_MS)
    return "section" if is_barren else None


def decision_on_prediction(settings: Settings, page: Page, now: int) -> Decision:
    if is_drawn_for_audit(settings, page, now):
        return AUDIT_PREDICTION
    return WOULD_PREDICT if settings.dry_run else PREDICTED


def after_prediction(record: Record, history: History) -> Record | None:
    """For one that rests on a section. None if the URL is due for a render."""
    past = merged(record.history, history)
    if past.predicted >= MOST_PREDICTED:
        return None
    return replace(record, history=replace(past, predicted=past.predicted + 1))


def _was_last_found(history: History) -> bool:
    return history.found_at > 0 and not history.dead_since
