"""Why a dead page's response is not stored. The first reason wins."""

from ..settings import Settings
from .decisions import GuardSays
from .entry import Lifetime
from .headers import ResponseHead
from .lifetimes import lifetime_of

_GUARDED = {"listed": "skipped-listed", "target": "skipped-target", "error": "guard-error"}


def is_unshared(head: ResponseHead) -> bool:
    return head.has_cookie or "private" in head.directives


def lifetime_refusal(settings: Settings, head: ResponseHead, now: int) -> str | None:
    """Whether the origin has said not to use the response again."""
    if settings.ignore_no_store:
        return None
    for directive in ("no-store", "no-cache"):
        if directive in head.directives:
            return directive
    lifetime = lifetime_of(head, now)
    return "no-lifetime" if lifetime and not lifetime.fresh_ms else None


def allowed_lifetime(settings: Settings, head: ResponseHead, now: int) -> Lifetime | None:
    return None if settings.ignore_no_store else lifetime_of(head, now)


def head_refusal(
    settings: Settings, head: ResponseHead, guard: GuardSays, has_room: bool, now: int
) -> str | None:
    if is_unshared(head) and not settings.assume_shared:
        return "has-cookie" if head.has_cookie else "private"
    if refusal := lifetime_refusal(settings, head, now):
        return refusal
    if "*" in head.vary:
        return "vary-all"
    if guard != "clear":
        return _GUARDED[guard]
    if not has_room:
        return "capture-busy"
    return size_refusal(settings, head.length) if head.length else None


def size_refusal(settings: Settings, size: int) -> str | None:
    return "oversize" if size > settings.max_bytes else None if size else "empty"


def ends_entry(refusal: str) -> bool:
    """Two refusals are about the cache, and say nothing against the page's entry."""
    return refusal not in ("capture-busy", "guard-error")
