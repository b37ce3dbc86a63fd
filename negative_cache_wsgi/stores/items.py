"""The few operations that a store must offer: memcached's, by pymemcache's names, and a lookup."""

from collections.abc import Sequence
from typing import Any, Protocol

from pymemcache.exceptions import MemcacheServerError

# An item too large for the store, which is no reason to give the store up.
NoRoom: type[Exception] = MemcacheServerError

# A record's key, the epoch's key, and the page's path and query.
Wanted = tuple[bytes, bytes, str]
# The record, the epoch, and the guard's probe if the store could take it along.
Found = tuple[bytes | None, bytes | None, int | None]


class Probe(Protocol):
    """The guard's first read, which a store fits into its own round trip."""

    query: Any  # takes "path"

    def key(self, resource: str) -> int: ...

    def probe(self, resource: str) -> int: ...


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
