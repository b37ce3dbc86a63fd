"""What is stored about a URL, and about a node."""

from collections.abc import Callable

import msgspec

MAX_ENTRIES = 8


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One stored response. Times are milliseconds since 1970."""

    status: int
    epoch: bytes  # its token
    checked_at: int  # when the origin last confirmed the status
    stored_at: int  # when the body was copied
    dead_since: int
    # Only a dry run may count on it: the page was seen alive, or the body is not the one
    # that an armed cache would hold.
    dry_only: bool = False
    checking_until: int = 0  # the lease of the re-check under way
    mobile: bool = False
    vary: tuple[str, ...] = ()  # request variables that are named by the response's Vary
    variant: bytes = b""  # digest of all that a request must agree on
    status_line: str = ""
    headers: list[tuple[str, str]] = []
    body: bytes = b""  # digest
    encoding: str = ""  # the origin's own, where it cannot be undone


class Record(msgspec.Struct, array_like=True, gc=False, tag=2):
    """All of one URL's entries. The tag is the format's version.

    A write counts only while the generation is the one from before its origin request began.
    A 200 or a purge starts a new generation, and an eviction leaves none, so no stale write wins.
    """

    generation: bytes
    entries: list[Entry] = []


class Epoch(msgspec.Struct, array_like=True, frozen=True, tag=2):
    """One for each node. Only entries with its token answer, so a new one refuses them all."""

    token: bytes
    layout: bytes = b""  # the list of nodes that it was made for
    server: bytes = b""  # the run of the server that it was made on


# Takes a record's entries, and gives the new ones or None to leave the record alone.
Change = Callable[[list[Entry]], list[Entry] | None]


def changing(seen: Entry, change: Callable[[Entry], Entry | None]) -> Change:
    """A change to the entry that was `seen`, as it is by now. `change` may decline with None."""

    def apply(entries: list[Entry]) -> list[Entry] | None:
        for index, entry in enumerate(entries):
            if entry.variant == seen.variant and entry.epoch == seen.epoch:
                changed = change(entry)
                if changed is not None:
                    return [*entries[:index], changed, *entries[index + 1 :]]
        return None

    return apply
