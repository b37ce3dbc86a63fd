"""A connection to one memcached node. pymemcache speaks the protocol, over a socket of ours."""

import socket
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from pymemcache.client.base import Client

from .items import Found, Wanted

_READ_BYTES = 1 << 16


class _Wire:
    """pymemcache's socket. It can do a job while a reply is on its way.

    A socket with a timeout polls before each call, so each is first tried on one that never waits.
    """

    _eager: socket.socket
    _patient: socket.socket

    def __init__(self, job: Callable[[int], int] | None) -> None:
        self._job = job
        self.waiting_job: int | None = None
        self.result: int | None = None

    def open(self, *arguments: Any) -> "_Wire":
        self._patient = self._eager = socket.socket(*arguments)
        self.settimeout, self.setsockopt = self._patient.settimeout, self._patient.setsockopt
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
        job = self._job
        if self.waiting_job is not None and job is not None:
            self.result, self.waiting_job = job(self.waiting_job), None

    def recv(self, _: int) -> bytes:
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
        self,
        address: tuple[str, int] | str,
        timeout_s: float,
        epoch_key: bytes,
        probe: Callable[[int], int] | None,
    ) -> None:
        self._wire, self._epoch_key = _Wire(probe), epoch_key
        super().__init__(
            address,
            serde=_Bytes(),
            connect_timeout=timeout_s,
            timeout=timeout_s,
            no_delay=not isinstance(address, str),
            default_noreply=False,
            socket_module=SimpleNamespace(**vars(socket) | {"socket": self._wire.open}),
        )

    def check_key(self, key: bytes, key_prefix: bytes) -> bytes:
        """Every key is a digest or an unambiguous URL, so none needs checking."""
        return key

    def _raise_errors(self, line: bytes, name: bytes) -> None:
        # pymemcache would search each line for three errors. A get fails on an unknown line anyway.
        if name != b"get":
            super()._raise_errors(line, name)

    def look_up(self, wanted: Wanted) -> Found:
        wire, epoch_key = self._wire, self._epoch_key
        key, wire.waiting_job, body_key = wanted
        wire.result = None
        found = self.get_many((key, epoch_key, body_key) if body_key else (key, epoch_key))
        return found.get(key), found.get(epoch_key), wire.result, found.get(body_key)
