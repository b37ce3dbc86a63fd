"""The few operations that a store must offer: memcached's, by pymemcache's names."""

from collections.abc import Sequence
from typing import Any, Protocol

from pymemcache.exceptions import MemcacheServerError

# An item too large for the store, which is no reason to give the store up.
NoRoom: type[Exception] = MemcacheServerError


class Items(Protocol):
    """One connection to a store. An item may be lost at any time, and may outlast `expire`."""

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Takes one key or two."""

    def gets_many(self, keys: Sequence[bytes]) -> dict[bytes, tuple[bytes, Any]]: ...

    def set(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> Any: ...

    def add(self, key: bytes, value: bytes, expire: int = 0, noreply: bool = False) -> bool: ...

    def cas(self, key: bytes, value: bytes, cas: Any, expire: int = 0) -> bool | None: ...

    def touch(self, key: bytes, expire: int = 0) -> bool: ...

    def delete(self, key: bytes) -> Any: ...

    def close(self) -> None: ...
