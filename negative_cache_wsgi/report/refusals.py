"""For each reason not to store or answer, what would change it. "{}" stands for the setting."""

from msgspec import Struct

from ..metrics.catalog import OUTCOMES

_SHARED = "assume_shared", "Set {} only if the page is the same for every client."
_HEADER = "ignore_no_store", "Change that header on 404s, or set {} if every page has it."
_TARGET = "skip_targets", "With {} at 'listed', targets that no sitemap lists are cached."
_REMEDIES = {
    "no-route": ("routes", "Add one to {}, or correct one that is mistyped."),
    "staging": ("staging_header", "Set {} to None, if it does not mark staging requests."),
    **dict.fromkeys(("has-cookie", "private"), _SHARED),
    **dict.fromkeys(("no-store", "no-cache", "no-lifetime", "origin-expired"), _HEADER),
    "skipped-breaker": (None, "Find out why live pages gave 404. It closes when they answer."),
    "breaker-refused": (None, "Nothing to change: each of these pages is asked for once more."),
    "other-release": ("release", "Change {} only if pages may come back, and on all hosts."),
    "recheck-blind": (None, "Have the app need nothing from a request but its headers and URL."),
    "doubted": ("fresh_ms", "Raise {}, if people get a JavaScript shell for dead pages."),
    "disputed": (None, "See whether the app gives some clients a 404 for live pages."),
    "new-crawler": (None, "Nothing to change: each crawler hears a 404 from the origin once."),
    "vary-all": (None, "Have the app name the headers that the page varies on."),
    "skipped-listed": ("sitemaps", "Take dead URLs out of the sitemap."),
    "guarded-listed": ("sitemaps", "Nothing to change if the page is back."),
    **dict.fromkeys(("skipped-target", "guarded-target"), _TARGET),
    "guard-error": ("sitemaps", "`negative-cache check` names the sitemap or database at fault."),
    "capture-busy": ("max_concurrent_captures", "Raise it."),
    "oversize": ("max_bytes", "Raise it, or make the page smaller."),
    "empty": (None, "Have the app send a body."),
    "bot-excluded": ("exclude_bots", "Remove the crawler once its wrong answers are acceptable."),
    "invalidated": (None, "Invalidate only a prefix, or purge single URLs."),
    "store-lost": (None, "Find out why it restarts, fails over or evicts: it may lack memory."),
    "audited": ("audit_share", "A lower {} costs less, and shows less."),
    "exists-true": ("exists", "Nothing to change if the pages are back; else correct it."),
    "read-failed": ("store_timeout_ms", "Run `negative-cache check`; raise {} for a slow store."),
    "write-failed": ("store_timeout_ms", "A few are normal. For many, run `negative-cache check`."),
    "recheck-busy": ("max_concurrent_checks", "Raise it, if the origin can take more."),
    "recheck-error": ("check_timeout_ms", "Raise {} if the origin is slow; else see its errors."),
}


class Refusal(Struct):
    outcome: str
    count: int
    meaning: str
    setting: str | None
    advice: str

    def __str__(self) -> str:
        return f"{self.meaning} {self.advice}"


def refusals(outcomes: dict[str, int]) -> list[Refusal]:
    """The most frequent first."""
    found = [
        Refusal(name, outcomes[name], OUTCOMES[name], setting, advice.format(repr(setting)))
        for name, (setting, advice) in _REMEDIES.items()
        if outcomes.get(name)
    ]
    return sorted(found, key=lambda refusal: -refusal.count)
