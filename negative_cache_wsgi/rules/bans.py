"""Bans: every reason why the origin's last confirmation of an entry no longer counts.

A ban ends entries and their witnesses. It leaves each page's history.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from ..request import urls
from ..request.page import Page
from ..settings import DAY_MS, Settings
from .blindness import blindness_of, was_confirmed_blindly
from .entry import Ban, Bans, Entry, Epoch

Reason = Literal["lost", "invalidation", "release", "outage", "blindness"]

# The list has to fit one item of memcached. Cutting a prefix only widens its ban.
MAX_BANS, _MAX_PREFIX_BYTES = 3_000, 120
# A page that is only new to an old instance, or that a deploy has broken, is dead for less.
_YOUNG_MS = DAY_MS


def ban_on(settings: Settings, entry: Entry, epoch: Epoch, page: Page) -> Reason | None:
    if entry.epoch != epoch.token:
        return "lost"
    bans, seen = epoch.bans, entry.bans_seen
    has_news, is_young = seen < bans.count, entry.checked_at - entry.dead_since < _YOUNG_MS
    if has_news and any(ban.number > seen for ban in invalidations_of(bans, page.resource)):
        return "invalidation"
    if is_young and entry.release != settings.release:
        return "release"
    if has_news:
        for ban in bans.outages + bans.suspicions if is_young else bans.outages:
            if ban.number > seen and entry.checked_at >= ban.since:
                return "outage"
    if epoch.blindness and was_confirmed_blindly(blindness_of(epoch, page.route), entry):
        return "blindness"
    return None


def invalidations_of(bans: Bans, resource: str) -> Iterator[Ban]:
    """As for the guard, "/products" is "/products/" too, and "/old?" is "/old" with any query."""
    spelt, by_prefix = urls.unescape_fully(resource), bans.by_prefix
    bare = spelt.partition("?")[0].rstrip("/")
    for length in bans.prefix_lengths:
        if length > len(spelt):
            break
        if ban := by_prefix.get(spelt[:length]):
            yield ban
    for prefix in (f"{bare}/", f"{bare}?", f"{bare}/?"):
        if ban := by_prefix.get(prefix):
            yield ban


def prefix_of(given: str) -> str:
    """Raises ValueError unless it is a path, or an absolute URL, whose host is ignored."""
    if "*" in given:
        raise ValueError(f"{given!r} has a '*'. A prefix needs none: write '/products/'.")
    if not given.startswith("/") and "://" not in given:
        raise ValueError(f"{given!r} is not a path that starts with '/', such as '/products/'.")
    resource = urls.split_url(f"http://any{given}" if given.startswith("/") else given)[2]
    resource += "?" * (given.endswith("?") and "?" not in resource)
    return urls.unescape_fully(resource).encode()[:_MAX_PREFIX_BYTES].decode(errors="ignore")


def with_ban(bans: Bans, new: Ban) -> Bans:
    kept = [
        ban
        for ban in bans.all
        if not (
            ban.kind == new.kind and ban.since >= new.since and ban.prefix.startswith(new.prefix)
        )
    ]
    if len(kept) >= MAX_BANS:
        # This refuses only entries that are older than all the other bans.
        kept[:2] = [Ban("invalidation", kept[1].made_at, number=kept[1].number)]
    return Bans(bans.count + 1, (*kept, replace(new, number=bans.count + 1)))
