"""Every series and every label. Nothing else can be emitted."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

import xxhash

from ..rules.verdicts import REASONS
from ..settings import DAY_MS, HOUR_MS, MINUTE_MS, Route

OUTCOMES = {
    "stored": "A response was stored.",
    "stored-unshared": "It was stored, as assume_shared waived its cookie or 'private'.",
    "no-route": "Not stored: a crawler's dead page matches no route. Files are not counted.",
    "staging": "Not stored: the request carried the staging header.",
    "has-cookie": "Not stored: the response sets a cookie.",
    "private": "Not stored: Cache-Control says private.",
    "no-store": "Not stored: Cache-Control, or its like for a CDN, says no-store.",
    "no-cache": "Not stored: it says no-cache.",
    "no-lifetime": "Not stored: it says max-age=0, or has expired already.",
    "skipped-breaker": "Not stored or confirmed: the breaker is open.",
    "vary-all": "Not stored: the response varies on everything.",
    "skipped-listed": "Not stored: a sitemap lists the URL.",
    "skipped-target": "Not stored: the URL is a target.",
    "capture-busy": "Not stored: max_concurrent_captures bodies were being copied.",
    "oversize": "Not stored: the body is over max_bytes.",
    "empty": "Not stored: there is no body.",
    "write-failed": "The store failed, or a 200, a purge or an invalidation came first.",
    "read-failed": "The store failed, or was being skipped after a failure.",
    "invalidated": "Not answered: the entry predates an invalidation.",
    "store-lost": "Not answered: the store lost its data, or went back in time.",
    "origin-expired": "Not answered: the 404's Cache-Control max-age, or Expires, had run out.",
    "other-release": "Not answered: another release confirmed it, in its first day dead.",
    "breaker-refused": "Not answered: it was confirmed while live pages were turning 404.",
    "recheck-blind": "Not answered: it rests on a re-check that cannot see live pages.",
    "guarded-listed": "Not answered, and dropped: a sitemap lists the URL.",
    "guarded-target": "Not answered, and dropped: the URL is a target.",
    "guard-error": "Not answered or stored: the listing is unreadable, unread or out of date.",
    "bot-excluded": "Not answered: the crawler is in exclude_bots.",
    "doubted": "Not answered: somebody has got a 2xx or 3xx for the URL since.",
    "disputed": "Not answered: it was found alive after a 404, and is not yet dead for a day.",
    "new-crawler": "Not answered: the origin has not given this crawler the 404 itself.",
    "audited": "Not answered: it went to the origin, to show how often answers are wrong.",
    "exists-true": "Not answered: 'exists' says that the page is there.",
    "exists-error": "'exists' failed or timed out, so the windows decided.",
    "exists-disagreed": "'exists' said that a page was not there, and the origin found it.",
    "excluded-live": "An excluded crawler found the page alive or moved.",
    "would-serve": "Dry run: arming would have saved this origin request.",
    "would-revalidate": "Dry run: an armed cache would have answered and re-checked.",
    "would-serve-live": "Dry run: an armed cache would have given a 404 for a live page.",
    "would-serve-moved": "Dry run: an armed cache would have given a 404 for a redirect.",
    "would-predict": "Dry run: an armed cache would have predicted the 404.",
    "would-predict-live": "Dry run: it would have predicted one for a live page or a redirect.",
    "recheck-gone": "The re-check confirmed the entry.",
    "recheck-live": "The re-check got a 2xx, and dropped the entry.",
    "recheck-moved": "The re-check got a 3xx, and dropped the entry.",
    "recheck-error": "The re-check got another status, raised or timed out.",
    "recheck-joined": "A re-check of the entry was already under way.",
    "recheck-busy": "max_concurrent_checks re-checks were under way, so none was made.",
    "waited": "Answered after waiting for another request's render of the same dead page.",
    "doubt-raised": "A 2xx or 3xx to somebody else put a page's entries in doubt.",
    "doubt-shed": "Such a response was not looked into: too many were waiting.",
    "probe-ok": "A probe showed that re-checks see live pages.",
    "probe-head-blind": "A probe's HEAD found a live page dead, so re-checks use GET.",
    "probe-blind": "Its GET did too, so stale requests go to the origin.",
    "probe-error": "A probe got an error, which shows nothing.",
    "breaker-opened": "Pages that are listed, or were just alive, began to 404 in bulk.",
    "breaker-closed": "Live pages answered again.",
    "breaker-suspected": "Pages that had just died came back, so young entries were refused.",
    "unlisting-held": "A walk would have unlisted most URLs, and left them guarded.",
}
REOPEN_OUTCOMES = {
    "filed": "The target was made due now.",
    "would-file": "Dry run: it would have been.",
    "deduped": "It had been filed within dedupe_ms.",
    "capped": "The worker had filed max_per_minute targets.",
    "error": "The database failed.",
    "shed": "The queue of lookups was full.",
}
AUDIT_KINDS = ("entry", "prediction")
AUDIT_OUTCOMES = {
    "answered": "It could have been audited, was not picked, and was answered from storage.",
    "dead": "The audit got a dead status.",
    "alive": "The audit got a 2xx or 3xx, so the answer would have been wrong.",
    "error": "The audit got another status.",
}
EVIDENCE = ("traffic", "recheck", "sitemap")
# Each label holds the ages below its bound.
AGES = {
    "0-1d": DAY_MS,
    "1d-3d": 3 * DAY_MS,
    "3d-7d": 7 * DAY_MS,
    "7d-14d": 14 * DAY_MS,
    "14d-plus": float("inf"),
}
# Of the re-ask curve. A bucket holds the gaps up to the next bound, and is stored under its own.
GAP_BOUNDS_MS = (
    *(minutes * MINUTE_MS for minutes in (0, 1, 2, 5, 10, 15, 20, 30, 45, 60, 90)),
    *(hours * HOUR_MS for hours in (2, 3, 4, 6, 8, 12, 18)),
    *(days * DAY_MS for days in (1, 2, 3, 7, 14, 21, 30, 45, 60, 90, 120, 180)),
)
RAW_OUTCOMES = (
    *("hit", "miss", "expired", "stored", "stored-unshared", "staging", "has-cookie", "private"),
    *("no-store", "vary-all", "capture-busy", "oversize", "empty", "write-failed", "read-failed"),
)

FRESH_ANSWER = "bot_serve.negative.negative"
STALE_ANSWER = "bot_serve.negative.negative-stale"
PREDICTED_ANSWER = "bot_serve.negative.negative-predicted"
RECHECKED_ANSWER = "bot_serve.origin.negative-revalidate"
BOT_MISS = "bot_serve.origin.miss"
ORIGIN_MISS = "origin_fetch.miss"
ORIGIN_RECHECK = "origin_fetch.revalidate"
ORIGIN_HEAD_REFUSED = "origin_fetch.head-refused"
ORIGIN_PROBE = "origin_fetch.probe"
ORIGIN_RENDER = "origin_fetch.render"
CACHE = "prerender_ops.negative_cache"
AUDITS = "prerender_ops.negative_audit"
GAP = "prerender_ops.negative_gap"
REOPEN = "prerender_ops.gone_reopen"
LIFTED = "prerender_ops.suppression_lifted"
HELD = "prerender_ops.suppression_held"
RAW_CACHE = "prerender_ops.raw_cache"


class Series(NamedTuple):
    meaning: str
    # The values of each label, in the order in which they end the name. None is a name that comes
    # from the settings or the registry: a crawler's, or one of `route_labels`.
    labels: dict[str, Collection[str] | None] = {}  # noqa: RUF012
    kind: str = "counter"


SERIES = {
    FRESH_ANSWER: Series("A fresh answer.", {"bot": None}),
    STALE_ANSWER: Series("A stale answer whose re-check was joined or shed.", {"bot": None}),
    PREDICTED_ANSWER: Series("An answer for a URL that is predicted to be dead.", {"bot": None}),
    RECHECKED_ANSWER: Series("A stale answer whose re-check went to the origin.", {"bot": None}),
    BOT_MISS: Series("A crawler's request went to the origin.", {"bot": None}),
    ORIGIN_MISS: Series("The same, for all crawlers together."),
    ORIGIN_RECHECK: Series("A re-check went to the origin."),
    ORIGIN_HEAD_REFUSED: Series("A re-check asked again with GET, as the origin refused HEAD."),
    ORIGIN_PROBE: Series("A re-check was tried on a live page, to test it."),
    ORIGIN_RENDER: Series("The target worker rendered a page."),
    CACHE: Series("What happened to an entry or a response.", {"outcome": OUTCOMES}),
    AUDITS: Series(
        "A request that an armed cache could answer or audit.",
        {"kind": AUDIT_KINDS, "outcome": AUDIT_OUTCOMES, "route": None},
    ),
    GAP: Series("Milliseconds since the entry that a lookup found was confirmed.", kind="timer"),
    REOPEN: Series(
        "Evidence that a gone target is back.", {"outcome": REOPEN_OUTCOMES, "via": EVIDENCE}
    ),
    LIFTED: Series("A suppressed target was found indexable.", {"reason": REASONS, "age": AGES}),
    HELD: Series("A suppressed target stayed suppressed.", {"reason": REASONS, "age": AGES}),
    RAW_CACHE: Series("For an app's own cache of 200s.", {"outcome": RAW_OUTCOMES}),
}


def route_labels(routes: Iterable[Route]) -> dict[Route, str]:
    """Such as "hats-5c1e07". It depends on the route's pattern alone, and so outlasts others."""
    labels = {}
    for route in routes:
        patterns = route.exact or "", route.prefix or "", route.contains or ""
        words = "-".join(re.findall(r"[a-z0-9]+", "".join(patterns).lower()))[:40]
        digest = xxhash.xxh32_hexdigest(ascii(patterns).encode())[:6]
        labels[route] = f"{words or 'root'}-{digest}"
    return labels


@lru_cache(maxsize=4096)
def counter_name(series: str, *labels: str) -> str:
    """Raises ValueError for anything that is not declared above."""
    declared = SERIES.get(series)
    if declared is None or declared.kind != "counter":
        raise ValueError(f"{series!r} is not a declared counter.")
    if len(labels) != len(declared.labels):
        raise ValueError(f"{series} takes these labels: {', '.join(declared.labels) or 'none'}.")
    for label, (kind, values) in zip(labels, declared.labels.items(), strict=True):
        if not (re.fullmatch(r"[a-z0-9-]+", label) if values is None else label in values):
            raise ValueError(f"{label!r} is not a declared {kind} of {series}.")
    return ".".join((series, *labels))
