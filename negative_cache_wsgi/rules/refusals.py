"""Why a dead page's response is not stored. The first reason wins."""

from ..settings import Settings
from .decisions import GuardSays
from .headers import ResponseHead

_GUARDED = {"listed": "skipped-listed", "target": "skipped-target", "error": "guard-error"}


def is_unshared(head: ResponseHead) -> bool:
    return head.has_cookie or "private" in head.directives


def head_refusal(
    settings: Settings, head: ResponseHead, guard: GuardSays, has_room: bool
) -> str | None:
    if is_unshared(head) and not settings.assume_shared:
        return "has-cookie" if head.has_cookie else "private"
    if "no-store" in head.directives and not settings.ignore_no_store:
        return "no-store"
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
