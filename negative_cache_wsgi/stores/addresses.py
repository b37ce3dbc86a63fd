"""Refuses an address with several servers behind it: a purge would reach only one of them."""

import contextlib
import socket
from collections.abc import Callable

from ..errors import StoreError
from .contract import Connection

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

    def __init__(self, connect: Callable[[], Connection], setting: str) -> None:
        self._connect, self._setting, self._checked = connect, setting, False

    def __call__(self) -> Connection:
        if not self._checked:
            with contextlib.ExitStack() as opened:
                identities = {
                    opened.enter_context(contextlib.closing(self._connect())).identity()
                    for _ in range(_TRIAL_CONNECTIONS)
                }
            if len(identities) > 1:
                raise _several("its connections reach several servers", self._setting)
            self._checked = True
        return self._connect()


def _several(cause: str, setting: str) -> StoreError:
    return StoreError(
        f"{cause}, so a purge could miss an entry. In {setting!r}, name each server by itself, "
        "such as each pod of a StatefulSet, and not a Service or a load balancer"
    )
