"""The store contract on Redis.

Redis often holds a site's sessions or queues too, and when it is full it evicts those, or refuses
them. So the store keeps itself within `max_bytes`, by the same two rings as the embedded store, and
within what the server has to spare. Each write looks at that in its own script, so none can race.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from redis import ConnectionPool, RedisError, ResponseError

from ..errors import StoreError
from ..settings.loading import settings_error
from .addresses import OneServer, addresses_of_one_host
from .contract import FOREVER, Item, NoRoom, Server, is_brief, ring_bytes

_COMMANDS = (
    "+del +eval +expire +get +info +mget +persist +select +set +strlen "
    "+zadd +zcard +zrange +zrangebyscore +zrem +zrevrangebyscore +zscore"
)
_MAX_CONNECTIONS = 64
# What Redis spends on a key besides its value, with its expiry and its place in a ring.
_KEY_BYTES = 300
# Redis evicts to make room for a command as it arrives. So a larger value is announced first.
_SMALL_BYTES = 8 << 10

# A ring is a sorted set of keys, scored by their positions. `spare` leaves the site a margin.
_RINGS = """
local lasting, brief, call = KEYS[1], KEYS[2], redis.call
local info = call('INFO', 'memory')
local limit = tonumber(info:match('maxmemory:([1-9]%d*)') or 2^50)
local free = limit - info:match('used_memory:(%d+)') + (info:match('for_evict:(%d+)') or 0)
local spare = free - math.max(limit / 10, 2^21)
local function position(ring, index)
  return tonumber(call('ZRANGE', ring, index, index, 'WITHSCORES')[2] or 0)
end
local function evict(ring, key)
  spare = spare + call('STRLEN', key) + 150 * call('DEL', key)
  call('ZREM', ring, key)
end
local function make_room(size)
  for _ = 1, 500 do
    if spare >= size then return true end
    local ring = call('ZCARD', brief) > call('ZCARD', lasting) and brief or lasting
    local oldest = call('ZRANGE', ring, 0, 0)[1]
    if not oldest then return true end
    evict(ring, oldest)
  end
end
"""
# Returns nothing while there is more to give back.
_FIT = f"""{_RINGS}
local function span(ring) return position(ring, -1) - position(ring, 0) end
return make_room(0) and spare + span(lasting) + span(brief)
"""
# A small value is always written, as it may be a drop: at worst it displaces the one before it.
# Redis lets a script that has begun by deleting go on, however full it is.
_WRITE = f"""{_RINGS}
local ring, key, mode, keep_s, room, size, value, old = KEYS[3], KEYS[4], unpack(ARGV)
room, size = tonumber(room), tonumber(size)
local function young_place(ring)
  local place = tonumber(call('ZSCORE', ring, key))
  return place and position(ring, -1) - place < room / 2 and place
end
local function keeps_place(ring, place)
  local before = place and call('ZREVRANGEBYSCORE', ring, place - 1, 0, 'WITHSCORES', 'LIMIT', 0, 1)
  return before and before[2] and place - before[2] >= size
end
if mode == 'announce' then return free > 16 * size and make_room(size) and spare >= size end
if mode == 'prolong' then return young_place(ring) and call('EXPIRE', key, keep_s) end
if mode == 'offer' and call('GET', key) then return end
if mode == 'swap' and call('GET', key) ~= old then return end
make_room(size)
call('DEL', key)
call('SET', key, value)
if keep_s ~= '0' then
  call('EXPIRE', key, keep_s)
  if keeps_place(ring, young_place(ring)) then return 1 end
  if ring == brief and keeps_place(lasting, call('ZSCORE', lasting, key)) then return 1 end
  local head = position(ring, -1) + size
  call('ZREM', ring == brief and lasting or brief, key)
  call('ZADD', ring, head, key)
  for _, oldest in ipairs(call('ZRANGEBYSCORE', ring, 0, head - room)) do evict(ring, oldest) end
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
    return Server(f"Redis {name}", connect, (RedisError,), _MAX_CONNECTIONS, Redis.fit)


class Redis:
    """One of redis-py's connections. Its client would add a second pool, and retries."""

    def __init__(self, pool: ConnectionPool, prefix: bytes, max_bytes: int) -> None:
        self._prefix, self._max_bytes, given = prefix, max_bytes, pool.connection_kwargs
        self._rings = prefix + b":ring:0", prefix + b":ring:1"
        if "host" in given:
            addresses_of_one_host(given["host"], given.get("port", 6379), "redis")
        self._connection: Any = pool.connection_class(**given)
        # A write that changes nothing. It fails on a server that has been made a replica.
        self._prove_primary = self._connection.pack_command("PERSIST", prefix + b":none")
        try:
            if re.search(rb"_mode:(cluster|sentinel)", self._call("INFO", "server")):
                raise StoreError("Cluster and Sentinel are not supported. Name a single primary")
        except BaseException:
            self.close()
            raise

    def read(self, keys: Sequence[bytes]) -> Sequence[bytes | None]:
        connection = self._connection
        commands = b"".join([*connection.pack_command(b"MGET", *keys), *self._prove_primary])
        connection.send_packed_command([commands])
        values: Sequence[bytes | None] = connection.read_response()
        connection.read_response()
        return values

    def write(self, key: bytes, value: bytes, keep_s: int) -> None:
        if len(value) > _SMALL_BYTES and keep_s != FOREVER:
            *announcement, _value = self._command("announce", key, keep_s, value)
            if not self._call(*announcement):
                raise NoRoom
        self._write("write", key, keep_s, value)

    def write_all(self, items: Sequence[Item]) -> None:
        commands = [self._command("write", key, keep_s, value) for key, value, keep_s in items]
        self._connection.send_packed_command(self._connection.pack_commands(commands))
        for _ in commands:
            self._connection.read_response()

    def offer(self, key: bytes, value: bytes, keep_s: int) -> None:
        self._write("offer", key, keep_s, value)

    def swap(self, key: bytes, old: bytes, new: bytes, keep_s: int) -> bool:
        return self._write("swap", key, keep_s, new, old)

    def prolong(self, key: bytes, keep_s: int) -> bool:
        """A value in its ring's older half has to be written anew."""
        return self._write("prolong", key, keep_s)

    def remove(self, key: bytes) -> None:
        self._call("DEL", key)

    def fit(self, _: None) -> int:
        while (room := self._call("EVAL", _FIT, 2, *self._rings)) is None:
            pass
        return max(0, min(int(room), self._max_bytes))

    def close(self) -> None:
        self._connection.disconnect()

    def _write(self, mode: str, key: bytes, keep_s: int, value: bytes = b"", *old: bytes) -> bool:
        return bool(self._call(*self._command(mode, key, keep_s, value), *old))

    def _command(self, mode: str, key: bytes, keep_s: int, value: bytes) -> tuple[object, ...]:
        brief = is_brief(keep_s)
        keys = *self._rings, self._rings[brief], key
        room, size = ring_bytes(self._max_bytes, brief), len(value) + _KEY_BYTES
        return "EVAL", _WRITE, len(keys), *keys, mode, keep_s, room, size, value

    def _call(self, *command: object) -> Any:
        try:
            self._connection.send_command(*command)
            return self._connection.read_response()
        except ResponseError as error:
            if not re.search("permissions|user executing", str(error)):
                raise
            raise StoreError(
                f"its user's ACL needs ~{self._prefix.decode()}* {_COMMANDS}"
            ) from error
