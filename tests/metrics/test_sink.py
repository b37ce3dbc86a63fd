"""What goes over the wire to StatsD."""

import contextlib
import random
import re

import pytest
from datadog import DogStatsd

from negative_cache_wsgi.metrics.sink import StatsdSink
from negative_cache_wsgi.settings.loading import load_settings


def lines_sent(udp, statsd, counts, gaps):
    random.seed(0)  # The clients sample with it.
    with contextlib.closing(StatsdSink(load_settings({"statsd": statsd}))) as sink:
        sink.send(counts, gaps)
    random.seed()
    udp.sendto(b"end", udp.getsockname())
    return b"\n".join(iter(lambda: udp.recv(65536), b"end")).decode().split()


def counted_by_statsd_exporter(lines):
    rates = [re.search(r"\|ms(?:\|@([0-9.]+))?(?:\||$)", line)[1] or 1 for line in lines]
    assert all((1 / float(rate)).is_integer() for rate in rates)
    return sum(int(1 / float(rate)) for rate in rates)


@pytest.mark.parametrize("gaps", [500, 501, 900, 1400, 46_500, 500_000])
def test_sampled_gaps_add_up_in_statsd_exporter(udp, gaps):
    lines = lines_sent(udp, f"127.0.0.1:{udp.getsockname()[1]}", {}, [5] * gaps)

    assert len(lines) < 600
    assert counted_by_statsd_exporter(lines) == pytest.approx(gaps, rel=0.1)


@pytest.fixture
def datadog(udp):
    client = DogStatsd(
        *udp.getsockname(),
        constant_tags=["env:live"],
        default_sample_rate=0.001,
        disable_telemetry=True,
        origin_detection_enabled=False,
    )
    yield client
    client.close_socket()


def test_a_datadog_client_sends_every_count_with_its_own_tags(udp, datadog):
    assert lines_sent(udp, datadog, {"origin_fetch.miss": 7}, [5000]) == [
        "prerender.origin_fetch.miss:7|c|#env:live",
        "prerender.prerender_ops.negative_gap:5000|ms|#env:live",
    ]


def test_a_datadog_client_gets_the_rate_as_a_rate(udp, datadog):
    lines = lines_sent(udp, datadog, {}, [5] * 900)

    assert set(lines) == {"prerender.prerender_ops.negative_gap:5|ms|@0.5|#env:live"}
    assert counted_by_statsd_exporter(lines) == pytest.approx(900, rel=0.1)
