"""For each reason not to store or answer, the setting that would change it."""

from msgspec import Struct

from ..metrics.catalog import OUTCOMES

_REMEDIES = {
    "no-route": ("routes", "Add a route for those sections, or correct a mistyped one."),
    "origin-expired": (
        "ignore_no_store",
        "Have the app send a longer Cache-Control max-age or Expires with its 404s, or set this "
        "to True if the app sends them with every page.",
    ),
    "staging": ("staging_header", "None, if that header does not mark staging requests."),
    "has-cookie": ("assume_shared", "True, only if the page is the same for every client."),
    "private": ("assume_shared", "True, only if the page is the same for every client."),
    "no-store": ("ignore_no_store", "True, if the app sends no-store with every error."),
    "no-cache": ("ignore_no_store", "True, if the app sends no-cache with every page."),
    "no-lifetime": ("ignore_no_store", "True, if the app sends max-age=0 with every page."),
    "skipped-breaker": (None, "Find out why live pages gave 404. It closes when they answer."),
    "breaker-refused": (None, "Nothing to change: each of these pages is asked for once more."),
    "other-release": ("release", "Nothing to change, unless hosts stay on different releases."),
    "recheck-blind": (None, "Have the app need nothing from a request but its headers and URL."),
    "doubted": ("fresh_ms", "Raise it, if people get a JavaScript shell for dead pages."),
    "disputed": (None, "See whether the app gives some clients a 404 for live pages."),
    "new-crawler": (None, "Nothing to change: each crawler hears a 404 from the origin once."),
    "vary-all": (None, "Have the app name the headers that the page varies on."),
    "skipped-listed": ("sitemaps", "Take dead URLs out of the sitemap."),
    "guarded-listed": ("sitemaps", "Nothing to change if the page is back."),
    "skipped-target": ("skip_targets", "'listed' caches the targets that no sitemap lists."),
    "guarded-target": ("skip_targets", "'listed' caches the targets that no sitemap lists."),
    "guard-error": ("sitemaps", "`negative-cache check` names the sitemap or database at fault."),
    "capture-busy": ("max_concurrent_captures", "Raise it."),
    "oversize": ("max_bytes", "Raise it, or make the page smaller."),
    "empty": (None, "Have the app send a body."),
    "bot-excluded": ("exclude_bots", "Remove the crawler once its wrong answers are acceptable."),
    "invalidated": (None, "Invalidate less often, or purge single URLs."),
    "store-lost": (None, "Find out why the store restarts or evicts, and give it more memory."),
    "audited": (None, "Lower 'audit_share', and know less about wrong answers."),
    "exists-true": (None, "Nothing to change if the pages are back; else correct 'exists'."),
    "read-failed": ("store_timeout_ms", "Run `negative-cache check`; raise it for a slow store."),
    "write-failed": ("store_timeout_ms", "A few are normal. For many, run `negative-cache check`."),
    "recheck-busy": ("max_concurrent_checks", "Raise it, if the origin can take more."),
    "recheck-error": ("check_timeout_ms", "Raise it if the origin is slow; else see its errors."),
}


class Refusal(Struct):
    outcome: str
    count: int
    meaning: str
    setting: str | None
    advice: str


def refusals(outcomes: dict[str, int]) -> list[Refusal]:
    """The most frequent first."""
    found = [
        Refusal(outcome, outcomes[outcome], OUTCOMES[outcome], setting, advice)
        for outcome, (setting, advice) in _REMEDIES.items()
        if outcomes.get(outcome)
    ]
    return sorted(found, key=lambda refusal: -refusal.count)
