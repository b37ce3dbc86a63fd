"""One server of a store: its epoch, and the drops that it has yet to receive."""

import contextlib
import threading
from collections.abc import Callable

from msgspec.structs import replace

from ..errors import StoreError
from ..rules.entry import Epoch
from ..support.pool import Pool
from .contract import FOREVER, Connection, NoRoom, Server, must_write
from .formats import decode_epoch, encode, new_token

MAX_OWED = 10_000
_ATTEMPTS = 20

Drop = Callable[[Connection, bytes], object]  # on a key


class Node:
    """Its methods raise StoreError if the server fails.

    A new epoch empties the node in effect, so a failure alone never starts one. It takes a drop
    that may be lost: the server has restarted, or more drops were owed than a worker can hold.
    """

    def __init__(
        self, number: int, server: Server, epoch_key: bytes, layout: bytes, timeout_s: float
    ) -> None:
        self.number, self.name, self.epoch_key = number, server.name, epoch_key
        self._server, self._layout, self._identity = server, layout, b""
        self.pool: Pool[Connection] = Pool(
            server.name,
            self._connect,
            server.errors,
            self._on_return,
            server.max_connections,
            timeout_s,
        )
        self.run = self.pool.run
        # The drops that could not be sent, by key. The epoch's key stands for every entry.
        self.owed: dict[bytes, Drop] = {}
        self._owing = threading.Lock()
        # At the start and after an outage: it may have missed drops that other processes owed.
        self.may_be_behind = True
        self._last_seen: tuple[bytes | None, Epoch | None] = None, None

    def epoch_in(self, stored: bytes | None) -> Epoch | None:
        """None if it is lost, or was made for another list of nodes."""
        last, epoch = self._last_seen
        if stored != last:
            epoch = decode_epoch(stored)
            if epoch is not None and epoch.layout != self._layout:
                epoch = None
            self._last_seen = stored, epoch
        return epoch

    def is_foreign(self, connection: Connection, _: object = None) -> bool:
        (stored,) = connection.read([self.epoch_key])
        return stored is not None and self.epoch_in(stored) is None

    def ensure_epoch(self, connection: Connection, _: object = None) -> Epoch:
        """Of workers that find it lost, the first to offer a new one wins."""
        offered = self._new_epoch()
        connection.offer(self.epoch_key, encode(offered), FOREVER)
        return self.epoch_in(*connection.read([self.epoch_key])) or offered

    def replace_epoch(self, connection: Connection, _: object = None) -> None:
        """What is known about the origin outlasts the entries."""
        epoch = self._new_epoch()
        if old := self.epoch_in(*connection.read([self.epoch_key])):
            epoch = replace(epoch, breaker=old.breaker, sights=old.sights)
        must_write(connection, self.epoch_key, encode(epoch), FOREVER)

    def amend(self, change: Callable[[Epoch], Epoch]) -> tuple[Epoch, Epoch]:
        """Changes the epoch for every worker. Returns it as it was, and as it is."""

        def swap(connection: Connection, _: None) -> tuple[Epoch, Epoch] | None:
            for _attempt in range(_ATTEMPTS):
                (stored,) = connection.read([self.epoch_key])
                before = self.epoch_in(stored)
                if stored is None or before is None:
                    (self.replace_epoch if stored else self.ensure_epoch)(connection)
                    continue
                after = change(before)
                if after == before or connection.swap(
                    self.epoch_key, stored, encode(after), FOREVER
                ):
                    return before, after
            return None

        with contextlib.suppress(NoRoom):
            if amended := self.run(swap):
                return amended
        raise StoreError(f"{self.name} is full, or too busy with other changes. Try again.")

    def send(self, drop: Drop, key: bytes, insist: bool = False) -> object:
        """A drop that fails is sent again when the server is back. `insist` tries it at once."""
        try:
            if insist:
                self.pool.recover()
            return self.run(drop, key)
        except StoreError:
            with self._owing:
                if len(self.owed) >= MAX_OWED or self.epoch_key in self.owed:
                    self.owed = {self.epoch_key: self.replace_epoch}
                else:
                    # A new object, so that sending an earlier drop does not settle this one.
                    self.owed[key] = lambda connection, key: drop(connection, key)
            raise

    def catch_up(self) -> None:
        self.pool.recover()
        if self.owed:
            self.run(self._send_owed)

    def try_out(self) -> str:
        key = b"%s:%s" % (self.epoch_key, new_token().hex().encode())

        def write_and_swap(connection: Connection, _: None) -> bool:
            must_write(connection, key, b"written", 60)
            return connection.swap(key, b"written", b"swapped", 60)

        if not self.run(write_and_swap):
            raise StoreError("It loses writes, or was started with CAS off (-C)")
        return "Wrote, read and swapped an item."

    def _new_epoch(self) -> Epoch:
        return Epoch(new_token(), self._layout, self._identity)

    def _connect(self) -> Connection:
        """No connection outlives its server, so checking each new one covers every read."""
        connection = self._server.connect()
        try:
            self._identity = connection.identity()
            epoch = self.epoch_in(*connection.read([self.epoch_key]))
            if epoch is not None and epoch.server != self._identity:
                self.replace_epoch(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _on_return(self, connection: Connection) -> None:
        # A server that can be read but not written is not back: it could not take a drop.
        must_write(connection, self.epoch_key + b":back", new_token(), 60)
        self._send_owed(connection)
        self.may_be_behind = True

    def _send_owed(self, connection: Connection, _: None = None) -> None:
        with self._owing:
            owed = list(self.owed.items())
        for key, drop in owed:
            drop(connection, key)
            with self._owing:
                if self.owed.get(key) is drop:
                    del self.owed[key]
