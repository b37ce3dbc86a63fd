"""Refuses an address with several servers behind it: a purge would reach only one of them."""

import contextlib
import os
import socket
from collections.abc import Callable

from ..errors import StoreError
from .contract import Connection, NoRoom

_TRIAL_CONNECTIONS = 8


def addresses_of_one_host(host: str, port: int, setting: str) -> list[str]:
    """One host may have an IPv4 and an IPv6 address. They come in that order."""
    found = sorted({(info[0], str(info[4][0])) for info in socket.getaddrinfo(host, port)})
    addresses = [address for _, address in found]
    if len({family for family, _ in found}) < len(found):
        raise _several(f"{host} has several addresses ({', '.join(addresses)})", setting)
    return addresses


class OneServer:
    """Connects. The first time, it opens several connections to see that all reach one server."""

    def __init__(self, connect: Callable[[], Connection], prefix: bytes, setting: str) -> None:
        self._connect, self._prefix, self._setting, self._checked = connect, prefix, setting, False

    def __call__(self) -> Connection:
        if not self._checked:
            with contextlib.suppress(NoRoom):
                self._checked = self._check()
        return self._connect()

    def _check(self) -> bool:
        """False if the trial's value was evicted, which shows nothing."""
        key = b"%s:trial:%s" % (self._prefix, os.urandom(8).hex().encode())
        with contextlib.ExitStack() as opened:
            writer, *readers = (
                opened.enter_context(contextlib.closing(self._connect()))
                for _ in range(_TRIAL_CONNECTIONS)
            )
            writer.write(key, b"written", 60)
            *others_saw, writer_saw = (any(each.read([key])) for each in (*readers, writer))
            writer.remove(key)
        if writer_saw and not all(others_saw):
            raise _several("its connections reach several servers", self._setting)
        return writer_saw


def _several(cause: str, setting: str) -> StoreError:
    return StoreError(
        f"{cause}, so a purge could miss an entry. In {setting!r}, name each server by itself, "
        "such as each pod of a StatefulSet, and not a Service or a load balancer"
    )
