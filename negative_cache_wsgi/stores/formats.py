"""How records, epochs and bans are spelt as bytes. Anything in another format reads as missing."""

import os
from collections.abc import Callable
from typing import TypeVar

import msgspec

from ..rules.entry import Bans, Epoch, History, Record

Value = TypeVar("Value")

encode = msgspec.msgpack.Encoder().encode


def _decoder(kind: type[Value]) -> Callable[[bytes | None], Value | None]:
    decode = msgspec.msgpack.Decoder(kind).decode

    def decode_or_miss(stored: bytes | None) -> Value | None:
        try:
            return None if stored is None else decode(stored)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    return decode_or_miss


class _Record2(msgspec.Struct, array_like=True, tag=2):
    generation: bytes
    entries: list[list[object]] = []
    alive_at: int = 0
    fell_at: int = 0
    disputed_at: int = 0


# Places in an entry of format 2.
_CHECKED_AT, _DEAD_SINCE, _DRY_ONLY, _ALTERED = 2, 4, 11, 14

_decode_record, _decode_record_2 = _decoder(Record), _decoder(_Record2)
decode_epoch = _decoder(Epoch)
decode_bans = _decoder(tuple[bytes, Bans])  # with their epoch's token


def decode_record(stored: bytes | None) -> Record | None:
    """The responses in a record of format 2 are misses, but it hands on its time dead."""
    if (record := _decode_record(stored)) or not (old := _decode_record_2(stored)):
        return record
    times = [
        (since, until)
        for entry in old.entries
        if len(entry) > _ALTERED and not (entry[_DRY_ONLY] or entry[_ALTERED])
        for since, until in [(entry[_DEAD_SINCE], entry[_CHECKED_AT])]
        if isinstance(since, int) and isinstance(until, int)
    ]
    history = History(*min(times, default=(0, 0)), found_at=max(old.alive_at, old.disputed_at))
    return Record(old.generation, [], history, old.alive_at, old.fell_at, old.disputed_at)


def new_token() -> bytes:
    """From the system, so that neither a fork nor an app's seed can repeat one."""
    return os.urandom(8)
