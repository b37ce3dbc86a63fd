"""The store contract on Redis.

Redis evicts nothing by default, and often holds a site's sessions or queues too. So the store keeps
itself within `max_bytes`, by the same two rings as the embedded store.
"""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from redis import ConnectionPool, RedisError
from redis.exceptions import OutOfMemoryError

from ..errors import StoreError
from ..settings.loading import settings_error
from .addresses import OneServer, addresses_of_one_host
from .contract import Item, NoRoom, Server
from .rings import is_brief, ring_bytes

_MAX_CONNECTIONS = 64
# What Redis spends on a key besides its value, with its expiry and its place in a ring.
_KEY_BYTES = 300

# A ring is a sorted set of keys. Each is scored by the ring's count of bytes when it was written.
_WRITE = """
local key, ring, other_ring = KEYS[1], KEYS[2], KEYS[3]
local mode, keep_s, room, size, value, old = unpack(ARGV)
local head = tonumber(redis.call('ZRANGE', ring, -1, -1, 'WITHSCORES')[2] or 0)
if mode == 'prolong' then
  local place = redis.call('ZSCORE', ring, key)
  return place and head - place < room / 2 and redis.call('EXPIRE', key, keep_s) or 0
end
if mode == 'offer' and redis.call('EXISTS', key) == 1 then return 0 end
if mode == 'swap' and redis.call('GET', key) ~= old then return 0 end
redis.call('SET', key, value)
if keep_s ~= '0' then
  redis.call('EXPIRE', key, keep_s)
  redis.call('ZREM', other_ring, key)
  redis.call('ZADD', ring, head + size, key)
  for _, oldest in ipairs(redis.call('ZRANGEBYSCORE', ring, 0, head + size - room)) do
    redis.call('DEL', oldest)
    redis.call('ZREM', ring, oldest)
  end
end
return 1
"""


def redis_server(url: str, prefix: bytes, max_bytes: int, timeout_s: float) -> Server:
    """Opens nothing. Raises SettingsError for a URL that redis-py cannot use."""
    try:
        pool = ConnectionPool.from_url(
            url, protocol=2, socket_timeout=timeout_s, socket_connect_timeout=timeout_s
        )
        pool.connection_kwargs["decode_responses"] = False
        pool.connection_class(**pool.connection_kwargs)
    except (ValueError, TypeError, RedisError):
        raise settings_error(
            "'redis' must be a URL such as redis://user:password@host:6379/0, with only the "
            "options that redis-py knows. Percent-encode any of /?#@ in a password."
        ) from None
    given = pool.connection_kwargs
    name = given.get("path") or f"{given.get('host', 'localhost')}:{given.get('port', 6379)}"
    connect = OneServer(partial(Redis, pool, prefix, max_bytes), prefix, "redis")
    return Server(f"Redis {name}", connect, (RedisError,), _MAX_CONNECTIONS)


class Redis:
    """One of redis-py's connections. Its client would reconnect unseen, perhaps to a new server."""

    def __init__(self, pool: ConnectionPool, prefix: bytes, max_bytes: int) -> None:
        self._prefix, self._max_bytes, given = prefix, max_bytes, pool.connection_kwargs
        if "host" in given:
            addresses_of_one_host(given["host"], given.get("port", 6379), "redis")
        self._connection: Any = pool.connection_class(**given)
        # A write that changes nothing. It fails on a server that has been made a replica.
        self._prove_primary = self._connection.pack_command("PERSIST", prefix + b":none")
        try:
            self._identity = self._identify()
        except BaseException:
            self.close()
            raise

    def identity(self) -> bytes:
        return self._identity

    def read(self, keys: Sequence[bytes]) -> Sequence[bytes | None]:
        connection = self._connection
        commands = b"".join([*connection.pack_command(b"MGET", *keys), *self._prove_primary])
        connection.send_packed_command([commands])
        values: Sequence[bytes | None] = connection.read_response()
        connection.read_response()
        return values

    def write(self, key: bytes, value: bytes, keep_s: int) -> None:
        self._write("write", key, keep_s, value)

    def write_all(self, items: Sequence[Item]) -> None:
        connection, refused = self._connection, False
        commands = [self._command("write", key, keep_s, value) for key, value, keep_s in items]
        connection.send_packed_command(connection.pack_commands(commands))
        for _ in commands:
            try:
                connection.read_response()
            except OutOfMemoryError:
                refused = True
        if refused:
            raise NoRoom

    def offer(self, key: bytes, value: bytes, keep_s: int) -> None:
        with contextlib.suppress(NoRoom):
            self._write("offer", key, keep_s, value)

    def swap(self, key: bytes, old: bytes, new: bytes, keep_s: int) -> bool:
        return self._write("swap", key, keep_s, new, old)

    def prolong(self, key: bytes, keep_s: int) -> bool:
        """A value in its ring's older half has to be written anew."""
        return self._write("prolong", key, keep_s)

    def remove(self, key: bytes) -> None:
        self._call("DEL", key)

    def close(self) -> None:
        self._connection.disconnect()

    def _identify(self) -> bytes:
        """The run changes at a restart, and the replication ID at a promotion."""
        lines = (self._call("INFO", "server") + self._call("INFO", "replication")).splitlines()
        info: dict[bytes, bytes] = dict(line.partition(b":")[::2] for line in lines)
        if info.get(b"redis_mode", info.get(b"server_mode")) in (b"cluster", b"sentinel"):
            raise StoreError("Cluster and Sentinel are not supported. Name a single primary")
        if b"run_id" not in info:
            raise StoreError("its INFO has no run_id, so a restart could not be noticed")
        return info[b"run_id"][:12] + info.get(b"master_replid", b"")[:12]

    def _write(self, mode: str, key: bytes, keep_s: int, value: bytes = b"", *old: bytes) -> bool:
        try:
            return bool(self._call(*self._command(mode, key, keep_s, value, *old)))
        except OutOfMemoryError as error:
            raise NoRoom from error

    def _command(self, mode: str, key: bytes, keep_s: int, value: bytes, *old: bytes) -> Any:
        brief = is_brief(keep_s)
        rings = (b"%s:ring:%d" % (self._prefix, each) for each in (brief, not brief))
        room, size = ring_bytes(self._max_bytes, brief), len(value) + _KEY_BYTES
        return "EVAL", _WRITE, 3, key, *rings, mode, keep_s, room, size, value, *old

    def _call(self, *command: object) -> Any:
        self._connection.send_command(*command)
        return self._connection.read_response()
