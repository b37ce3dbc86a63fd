"""What a crawler's request for a URL would get, and why."""

import contextlib
from typing import TYPE_CHECKING, TypedDict

from msgspec.structs import replace

from ..errors import StoreError
from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..rules import policy
from ..rules.entry import Entry

if TYPE_CHECKING:
    from ..runtime import Runtime

_REASONS = {
    "no-route": "No route matches the path, so the request is not touched.",
    "not-a-crawler": "The User-Agent is not a crawler's, so the request is not touched.",
    "disabled": "'enabled' is off, so the origin answers.",
    "route-not-cached": "The first route that matches does not set 'negative_cache'.",
    "miss": "No entry can answer. The origin answers, and a dead page's response is stored.",
    "expired": "The entry is past its life. The origin answers, and may renew it.",
    "invalidated": "The entry predates an invalidation or a store failure. The origin answers.",
    "guarded-listed": "A sitemap lists the URL, so it is never answered from storage or stored.",
    "guarded-target": "The URL is a target and 'skip_targets' is 'any', so the origin answers.",
    "guard-error": "A sitemap is still unread, or the database failed. The origin answers.",
    "bot-excluded": "The crawler is in 'exclude_bots', so the origin answers.",
    "would-serve": "Dry run: the origin answers. Armed, the fresh entry would.",
    "would-revalidate": "Dry run: the origin answers. Armed, the entry would, and be re-checked.",
    "fresh": "The entry is fresh. It answers, and the origin is not asked.",
    "stale": "The entry is stale. It answers, and is re-checked in the background.",
}


class Explanation(TypedDict):
    url: str
    answered_by: str  # "storage" or "origin"
    outcome: str
    reason: str
    crawler: str | None
    guard: str | None
    # Of the entry, if there is one:
    status: int | None
    age_ms: int | None
    fresh_ms: int | None


def explain(runtime: "Runtime", page: Page, crawler: Crawler | None, agent: str) -> Explanation:
    """Counts nothing and changes no entry."""
    settings = runtime.settings
    guard: policy.Guard | None = None
    entry, decision, now, note = None, policy.MISS, runtime.now(), ""
    if page.route is NO_ROUTE:
        outcome = "no-route"
    elif crawler is None:
        outcome = "not-a-crawler"
    elif not settings.enabled:
        outcome = "disabled"
    elif not page.route.negative_cache:
        outcome = "route-not-cached"
    else:
        guard = runtime.guard.check(page, {})
        try:
            reading = runtime.records.read(page)
        except StoreError as error:
            outcome, note = "read-failed", f"{error}. The origin answers."
        else:
            entry, note = _entry_for(
                runtime, reading.record.entries if reading.record else [], crawler, agent
            )
            note = note if entry else _on_other_scheme(runtime, page) or note
            decision = policy.decide(settings, entry, reading.epoch, guard, crawler.excluded, now)
            outcome = policy.GUARDED.get(guard, decision).name
    return Explanation(
        url=page.url,
        answered_by="storage" if decision.answers else "origin",
        outcome=outcome,
        reason=f"{_REASONS.get(outcome, '')} {note}".strip(),
        crawler=crawler.name if crawler else None,
        guard=guard,
        status=entry.status if entry else None,
        age_ms=now - entry.checked_at if entry else None,
        fresh_ms=policy.fresh_window(settings, entry) if entry else None,
    )


def _on_other_scheme(runtime: "Runtime", page: Page) -> str:
    scheme, _, authority = page.origin.partition("://")
    other = replace(page, origin=f"{'http' if scheme == 'https' else 'https'}://{authority}")
    with contextlib.suppress(StoreError):
        record = runtime.records.read(other).record
        if record and record.entries:
            return f"There is an entry for {other.url}, which is what a proxy may make of it."
    return ""


def _entry_for(
    runtime: "Runtime", entries: list[Entry], crawler: Crawler, agent: str
) -> tuple[Entry | None, str]:
    """An operator cannot know which headers the proxies add, so the newest entry stands in."""
    environ = {"HTTP_USER_AGENT": agent, "SCRIPT_NAME": ""}
    usual = runtime.variants.of(environ, crawler.mobile, "", ())
    if entry := runtime.variants.find(entries, environ, crawler.mobile, "", usual):
        return entry, ""
    for entry in entries:
        if entry.mobile is crawler.mobile:
            return entry, "That holds for requests with the same headers as the one that stored it."
    return None, "There is an entry for the other kind of device." if entries else ""
