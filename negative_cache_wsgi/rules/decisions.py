"""Whether an entry answers. The armed cache, the dry run, `explain` and `replay` all ask here."""

from typing import Final, Literal

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from ..request.crawlers import Crawler
from ..request.page import Page
from ..settings import HOUR_MS, Settings
from . import blindness, history
from .bans import ban_on
from .entry import Entry, Epoch, Record
from .windows import windows

GuardSays = Literal["clear", "listed", "target", "error"]

# The default windows end by then, so they are never audited.
AUDITED_AFTER_MS = 6 * HOUR_MS


class Decision(Struct, frozen=True, eq=False):
    """What to do with a request. `counted` decisions are outcomes in the metrics."""

    name: str
    reason: str
    counted: bool = True
    answers: bool = False
    predicts_answer: bool = False
    drops: bool = False
    renews: bool = False  # a 404 from the origin then renews an entry, and stores nothing new


def _uncounted(name: str, reason: str) -> Decision:
    return Decision(name, reason, counted=False)


NOT_A_CRAWLER: Final = _uncounted("not-a-crawler", "The User-Agent is not a crawler's.")
NO_ROUTE_MATCHES: Final = _uncounted("no-route", "No route matches the path.")
DISABLED: Final = _uncounted("disabled", "'enabled' is off.")
ROUTE_NOT_CACHED: Final = _uncounted(
    "route-not-cached", "The first route that matches does not set 'negative_cache'."
)
NEVER_STORED: Final = _uncounted(
    "never-stored", "robots.txt, /.well-known/ and the sitemaps always come from the origin."
)
STAGING: Final = _uncounted("staging", "The request carries the staging header.")
READ_FAILED: Final = Decision("read-failed", "The store could not be read.")
MISS: Final = _uncounted("miss", "No entry can answer. A dead page's response will be stored.")
EXPIRED: Final = _uncounted("expired", "The entry is past its life. The origin may renew it.")
STORE_LOST: Final = Decision(
    "store-lost", "The store has lost data or gone back in time since the entry was confirmed."
)
INVALIDATED: Final = Decision("invalidated", "The entry predates an invalidation.")
OTHER_RELEASE: Final = Decision(
    "other-release", "Another 'release' confirmed the entry, in the page's first day dead."
)
IN_OUTAGE: Final = Decision(
    "breaker-refused", "The entry was confirmed while live pages were turning 404 in bulk."
)
BLIND: Final = Decision(
    "recheck-blind", "Re-checks cannot see live pages on this route, so they confirm nothing."
)
GUARDED_LISTED: Final = Decision(
    "guarded-listed", "A sitemap lists the URL, so it is never answered or stored.", drops=True
)
GUARDED_TARGET: Final = Decision(
    "guarded-target", "The URL is a target, and 'skip_targets' is 'any'.", drops=True
)
GUARD_ERROR: Final = Decision(
    "guard-error", "A sitemap is unread or long out of date, or the database failed."
)
EXCLUDED: Final = Decision("bot-excluded", "The crawler is in 'exclude_bots'.", renews=True)
DOUBTED: Final = Decision(
    "doubted", "Somebody has got a 2xx or 3xx for the URL since the last 404.", renews=True
)
DISPUTED: Final = Decision(
    "disputed",
    "The page was found alive after a 404, and has not been only dead for a day since.",
    renews=True,
)
NEW_CRAWLER: Final = Decision(
    "new-crawler", "The origin has not yet given this crawler the 404 itself.", renews=True
)
EXISTS: Final = Decision("exists-true", "'exists' says that the page is there.", renews=True)
PREDICTED: Final = Decision(
    "predicted", "No entry can answer, but the URL is predicted to be dead.", False, answers=True
)
WOULD_PREDICT: Final = Decision(
    "would-predict",
    "This is a dry run. Armed, the URL would be predicted to be dead.",
    predicts_answer=True,
)
AUDIT_PREDICTION: Final = Decision(
    "audited", "The URL is predicted to be dead, but this request was drawn to test that."
)
AUDIT: Final = Decision(
    "audited", "The entry could answer, but this request was drawn to test it.", renews=True
)
WOULD_SERVE: Final = Decision(
    "would-serve",
    "This is a dry run. Armed, the fresh entry would answer.",
    predicts_answer=True,
    renews=True,
)
WOULD_REVALIDATE: Final = Decision(
    "would-revalidate",
    "This is a dry run. Armed, the entry would answer and be re-checked.",
    predicts_answer=True,
    renews=True,
)
FRESH: Final = Decision(
    "fresh", "The entry is fresh, so the origin is not asked.", False, answers=True, renews=True
)
STALE: Final = Decision(
    "stale", "The entry is stale, so it is re-checked afterwards.", False, answers=True, renews=True
)

GUARDED: Final = {"listed": GUARDED_LISTED, "target": GUARDED_TARGET, "error": GUARD_ERROR}
_BANNED: Final = {
    "lost": STORE_LOST,
    "invalidation": INVALIDATED,
    "release": OTHER_RELEASE,
    "outage": IN_OUTAGE,
    "blindness": BLIND,
}


def decide(
    settings: Settings,
    record: Record,
    entry: Entry,
    epoch: Epoch,
    guard: GuardSays,
    crawler: Crawler,
    page: Page,
    now: int,
) -> Decision:
    """The first reason not to answer wins."""
    if entry.status not in settings.statuses or (entry.dry_only and not settings.dry_run):
        return MISS
    age, (fresh, life) = now - entry.checked_at, windows(settings, entry)
    ban = ban_on(settings, entry, epoch, page)
    if not 0 <= age < life or now - entry.stored_at >= 2 * life:
        return MISS if ban else EXPIRED
    if ban:
        return _BANNED[ban]
    if guard != "clear":
        return GUARDED[guard]
    if crawler.excluded:
        return EXCLUDED
    if entry.doubted_from and history.is_doubted(settings, entry, now):
        return DOUBTED
    if record.disputed_at and history.is_disputed(record, entry):
        return DISPUTED
    if not history.is_for(record, entry, crawler.name, life, now):
        return NEW_CRAWLER
    if age < fresh:
        if age > AUDITED_AFTER_MS and is_drawn_for_audit(settings, page, now):
            return AUDIT
        return WOULD_SERVE if settings.dry_run else FRESH
    if blindness.is_blind(blindness.blindness_of(epoch, page.route)):
        return BLIND
    return WOULD_REVALIDATE if settings.dry_run else STALE


def is_drawn_for_audit(settings: Settings, page: Page, now: int) -> bool:
    """By a hash of what a log holds too, the path and the second, so a replay draws the same."""
    return (
        xxh3_64_intdigest(f"{now // 1000}{page.resource}".encode()) < settings.audit_share * 2**64
    )


def choose(
    settings: Settings,
    record: Record,
    own: Entry | None,
    plain: Entry | None,
    epoch: Epoch,
    guard: GuardSays,
    crawler: Crawler,
    page: Page,
    now: int,
) -> tuple[Entry | None, Decision]:
    """The entry that a request goes by, and the decision on it.

    For an altered request, `plain` is the plain URL's entry. That one serves only while it is
    fresh, since this request's 404 could not confirm it.
    """
    if plain is not None:
        decision = decide(settings, record, plain, epoch, guard, crawler, page, now)
        if decision is FRESH or decision is WOULD_SERVE:
            return plain, decision
        if decision is AUDIT:
            return own, decision
    if own is None:
        return None, MISS
    return own, decide(settings, record, own, epoch, guard, crawler, page, now)
