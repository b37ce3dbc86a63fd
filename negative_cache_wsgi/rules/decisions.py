"""Whether an entry answers. The armed cache, the dry run, `explain` and `replay` all ask here."""

from typing import Final, Literal

from msgspec import Struct

from ..request.crawlers import Crawler
from ..settings import Settings
from .entry import Entry, Epoch
from .windows import fresh_window

GuardSays = Literal["clear", "listed", "target", "error"]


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
STAGING: Final = _uncounted("staging", "The request carries the staging header.")
READ_FAILED: Final = Decision("read-failed", "The store could not be read.")
MISS: Final = _uncounted("miss", "No entry can answer. A dead page's response will be stored.")
EXPIRED: Final = _uncounted("expired", "The entry is past its life. The origin may renew it.")
INVALIDATED: Final = Decision(
    "invalidated", "The entry predates an invalidation, or a restart of the store."
)
GUARDED_LISTED: Final = Decision(
    "guarded-listed", "A sitemap lists the URL, so it is never answered or stored.", drops=True
)
GUARDED_TARGET: Final = Decision(
    "guarded-target", "The URL is a target, and 'skip_targets' is 'any'.", drops=True
)
GUARD_ERROR: Final = Decision("guard-error", "A sitemap is still unread, or the database failed.")
EXCLUDED: Final = Decision("bot-excluded", "The crawler is in 'exclude_bots'.", renews=True)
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


def decide(
    settings: Settings,
    entry: Entry | None,
    epoch: Epoch,
    guard: GuardSays,
    crawler: Crawler,
    now: int,
) -> Decision:
    """The first reason not to answer wins."""
    if entry is None or entry.status not in settings.statuses:
        return MISS
    if entry.dry_only and not settings.dry_run:
        return MISS
    age = now - entry.checked_at
    if not 0 <= age < settings.life_ms or now - entry.stored_at >= 2 * settings.life_ms:
        return EXPIRED if entry.epoch == epoch.token else MISS
    if entry.epoch != epoch.token:
        return INVALIDATED
    if guard != "clear":
        return GUARDED[guard]
    if crawler.excluded:
        return EXCLUDED
    if age < fresh_window(settings, entry):
        return WOULD_SERVE if settings.dry_run else FRESH
    return WOULD_REVALIDATE if settings.dry_run else STALE
