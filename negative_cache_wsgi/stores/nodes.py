"""The servers of a store: which of them holds a key, and the epoch and the bans that each keeps."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from hashlib import blake2b

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from ..errors import StoreError
from ..rules.bans import with_ban
from ..rules.entry import Ban, Bans, Epoch
from ..support.pool import Pool
from .contract import FOREVER, Connection, NoRoom, Server, must_write, read
from .formats import decode_bans, decode_epoch, encode, new_token

MAX_OWED = 10_000
_ATTEMPTS = 20
_NO_EPOCH = Epoch(b"")

# An epoch's bytes, and the epoch with its list of bans.
Stored = tuple[bytes, Epoch]


class Node:
    """One server. Its methods raise StoreError if that fails.

    A new token empties the node in effect, so neither a failure nor a restart starts one. It takes
    evidence in the data: the epoch or its bans are gone, or its serial is lower than one before.
    """

    def __init__(self, nodes: "Nodes", number: int, server: Server, timeout_s: float) -> None:
        self._nodes, self.number, self.name = nodes, number, server.name
        self.epoch_key, self.bans_key = nodes.prefix + b":epoch", nodes.prefix + b":bans"
        self.pool: Pool[Connection] = Pool(
            server.name,
            server.connect,
            server.errors,
            self._on_return,
            server.max_connections,
            timeout_s,
        )
        self.run = self.pool.run
        self.serial = 0  # the highest that this process knows of
        self._counting, self._banning = threading.Lock(), threading.Lock()
        # At the start and after an outage: the database may know of drops that the node has not.
        self.may_be_behind = True
        self._last: Stored = b"", _NO_EPOCH
        # This process's part of the outbox: keys to drop, each with a token that is new each time.
        self.owed: dict[bytes, bytes] = {}

    def read(self, *keys: bytes) -> tuple[Sequence[bytes | None], Stored]:
        """Their values and the epoch, in one round trip unless that has changed."""
        known = self.serial  # Before the read, since another thread may raise it meanwhile.
        values, last = self.run(read, (*keys, self.epoch_key)), self._last
        if values[-1] != last[0] or not last[0] or last[1].serial < known:
            last = self._usable(values[-1], known)
        return values, last

    def amend(
        self, change: Callable[[Epoch], Epoch], stored: Stored | None = None
    ) -> tuple[Epoch, Epoch]:
        """Changes the epoch for every worker. Returns it as it was, and as it is."""
        for _ in range(_ATTEMPTS):
            spelt, before = stored or self.read()[1]
            after, stored = change(before), None
            if after == before or not spelt:
                return before, after
            with contextlib.suppress(NoRoom):
                if self._put(self.epoch_key, spelt, _spell(after)):
                    self.learn(after.serial)
                    return before, after
        raise self._busy()

    def count_drop(self, stored: Stored | None = None) -> None:
        """Call after the drop, so that a copy of the server that has the count has the drop."""
        self.amend(lambda epoch: replace(epoch, serial=epoch.serial + 1), stored)

    def ban(self, ban: Ban) -> None:
        with self._banning:  # Threads would only spoil each other's swaps.
            self._ban(ban)

    def _ban(self, ban: Ban) -> None:
        """The list is written first, and the epoch then tells workers to read it."""
        for _ in range(_ATTEMPTS):
            (spelt, has_epoch), (_, epoch) = self.read(self.bans_key)
            token, bans = decode_bans(spelt) or (b"", Bans())
            if token != epoch.token or bans.count < epoch.bans.count:
                bans = epoch.bans
            bans = with_ban(bans, ban)
            try:
                if self._put(self.bans_key, spelt, encode((epoch.token, bans))):
                    break
            except NoRoom:
                return self.start_anew()
            if not has_epoch:
                return self.start_anew()
        else:
            raise self._busy()

        def announce(now: Epoch) -> Epoch:
            is_news = now.token == epoch.token and now.bans.count < bans.count
            return replace(now, bans=bans, serial=now.serial + 1) if is_news else now

        self.amend(announce)

    def start_anew(self) -> None:
        self.amend(lambda epoch: self._successor(epoch, self.serial))

    def owe(self, key: bytes) -> None:
        """A record's key, or the epoch's followed by a prefix in hex, which stands for its ban."""
        with self._counting:
            if len(self.owed) >= MAX_OWED:
                self.owed, key = {}, self.epoch_key
            self.owed[key] = new_token()

    def settle_debt(self, key: bytes, token: bytes) -> None:
        with self._counting:
            if self.owed.get(key) == token:
                del self.owed[key]

    def learn(self, serial: int) -> None:
        with self._counting:
            self.serial = max(self.serial, serial)

    def forget_bans(self) -> None:
        """They are then read again, which keeps memcached from evicting them as unused."""
        self._last = b"", _NO_EPOCH

    def try_out(self) -> str:
        key = b"%s:%s" % (self.epoch_key, new_token().hex().encode())

        def write_and_swap(connection: Connection, _: None) -> bool:
            must_write(connection, key, b"written", 60)
            return connection.swap(key, b"written", b"swapped", 60)

        if not self.run(write_and_swap):
            raise StoreError("It loses writes, or was started with CAS off (-C)")
        return "Wrote, read and swapped an item."

    def _usable(self, spelt: bytes | None, known: int) -> Stored:
        """Of workers that find the epoch unusable, the first to replace it wins."""
        for _ in range(_ATTEMPTS):
            epoch = decode_epoch(spelt)
            is_ours = epoch is not None and epoch.layout == self._nodes.layout
            bans = self._bans_of(epoch) if epoch and is_ours and epoch.serial >= known else None
            if spelt and epoch and bans:
                self.learn(epoch.serial)
                self._last = last = spelt, replace(epoch, bans=bans)
                return last
            # Drops on an empty node are not counted, so the lost data must stay behind for good.
            successor = self._successor(epoch or Epoch(b"", serial=known), known)
            with contextlib.suppress(NoRoom):
                self._put(self.epoch_key, spelt, _spell(successor))
            if spelt is not None and not is_ours:
                self._nodes.start_anew(besides=self)
            known = self.serial
            (spelt,) = self.run(read, [self.epoch_key])
            if spelt is None:
                return b"", successor  # It is too full to keep an epoch, so no entry can answer.
        raise self._busy()

    def _bans_of(self, epoch: Epoch) -> Bans | None:
        last, count = self._last[1], epoch.bans.count
        if not count or (last.token, last.bans.count) == (epoch.token, count):
            return last.bans if count else epoch.bans
        token, bans = decode_bans(*self.run(read, [self.bans_key])) or (b"", epoch.bans)
        return replace(bans, count=count) if token == epoch.token and bans.count >= count else None

    def _successor(self, old: Epoch, known: int) -> Epoch:
        """What is known about the origin outlasts the entries."""
        return replace(
            old,
            token=new_token(),
            layout=self._nodes.layout,
            serial=max(old.serial + 1, known),
            bans=Bans(),
            clock=old.clock or self._nodes.started_at,
        )

    def _put(self, key: bytes, old: bytes | None, new: bytes) -> bool:
        def put(connection: Connection, _: None) -> bool:
            if old is not None:
                return connection.swap(key, old, new, FOREVER)
            connection.offer(key, new, FOREVER)
            return connection.read([key])[0] == new

        return self.run(put)

    def _busy(self) -> StoreError:
        return StoreError(f"{self.name} is full, or too busy with other changes. Try again.")

    def _on_return(self, connection: Connection) -> None:
        # A server that can be read but not written is not back: it could not take a drop.
        must_write(connection, self.epoch_key + b":back", new_token(), 60)
        self.may_be_behind = True


def _spell(epoch: Epoch) -> bytes:
    return encode(replace(epoch, bans=Bans(epoch.bans.count)))


class Nodes:
    """A key never moves to another node: the old value would be back when its node returned.

    Each node has its own epoch, so a lookup is one round trip and a lost node costs only its keys.
    """

    def __init__(
        self, servers: Sequence[Server], prefix: bytes, timeout_s: float, started_at: int
    ) -> None:
        self.prefix, self.started_at = prefix, started_at
        # An epoch names the list of nodes that it was made for, since another list moves keys.
        names = sorted(server.name for server in servers) if len(servers) > 1 else []
        self.layout = blake2b(" ".join(names).encode(), digest_size=4).digest()
        self.all = [Node(self, number, each, timeout_s) for number, each in enumerate(servers)]
        self._seeded = [(xxh3_64_intdigest(node.name.encode()), node) for node in self.all]
        self.only = None if names else self.all[0]
        self._agreed = False
        self._starting_anew = threading.Lock()

    def holding(self, key: bytes) -> Node:
        """Rendezvous hashing."""
        if not self._agreed:
            self.epochs()  # Reading one that was made for another list starts them all anew.
            self._agreed = True
        return max(self._seeded, key=lambda seeded: xxh3_64_intdigest(key, seeded[0]))[1]

    def start_anew(self, besides: Node) -> None:
        """If any node was last used in another list of nodes, no entry can be trusted."""
        if self._starting_anew.acquire(blocking=False):
            try:
                for node in {*self.all} - {besides}:
                    try:
                        node.start_anew()
                    except StoreError:
                        node.owe(node.epoch_key)
            finally:
                self._starting_anew.release()

    def amend_all(self, change: Callable[[Epoch], Epoch]) -> list[tuple[Epoch, Epoch]]:
        """On the nodes that answer."""
        amended = []
        for node in self.all:
            with contextlib.suppress(StoreError):
                amended.append(node.amend(change))
        return amended

    def epochs(self) -> list[Epoch]:
        return [epoch for epoch, _ in self.amend_all(lambda epoch: epoch)]
