"""What is stored about a URL, and its format."""

import random
from collections.abc import Callable

import msgspec

MAX_ENTRIES = 8


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One stored response. Times are milliseconds since 1970."""

    status: int
    epoch: bytes
    checked_at: int  # when the origin last confirmed the status
    stored_at: int  # when the body was copied
    dead_since: int
    # Only a dry run may count on it: the page was seen alive, or the body is not the one
    # that an armed cache would hold.
    dry_only: bool = False
    checking_until: int = 0  # the lease of the re-check under way
    mobile: bool = False
    vary: tuple[str, ...] = ()  # environ keys from the response's Vary
    variant: bytes = b""  # digest of all that a request must agree on
    status_line: str = ""
    headers: list[tuple[str, str]] = []
    body: bytes = b""  # digest
    beside: bool = False  # the body is stored beside the record, and not under its digest
    encoding: str = ""  # the origin's own, where it cannot be undone


class Record(msgspec.Struct, array_like=True, gc=False, tag=1):
    """All of one URL's entries. The tag is the format's version.

    A write counts only while the generation is the one from before its origin request began.
    A 200 or a purge starts a new generation, and an eviction leaves none, so no stale write wins.
    """

    generation: bytes
    entries: list[Entry] = []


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


# Tokens only have to differ. Unlike the shared generator, no app can seed this one.
_chance = random.Random()


def reseed_tokens() -> None:
    """Call in each new process."""
    _chance.seed()


def new_token() -> bytes:
    return _chance.randbytes(8)


encode_record = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def decode_record(stored: bytes) -> Record | None:
    try:
        return _decode(stored)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
