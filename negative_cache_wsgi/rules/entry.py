"""What is stored about a URL, and about a node. A time of 0 means never."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

MAX_ENTRIES = 8

# Who heard the latest 404: a crawler's own GET, anybody's HEAD, or a re-check's GET.
CheckedBy = Literal["crawl", "HEAD", "GET"]


class Lifetime(Struct, array_like=True, frozen=True, gc=False):
    """The most that the origin's own headers allow."""

    fresh_ms: int
    life_ms: int
    no_stale: bool = False


class Entry(Struct, array_like=True, gc=False):
    """One stored response."""

    status: int
    epoch: bytes  # its token
    checked_at: int  # when the origin last confirmed the status
    stored_at: int  # when the body was copied
    dead_since: int  # as its page's history had it then
    witnesses: dict[str, int] = {}  # when the origin last gave each crawler this status itself
    checked_by: CheckedBy = "crawl"
    release: str | None = None
    bans_seen: int = 0  # how many bans there were before the origin was asked
    lifetime: Lifetime | None = None
    doubted_from: int = 0  # somebody who is no crawler has seen the page, which counts from then
    # Only a dry run may count on it: the page was seen alive, or the body is not the one
    # that an armed cache would hold.
    dry_only: bool = False
    checking_until: int = 0  # the lease of whoever is asking the origin
    render_ms: int = 0  # how long the origin took
    mobile: bool = False
    altered: bool = False  # as its request's page was
    vary: tuple[str, ...] = ()  # request variables that the response's Vary names
    variant: bytes = b""  # digest of all that a request must agree on
    status_line: str = ""
    headers: list[tuple[str, str]] = []
    age_s: int = 0  # that the response had when it arrived
    body: bytes = b""  # digest
    as_is: bool = False  # the body must not be gzipped
    encoding: str = ""  # the origin's own, where it is not undone


class History(Struct, array_like=True, frozen=True, gc=False):
    """What lasts of a page when its entries end. Only evidence about that page changes it."""

    dead_since: int = 0  # its first 404 since it was last found
    dead_at: int = 0  # its latest 404
    found_at: int = 0  # when it was last alive, moved, listed or purged
    predicted: int = 0  # answers that rested on its section's record, since its latest 404


class Record(Struct, array_like=True, gc=False, tag=3):
    """All of one URL's entries, and its history. The tag is the format's version.

    The generation is a fence: a write counts only while it is the one from before the origin was
    asked. A 200 or a purge starts a new one, and an eviction leaves none.
    """

    generation: bytes
    entries: list[Entry] = []
    history: History = History()
    alive_at: int = 0  # a crawler's latest 2xx, if no 404 has come since
    fell_at: int = 0  # its first 404 after being alive, or while listed
    disputed_at: int = 0  # when it was last found alive after a 404
    doubted: bool = False  # a doubt is waiting for the origin's word
    refuted_at: int = 0  # when the origin last answered a doubt with a 404


# A suspicion is an outage that was inferred afterwards. It refuses only young entries.
BanKind = Literal["invalidation", "outage", "suspicion"]


class Ban(Struct, array_like=True, frozen=True, gc=False):
    """Refuses what was confirmed under `prefix`, from `since` until the ban was made.

    Bans are numbered, so that no clock has a say in what came before one.
    """

    kind: BanKind
    made_at: int
    since: int = 0
    prefix: str = ""
    number: int = 0


class Bans(Struct, array_like=True, frozen=True, dict=True):
    count: int = 0  # of all that were ever made
    all: tuple[Ban, ...] = ()  # the oldest first

    @cached_property
    def by_prefix(self) -> dict[str, Ban]:
        return {ban.prefix: ban for ban in self.all if ban.kind == "invalidation"}

    @cached_property
    def prefix_lengths(self) -> list[int]:
        return sorted(set(map(len, self.by_prefix)))

    @cached_property
    def outages(self) -> list[Ban]:
        return [ban for ban in self.all if ban.kind == "outage"]

    @cached_property
    def suspicions(self) -> list[Ban]:
        return [ban for ban in self.all if ban.kind == "suspicion"]


class Breaker(Struct, array_like=True, frozen=True):
    score: int = 0
    first_fall: int = 0  # since the score was last 0
    last_fall: int = 0
    # The latest outage. It is open until the end of that.
    since: int = 0
    until: int = 0
    proven: bool = False  # a page that fell in it has come back


class Blindness(Struct, array_like=True, frozen=True):
    """Until when each kind of re-check could not see a route's live pages."""

    head_until: int = 0
    get_until: int = 0


class Epoch(Struct, array_like=True, frozen=True, tag=3):
    """One for each node, read with every record: all that workers must agree on beyond one URL.

    Only entries with its token answer. It gets a new one when the node may have lost a drop.
    """

    token: bytes
    layout: bytes = b""  # the list of nodes that it was made for
    serial: int = 0  # raised by each drop and ban, so that going back in time shows
    breaker: Breaker = Breaker()
    blindness: dict[str, Blindness] = {}  # by route
    bans: Bans = Bans()  # The node stores their list apart, and workers keep it in memory.
    clock: int = 0  # the latest time that any worker has given, to the hour
    behind_since: int = 0  # when a worker first found that to be in its future


# Gives the new record, or None to leave it alone.
Change = Callable[[Record], Record | None]


def changing(seen: Entry, change: Callable[[Entry], Entry | None]) -> Change:
    """A change to the entry that was `seen`, as it is by now. `change` may decline with None."""

    def apply(record: Record) -> Record | None:
        for index, entry in enumerate(record.entries):
            if entry.variant == seen.variant:
                changed = change(entry)
                if changed is not None:
                    entries = [*record.entries[:index], changed, *record.entries[index + 1 :]]
                    dead_at = max(
                        record.history.dead_at, 0 if entry.altered else changed.checked_at
                    )
                    history = replace(record.history, dead_at=dead_at)
                    return replace(record, entries=entries, history=history)
        return None

    return apply
