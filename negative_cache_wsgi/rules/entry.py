"""What is stored about a URL, and about a node. A time of 0 means never."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

MAX_ENTRIES = 8

# Who heard the latest 404: a crawler's own GET, anybody's HEAD, or a re-check's GET.
Witness = Literal["crawl", "HEAD", "GET"]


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
    dead_since: int
    told: dict[str, int] = {}  # when the origin last gave each crawler this status itself
    checked_by: Witness = "crawl"
    release: str | None = None
    sections_seen: int = 0  # the epoch's count of invalidated sections, before the origin was asked
    lifetime: Lifetime | None = None
    doubted: bool = False  # somebody who is no crawler has seen the page since
    # Only a dry run may count on it: the page was seen alive, or the body is not the one
    # that an armed cache would hold.
    dry_only: bool = False
    checking_until: int = 0  # the lease of whoever is asking the origin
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


class Record(Struct, array_like=True, gc=False, tag=2):
    """All of one URL's entries, and its history. The tag is the format's version.

    A write counts only while the generation is the one from before its origin request began.
    A 200 or a purge starts a new generation, and an eviction leaves none, so no stale write wins.
    """

    generation: bytes
    entries: list[Entry] = []
    alive_at: int = 0  # a crawler's latest 2xx, if no 404 has come since
    fell_at: int = 0  # its first 404 after being alive, or while listed
    disputed_at: int = 0  # when it was last found alive after a 404
    doubted: bool = False  # a doubt is waiting for the origin's word
    refuted_at: int = 0  # when the origin last answered a doubt with a 404


class Outage(Struct, array_like=True, frozen=True):
    """A time in which the origin's 404s are not believed. It includes `since`, not `until`."""

    since: int
    until: int
    proven: bool = False  # a page that fell in it has come back


class Breaker(Struct, array_like=True, frozen=True):
    score: int = 0
    first_fall: int = 0  # since the score was last 0
    last_fall: int = 0
    outages: tuple[Outage, ...] = ()  # the oldest first


class Sight(Struct, array_like=True, frozen=True):
    """Until when each kind of re-check could not see a route's live pages."""

    head_blind_until: int = 0
    get_blind_until: int = 0


class Epoch(Struct, array_like=True, frozen=True, tag=2):
    """One for each node, read with every record: all that workers must agree on beyond one URL.

    Only entries with its token answer, so a new token refuses them all.
    """

    token: bytes
    layout: bytes = b""  # the list of nodes that it was made for
    server: bytes = b""  # the run of the server that it was made on
    breaker: Breaker = Breaker()
    sights: dict[str, Sight] = {}  # by route
    sections: tuple[tuple[str, int], ...] = ()  # each invalidated prefix, and its number
    sections_seen: int = 0


# Gives the new record, or None to leave it alone.
Change = Callable[[Record], Record | None]


def changing(seen: Entry, change: Callable[[Entry], Entry | None]) -> Change:
    """A change to the entry that was `seen`, as it is by now. `change` may decline with None."""

    def apply(record: Record) -> Record | None:
        for index, entry in enumerate(record.entries):
            if entry.variant == seen.variant and entry.epoch == seen.epoch:
                changed = change(entry)
                if changed is not None:
                    entries = [*record.entries[:index], changed, *record.entries[index + 1 :]]
                    return replace(record, entries=entries)
        return None

    return apply
