"""A connection to one memcached node. pymemcache speaks the protocol, over a socket of ours."""

import socket
from collections.abc import Callable
from typing import Any

from pymemcache.client.base import Client

from .items import Found, Wanted

_READ_BYTES = 1 << 16


class _Wire:
    """pymemcache's socket module and its socket. It can do a job while a reply is on its way.

    A socket with a timeout polls before each call, so each is first tried on one that never waits.
    """

    _eager: Any

    def __init__(self, job: Callable[[str], int] | None) -> None:
        self._job = job
        self.waiting_job: str | None = None
        self.result: int | None = None
        self._patient: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(socket if hasattr(socket, name) else self._patient, name)

    def socket(self, *arguments: Any) -> "_Wire":
        self._patient = self._eager = socket.socket(*arguments)
        return self

    def connect(self, address: Any) -> None:
        self._patient.connect(address)
        self._eager = self._patient.dup()
        self._eager.setblocking(False)

    def close(self) -> None:
        self._eager.close()
        self._patient.close()

    def sendall(self, data: bytes) -> None:
        try:
            sent = self._eager.send(data)
        except BlockingIOError:
            sent = 0
        if sent < len(data):
            self._patient.sendall(data[sent:])
        if self.waiting_job is not None and self._job is not None:
            self.result, self.waiting_job = self._job(self.waiting_job), None

    def recv(self, _: int) -> Any:
        # pymemcache asks for 4 KB, which takes nine reads for an ordinary page.
        try:
            return self._eager.recv(_READ_BYTES)
        except BlockingIOError:
            return self._patient.recv(_READ_BYTES)


class _Bytes:
    def serialize(self, key: bytes, value: bytes) -> tuple[bytes, int]:
        return value, 0

    def deserialize(self, key: bytes, value: bytes, flags: int) -> bytes:
        return value


class MemcachedItems(Client):  # type: ignore[misc]
    def __init__(
        self, address: tuple[str, int] | str, timeout_s: float, probe: Callable[[str], int] | None
    ) -> None:
        self._wire = _Wire(probe)
        super().__init__(
            address,
            serde=_Bytes(),
            connect_timeout=timeout_s,
            timeout=timeout_s,
            no_delay=not isinstance(address, str),
            default_noreply=False,
            socket_module=self._wire,
        )

    def check_key(self, key: bytes, key_prefix: bytes) -> bytes:
        """Every key is made of digests, so none needs checking."""
        return key

    def look_up(self, wanted: Wanted) -> Found:
        wire = self._wire
        key, epoch_key, wire.waiting_job = wanted
        found = self.get_many((key, epoch_key))
        return found.get(key), found.get(epoch_key), wire.result
