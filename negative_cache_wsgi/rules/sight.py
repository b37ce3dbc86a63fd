"""Whether re-checks can see a route's live pages. One that cannot would confirm them as dead."""

from typing import Literal

from msgspec.structs import replace

from ..settings import HOUR_MS, Route, Settings
from .entry import Entry, Epoch, Sight
from .history import is_found

Finding = Literal["probe-ok", "probe-head-blind", "probe-blind", "probe-error"]

HEAD_REFUSED = (405, 501)
_MANY_CONFIRMED = 10
_STILL = 2**62
_CLEAR = Sight()


def route_name(route: Route) -> str:
    return route.exact or route.prefix or route.contains or ""


def sight_of(epoch: Epoch, route: Route) -> Sight:
    return epoch.sights.get(route_name(route), _CLEAR) if epoch.sights else _CLEAR


def is_head_blind(sight: Sight) -> bool:
    return sight.head_blind_until == _STILL


def is_blind(sight: Sight) -> bool:
    return sight.get_blind_until == _STILL


def was_confirmed_blindly(sight: Sight, entry: Entry) -> bool:
    if entry.checked_by == "HEAD":
        return entry.checked_at <= sight.head_blind_until
    return entry.checked_by == "GET" and entry.checked_at <= sight.get_blind_until


def is_probe_due(known: Sight, confirmed: int, passed: int, since_ms: int) -> bool:
    """`confirmed` counts since the last probe, and `passed` the probes that were ok in a row.

    Where re-checks are few, hourly probes would cost more renders than the cache saves.
    """
    if not (confirmed or is_head_blind(known)):
        return False
    hours = 1 if confirmed >= _MANY_CONFIRMED else min(2 ** max(0, passed - 1), 24)
    return not 0 <= since_ms < hours * HOUR_MS


def needs_get(settings: Settings, head_status: int) -> bool:
    return head_status in settings.statuses or head_status in HEAD_REFUSED


def finding(settings: Settings, head_status: int, get_status: int | None) -> Finding:
    """From a probe of a page that is known to be alive."""
    if get_status in settings.statuses:
        return "probe-blind"
    if not is_found(get_status or head_status):
        return "probe-error"
    return "probe-head-blind" if head_status in settings.statuses else "probe-ok"


def after_probe(epoch: Epoch, route: Route, result: Finding, now: int) -> Epoch:
    before = sight_of(epoch, route)
    sight = Sight(
        min(before.head_blind_until, now) if result == "probe-ok" else _STILL,
        _STILL if result == "probe-blind" else min(before.get_blind_until, now),
    )
    if result == "probe-error" or sight == before:
        return epoch
    return replace(epoch, sights={**epoch.sights, route_name(route): sight})
