"""Sends counts to StatsD."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from statsd import StatsClient

from ..settings import Settings
from .catalog import GAP

# More gaps than this in one flush are sampled, and sent with their rate.
_MAX_TIMINGS = 500

_Send = Callable[[str, int], object]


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
        if self._client is None:
            return
        with _batch(self._client, _sample_rate(len(gaps))) as (count, time):
            for name, value in counts.items():
                count(self._prefix + name, value)
            for gap in gaps:
                time(self._prefix + GAP, gap)

    def try_out(self) -> str:
        self.send({}, [])
        return "Its address resolves. UDP does not tell whether anything listens there."

    def close(self) -> None:
        if self._address and self._client is not None:
            self._client.close()
            self._client = None


@contextlib.contextmanager
def _batch(client: Any, rate: float) -> Iterator[tuple[_Send, _Send]]:
    """How to count and how to time. Many lines go into each datagram, where the client can."""
    if hasattr(client, "incr"):
        batching: Any = getattr(client, "pipeline", partial(contextlib.nullcontext, client))
        sampling = () if rate == 1 else (rate,)
        with batching() as batch:
            yield batch.incr, lambda name, ms: batch.timing(name, ms, *sampling)
    else:
        with client:  # Datadog's. Its default sample rate would thin whole totals.
            yield partial(client.increment, sample_rate=1), partial(client.timing, sample_rate=rate)


def _sample_rate(timings: int) -> float:
    """One over a power of two, which a float holds exactly.

    statsd_exporter counts each sample `int(1 / rate)` times: 1 for 0.55, and 92 for 1/93.
    """
    rate = 1.0
    while timings * rate > _MAX_TIMINGS:
        rate /= 2
    return rate
