"""An overall time limit for HTTP requests."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from requests.adapters import HTTPAdapter

from ..errors import SitemapError


class DeadlineAdapter(HTTPAdapter):
    """Hangs up at a deadline. A read timeout alone never stops a server that drips bytes."""

    _socket: socket.socket | None = None
    _expires_at = 0.0

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        self._expires_at = time.monotonic() + seconds
        timer = threading.Timer(seconds, self._hang_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            # Hanging up can look like any fault, or like the end of the body.
            if time.monotonic() >= self._expires_at:
                raise SitemapError(f"timed out: it took more than {seconds:g} s to fetch")

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        watch = self._watch

        class WatchedConnection(type(pool).ConnectionCls):  # type: ignore[misc]
            def getresponse(self) -> Any:
                watch(self.sock)
                return super().getresponse()

        pool.ConnectionCls = WatchedConnection
        return pool

    def _watch(self, connected: socket.socket) -> None:
        self._socket = connected
        if time.monotonic() >= self._expires_at:
            self._hang_up()

    def _hang_up(self) -> None:
        # TLS inside a TLS proxy is a wrapper that has no shutdown of its own.
        if connected := getattr(self._socket, "socket", self._socket):
            with suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)
