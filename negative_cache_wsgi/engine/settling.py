"""Carries out what the origin's response does to the store and to targets."""

import contextlib
from typing import TYPE_CHECKING

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..request.variables import Headers
from ..rules import policy
from ..rules.entry import changing
from ..rules.headers import ResponseHead
from .lookup import Lookup
from .storing import Copy

if TYPE_CHECKING:
    from ..runtime import Runtime


def settle(
    runtime: "Runtime", lookup: Lookup, status_line: str, headers: Headers, snapshot: bool
) -> Copy | None:
    """Acts on a status and headers. If the body is wanted too, returns a copy to fill."""
    settings, page, decision, reading = (
        runtime.settings,
        lookup.page,
        lookup.decision,
        lookup.reading,
    )
    status, method = int(status_line[:3]), lookup.environ["REQUEST_METHOD"]
    now = runtime.now()
    effect = policy.settle(settings, decision, lookup.entry, method, status, snapshot, now)
    if page.sender.staging:
        if effect == "store" and runtime.is_cached(page):
            runtime.metrics.count(CACHE, "staging")
        return None
    if status == 200 and not snapshot:
        if decision is policy.STALE:
            runtime.sightings.add(page, "recheck", False)
        elif method == "GET":
            discovers = page.route.discover_targets and lookup.crawler.discovers
            runtime.sightings.add(page, "traffic", discovers)
    if reading is None or effect == "keep":
        if effect == "drop" and runtime.is_cached(page):
            # The read failed, but the node may be back and hold an entry by now.
            with contextlib.suppress(StoreError):
                runtime.records.purge(page, insist=False)
        return None
    if policy.is_live(status):
        if decision.predicts_answer:
            runtime.metrics.count(CACHE, "would-serve-live")
        elif decision is policy.EXCLUDED:
            runtime.metrics.count(CACHE, "excluded-live")
    try:
        if effect == "store":
            return Copy.unless_refused(runtime, lookup, reading, ResponseHead(status_line, headers))
        if effect == "drop":
            runtime.records.drop(reading)
        elif effect == "mark-alive":
            runtime.records.supersede(reading, lambda entry: policy.changed(entry, effect, now))
        elif lookup.entry is not None:
            runtime.records.update(
                reading, changing(lookup.entry, lambda e: policy.changed(e, effect, now))
            )
    except StoreError:
        runtime.metrics.count(CACHE, "write-failed")
    return None
