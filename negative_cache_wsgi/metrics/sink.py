"""Sends counts to StatsD."""

import contextlib
import socket
from typing import Any

from statsd import StatsClient

from ..settings import Settings
from .catalog import GAP

# More gaps than this in one flush are sampled, and sent with their rate.
_MAX_TIMINGS = 500


class StatsdSink:
    def __init__(self, settings: Settings) -> None:
        own = isinstance(settings.statsd, tuple)
        self._address = settings.statsd if own else None
        self._client: Any = None if own else settings.statsd
        self._prefix = f"{settings.statsd_prefix}." if settings.statsd_prefix else ""

    def send(self, counts: dict[str, int], gaps: list[int]) -> None:
        if self._client is None and self._address:
            # The constructor resolves the host, so it runs here, and again after a failure.
            host, port = self._address
            families = {info[0] for info in socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)}
            self._client = StatsClient(host, port, ipv6=socket.AF_INET not in families)
        client = self._client
        if client is None:
            return
        batching = (
            client.pipeline() if hasattr(client, "pipeline") else contextlib.nullcontext(client)
        )
        with batching as batch:
            for name, value in counts.items():
                batch.incr(self._prefix + name, value)
            rate = () if len(gaps) <= _MAX_TIMINGS else (_sample_rate(len(gaps)),)
            name = self._prefix + GAP
            for gap in gaps:
                batch.timing(name, gap, *rate)

    def try_out(self) -> str:
        self.send({}, [])
        return "Its address resolves. UDP does not tell whether anything listens there."

    def close(self) -> None:
        if self._address and self._client is not None:
            self._client.close()
            self._client = None


def _sample_rate(timings: int) -> float:
    """One over a power of two, which a float holds exactly.

    statsd_exporter counts each sample `int(1 / rate)` times: 1 for 0.55, and 92 for 1/93.
    """
    rate = 1.0
    while timings * rate > _MAX_TIMINGS:
        rate /= 2
    return rate
