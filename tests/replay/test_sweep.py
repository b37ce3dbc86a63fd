"""The sweep's short cuts change no figure."""

import random

import pytest

from negative_cache_wsgi.replay import sweep
from negative_cache_wsgi.replay.asks import Ask
from negative_cache_wsgi.replay.candidates import Choices, windows_to_try
from negative_cache_wsgi.replay.outages import Outages
from negative_cache_wsgi.replay.simulation import Simulation
from negative_cache_wsgi.request.crawlers import Crawler
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS, MINUTE_MS, Settings

START_MS = 1_800_000_000_000
WINDOWS = [
    *windows_to_try(Settings(), 400 * DAY_MS, Choices()),
    *windows_to_try(Settings(), 0, Choices([0, HOUR_MS], life=3 * DAY_MS, growth=0.25)),
    *windows_to_try(Settings(), 0, Choices([HOUR_MS], max_fresh=400 * DAY_MS, growth=10)),
]
PACES = [
    [0, MINUTE_MS, 20 * MINUTE_MS, HOUR_MS],
    [HOUR_MS - 1, HOUR_MS, 2 * HOUR_MS, 5 * HOUR_MS, 6 * HOUR_MS],
    [MINUTE_MS, 3 * HOUR_MS, 11 * HOUR_MS, DAY_MS, 2 * DAY_MS],
    [HOUR_MS, DAY_MS, 5 * DAY_MS, 20 * DAY_MS, 80 * DAY_MS],
    [DAY_MS, 10 * DAY_MS, 100 * DAY_MS, 260 * DAY_MS, 370 * DAY_MS],
]


def page(rng):
    pace, odd = rng.choice(PACES), rng.choice([0, 0, 0.03, 0.2])
    names, carriers = rng.choice([(1, 1), (1, 1), (2, 1), (3, 1), (30, 1), (2, 6)])
    at, is_dead, turns = START_MS, rng.random() < 0.7, rng.choice([0, 0.05, 0.15])
    for _ in range(rng.choice([1, 2, 5, 20, 60])):
        at += rng.choice(pace)
        is_dead ^= rng.random() < turns
        status, method, excluded, altered, person = (rng.random() < odd for _ in range(5))
        crawler = Crawler(f"bot-{rng.randrange(names)}", rng.random() < 0.2, excluded, False)
        yield Ask(
            at,
            rng.choice([200, 301, 410, 503]) if status else 404 if is_dead else 200,
            rng.choice(["HEAD", "POST"][: 1 + person]) if method else "GET",
            None if person else crawler,
            "?" * rng.randrange(carriers),
            altered,
        )


def outages(rng):
    starts = sorted(START_MS + rng.randrange(rng.choice([1, 40]) * DAY_MS) for _ in range(3))
    signs = [(start, True, 0) for start in starts for _ in range(5)]
    return Outages(sorted([*signs, (starts[0] + 20 * HOUR_MS, False, starts[0])]))


@pytest.mark.parametrize("seed", range(8))
def test_the_sweep_gives_what_playing_every_request_in_every_window_gives(seed, monkeypatch):
    monkeypatch.setattr(sweep, "_ASKS_AT_ONCE", 30 if seed % 4 == 3 else 100)
    rng = random.Random(seed)
    breaker = outages(rng) if seed % 2 else Outages()
    quick, slow = sweep.Sweep(WINDOWS, breaker), [Simulation(window) for window in WINDOWS]

    for _ in range(50):
        asks = list(page(rng))
        for batch in sweep.in_batches(asks):
            quick.play(*batch)
        for simulation in slow:
            simulation.record, simulation.written_at = None, 0
            for ask in asks:
                simulation.play(ask, breaker.epoch_at(ask.at))

        assert [(x.saved, x.wrong) for x in quick.policies()] == [(x.saved, x.wrong) for x in slow]
    assert all(each.saved for each in slow) and any(each.wrong for each in slow)
