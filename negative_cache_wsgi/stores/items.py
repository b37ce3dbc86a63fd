"""The few operations that a store must offer: memcached's, by pymemcache's names, and a lookup."""

from collections.abc import Sequence
from typing import Any, Protocol

from pymemcache.exceptions import MemcacheServerError

from ..request.page import Page

# An item too large for the store, which is no reason to give the store up.
NoRoom: type[Exception] = MemcacheServerError

# A record's key. Then, to take along if they are wanted, the guard's key and a body's.
Wanted = tuple[bytes, int | None, bytes | None]
# The record, the node's epoch, the guard's probe and the body.
Found = tuple[bytes | None, bytes | None, int | None, bytes | None]


class Probe(Protocol):
    """The guard's first read, which a store fits into its own round trip."""

    column: Any  # the probe as an SQL expression, which takes "path"

    def key_of(self, page: Page) -> int: ...

    def probe(self, key: int) -> int: ...


class Items(Protocol):
    """One connection to a store. An item may be lost at any time, and may outlast `expire`."""

    def look_up(self, wanted: Wanted) -> Found: ...

    def get(self, key: bytes) -> bytes | None: ...

    def gets_many(self, keys: Sequence[bytes]) -> dict[bytes, tuple[bytes, Any]]: ...

    def set(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> Any: ...

    def add(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> bool: ...

    def cas(self, key: bytes, value: bytes, cas: Any, expire: int = 0) -> bool | None: ...

    def touch(self, key: bytes, expire: int = 0) -> bool: ...

    def delete(self, key: bytes) -> Any: ...

    def close(self) -> None: ...
