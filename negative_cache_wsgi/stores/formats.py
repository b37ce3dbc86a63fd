"""How records and epochs are spelt as bytes. Anything in another format reads as missing."""

import os
from collections.abc import Callable
from typing import TypeVar

import msgspec

from ..rules.entry import Epoch, Record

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


decode_record, decode_epoch = _decoder(Record), _decoder(Epoch)


def new_token() -> bytes:
    """From the system, so that neither a fork nor an app's seed can repeat one."""
    return os.urandom(8)
