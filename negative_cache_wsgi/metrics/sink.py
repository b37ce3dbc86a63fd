"""Sends counts to StatsD."""

import contextlib
import socket
from collections.abc import Iterator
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
        rate = _sample_rate(len(gaps))
        with _batch(client) as batch:
            for name, value in counts.items():
                batch.incr(self._prefix + name, value)
            name, sampling = self._prefix + GAP, () if rate == 1 else (rate,)
            for gap in gaps:
                batch.timing(name, gap, *sampling)

    def try_out(self) -> str:
        self.send({}, [])
        return "Its address resolves. UDP does not tell whether anything listens there."

    def close(self) -> None:
        if self._address and self._client is not None:
            self._client.close()
            self._client = None


class _Datadog:
    """A Datadog client under statsd's names. Its default sample rate would thin whole totals."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def incr(self, name: str, count: int) -> None:
        self._client.increment(name, count, sample_rate=1)

    def timing(self, name: str, ms: int, rate: float = 1) -> None:
        self._client.timing(name, ms, sample_rate=rate)


@contextlib.contextmanager
def _batch(client: Any) -> Iterator[Any]:
    """Packs many lines into each datagram, where the client can."""
    if not hasattr(client, "incr"):
        with client:
            yield _Datadog(client)
    elif hasattr(client, "pipeline"):
        with client.pipeline() as pipeline:
            yield pipeline
    else:
        yield client


def _sample_rate(timings: int) -> float:
    """One over a power of two, which a float holds exactly.

    statsd_exporter counts each sample `int(1 / rate)` times: 1 for 0.55, and 92 for 1/93.
    """
    rate = 1.0
    while timings * rate > _MAX_TIMINGS:
        rate /= 2
    return rate
