"""What a store must offer. It holds bytes under keys, and knows nothing of what they mean."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ..errors import StoreError

FOREVER = 0

Item = tuple[bytes, bytes, int]  # key, value, keep_s


class NoRoom(Exception):
    """The store refused one value for its size, which is no reason to give the store up."""


class Connection(Protocol):
    """Used by one thread at a time. Keys are short, printable ASCII.

    A value is wanted for `keep_s` seconds, or FOREVER. It may be lost sooner, and may last longer.
    """

    def read(self, keys: Sequence[bytes]) -> Sequence[bytes | None]:
        """Each key's value, in one round trip."""

    def write(self, key: bytes, value: bytes, keep_s: int) -> None: ...

    def write_all(self, items: Sequence[Item]) -> None:
        """Some dozens of small values in one round trip, or on memcached one for each `keep_s`.

        Raises NoRoom if any was refused. Others may have been written.
        """

    def offer(self, key: bytes, value: bytes, keep_s: int) -> None:
        """Writes only if the key is free. It need not wait to learn whether it did.

        It never raises NoRoom.
        """

    def swap(self, key: bytes, old: bytes, new: bytes, keep_s: int) -> bool:
        """Writes only if the key still holds `old`, and says whether it did."""

    def prolong(self, key: bytes, keep_s: int) -> bool:
        """False if the value has to be written anew to last that long."""

    def remove(self, key: bytes) -> None: ...

    def close(self) -> None: ...


class Server(NamedTuple):
    name: str  # for messages and for placing keys, so it holds no password
    connect: Callable[[], Connection]
    errors: tuple[type[Exception], ...]  # besides OSError, those that mean that it has failed
    max_connections: int
    # For a server that is shared with the site: an operation that gives back the memory that it
    # cannot spare, and returns about how many bytes the cache may hold there.
    fit: Callable[[Any, None], int] | None = None


def is_brief(keep_s: int) -> bool:
    """Which of two rings holds a value, in a store that evicts nothing by itself.

    Such a store stays within `max_store_bytes` as a ring buffer does. A value takes the next
    position in a count of bytes, and whatever lies too far behind is deleted, so nothing is ever
    scanned. A value that replaces another keeps its place, if that is large enough and not in the
    ring's older half: or one busy URL would push all others out. Brief values have a ring of their
    own, so that crawls of live pages push no entry out, but they too keep a place in the other.
    """
    return keep_s <= 86_400


def ring_bytes(max_bytes: int, brief: bool) -> int:
    return max_bytes // 4 if brief else max_bytes - max_bytes // 4


def read(connection: Connection, keys: Sequence[bytes]) -> Sequence[bytes | None]:
    """As an operation for a pool."""
    return connection.read(keys)


def must_write(connection: Connection, key: bytes, value: bytes, keep_s: int) -> None:
    """For a small value that safety depends on. A store without room for it has failed."""
    try:
        connection.write(key, value, keep_s)
    except NoRoom:
        raise StoreError("it is full, and evicts nothing") from None
