"""Whether re-checks can see a route's live pages. One that cannot would confirm them as dead."""

from typing import Literal

from msgspec.structs import replace

from ..settings import HOUR_MS, Route, Settings
from .entry import Blindness, Entry, Epoch
from .history import is_found

Finding = Literal["probe-ok", "probe-head-blind", "probe-blind", "probe-error"]

HEAD_REFUSED = (405, 501)
_MANY_CONFIRMED = 10
_STILL = 2**62
_CLEAR = Blindness()


def route_name(route: Route) -> str:
    return route.exact or route.prefix or route.contains or ""


def blindness_of(epoch: Epoch, route: Route) -> Blindness:
    return epoch.blindness.get(route_name(route), _CLEAR) if epoch.blindness else _CLEAR


def is_head_blind(known: Blindness) -> bool:
    return known.head_until == _STILL


def is_blind(known: Blindness) -> bool:
    return known.get_until == _STILL


def was_confirmed_blindly(known: Blindness, entry: Entry) -> bool:
    if entry.checked_by == "HEAD":
        return entry.checked_at <= known.head_until
    return entry.checked_by == "GET" and entry.checked_at <= known.get_until


def is_probe_due(known: Blindness, confirmed: int, passed: int, since_ms: int) -> bool:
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
    before = blindness_of(epoch, route)
    known = Blindness(
        min(before.head_until, now) if result == "probe-ok" else _STILL,
        _STILL if result == "probe-blind" else min(before.get_until, now),
    )
    if result == "probe-error" or known == before:
        return epoch
    return replace(epoch, blindness={**epoch.blindness, route_name(route): known})
