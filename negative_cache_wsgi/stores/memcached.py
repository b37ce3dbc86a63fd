"""The store contract on memcached."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from pymemcache.client.base import Client
from pymemcache.exceptions import MemcacheError, MemcacheServerError, MemcacheUnexpectedCloseError

from .addresses import OneServer, addresses_of_one_host
from .contract import FOREVER, Item, NoRoom, Server

Address = tuple[str, int] | str

_MAX_CONNECTIONS = 64
# memcached reads a longer expiry as a date. Such items get none, and go when it needs the room.
_MAX_EXPIRY_S = 30 * 86_400


def memcached_server(address: Address, prefix: bytes, timeout_s: float) -> Server:
    name = address if isinstance(address, str) else f"{address[0]}:{address[1]}"
    connect = OneServer(partial(_connect, address, timeout_s), prefix, "memcached")
    return Server(f"memcached {name}", connect, (MemcacheError,), _MAX_CONNECTIONS)


def _connect(address: Address, timeout_s: float) -> "Memcached":
    """pymemcache would try only a name's first address."""
    if isinstance(address, str):
        return Memcached(address, timeout_s)
    *others, last = addresses_of_one_host(*address, "memcached")
    for host in others:
        with contextlib.suppress(OSError):
            return Memcached((host, address[1]), timeout_s)
    return Memcached((last, address[1]), timeout_s)


class Memcached:
    def __init__(self, address: Address, timeout_s: float) -> None:
        self._client = Client(
            address,
            connect_timeout=timeout_s,
            timeout=timeout_s,
            no_delay=not isinstance(address, str),
            default_noreply=False,
        )
        self._last_read: dict[bytes, tuple[bytes, bytes]] = {}  # Its versions save a swap its read.
        try:
            self._client.version()  # which connects
        except BaseException:
            self.close()
            raise

    def read(self, keys: Sequence[bytes]) -> Sequence[bytes | None]:
        self._last_read = found = self._client.gets_many(keys)
        return [found[key][0] if key in found else None for key in keys]

    def write(self, key: bytes, value: bytes, keep_s: int) -> None:
        _storing(self._client.set, key, value, _expiry(keep_s))

    def write_all(self, items: Sequence[Item]) -> None:
        for expiry in {_expiry(keep_s) for _, _, keep_s in items}:
            values = {key: value for key, value, keep_s in items if _expiry(keep_s) == expiry}
            _storing(self._client.set_many, values, expiry)

    def offer(self, key: bytes, value: bytes, keep_s: int) -> None:
        self._client.add(key, value, _expiry(keep_s), noreply=True)

    def swap(self, key: bytes, old: bytes, new: bytes, keep_s: int) -> bool:
        found, version = self._last_read.pop(key, (None, None))
        if found == old and _storing(self._client.cas, key, new, version, _expiry(keep_s)):
            return True
        found, version = self._client.gets(key)
        return found == old and _storing(self._client.cas, key, new, version, _expiry(keep_s))

    def prolong(self, key: bytes, keep_s: int) -> bool:
        return bool(self._client.touch(key, _expiry(keep_s)))

    def remove(self, key: bytes) -> None:
        self._client.delete(key)

    def close(self) -> None:
        self._client.close()


def _expiry(keep_s: int) -> int:
    return keep_s if keep_s <= _MAX_EXPIRY_S else FOREVER


def _storing(command: Any, *arguments: Any) -> bool:
    try:
        return bool(command(*arguments))
    except MemcacheUnexpectedCloseError:
        raise  # pymemcache counts it among the server's refusals.
    except MemcacheServerError as error:
        raise NoRoom from error
