"""A StatsD server on a real UDP socket."""

import contextlib
import socket
from collections import Counter


class StatsdServer:
    def __init__(self):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self._counts = Counter()
        self.port = self._socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def counts(self):
        """The totals of the counters so far, by their names without the default prefix."""
        with contextlib.suppress(BlockingIOError):
            while True:
                for line in self._socket.recv(65536).decode().splitlines():
                    name, _, value = line.removeprefix("prerender.").partition(":")
                    if value.endswith("|c"):
                        self._counts[name] += int(value.removesuffix("|c"))
        return self._counts.copy()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()
