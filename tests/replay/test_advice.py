import json

import pytest

from negative_cache_wsgi.replay.advice import recommend
from negative_cache_wsgi.replay.candidates import Choices, windows_to_try
from negative_cache_wsgi.replay.result import Policy
from negative_cache_wsgi.settings import DAY_MS, HOUR_MS, Settings
from negative_cache_wsgi.settings.loading import load_settings

from ..support.access_logs import balances, command, json_of, logged, write_log

SITE = Settings()


def policy(saved, wrong=0, first=HOUR_MS, cap=None):
    return Policy(first, cap, 1.0 if cap else 0.0, first, saved, wrong)


@pytest.mark.parametrize(
    ("ruled_out", "at_the_edge"),
    [
        (policy(900, first=DAY_MS + 1), policy(900, first=DAY_MS)),
        (policy(900, cap=15 * DAY_MS + 1), policy(900, cap=15 * DAY_MS)),
        (policy(899, wrong=9), policy(900, wrong=9)),
    ],
    ids=["first window", "cap", "risk"],
)
def test_what_is_never_recommended(ruled_out, at_the_edge):
    modest = policy(400)

    assert recommend(SITE, [modest, ruled_out], 30 * DAY_MS)[0] is modest
    assert recommend(SITE, [modest, at_the_edge], 30 * DAY_MS)[0] is at_the_edge
    assert recommend(SITE, [ruled_out], 30 * DAY_MS)[0] is None


@pytest.mark.parametrize(("days", "longest"), [(3, 1.5), (31, 15), (180, 90), (900, 90)])
def test_the_sweep_reaches_half_the_span_or_90_days(days, longest):
    windows = windows_to_try(SITE, days * DAY_MS, Choices())

    assert max(each.max_fresh_ms or 0 for each in windows) == longest * DAY_MS
    assert {each.life_ms > each.fresh_ms for each in windows if each.max_fresh_ms} == {True, False}


@pytest.mark.parametrize("choices", [Choices(), Choices(life=60_000), Choices(max_fresh=60_000)])
@pytest.mark.parametrize("span_ms", [0, 3 * DAY_MS, 400 * DAY_MS])
def test_every_window_of_the_sweep_loads_as_settings(choices, span_ms):
    for window in windows_to_try(SITE, span_ms, choices):
        names = "fresh_ms", "max_fresh_ms", "fresh_growth", "life_ms"
        given = {name: getattr(window, name) for name in names}

        assert load_settings(given).life_ms == window.life_ms


def asked_every(minutes, times, tmp_path):
    lines = [logged(minutes * ask, f"/{page}") for ask in range(times) for page in range(20)]
    return write_log(tmp_path / "access.log", lines)


@pytest.mark.parametrize("own", ["", 'max_fresh_ms = "2h"\nfresh_growth = 2'])
@pytest.mark.parametrize(("minutes", "options"), [(50, ["--fresh", "4h"]), (5000, [])])
def test_pasted_settings_load_and_give_the_same_figures(tmp_path, minutes, options, own):
    log, config = asked_every(minutes, 40, tmp_path), tmp_path / "cache.toml"
    routes = 'routes = [{prefix = "/", negative_cache = true}]\n'
    config.write_text(routes + own)
    best = json_of("--config", config, "replay", log, *options)["recommended"]
    output = command("--config", config, "replay", log, *options).output
    python, toml = output.partition("In Python:")[2].partition("A window")[0].split("In TOML:")

    pasted = load_settings(json.loads(f"{{{python.strip().rstrip(',')}}}"))
    config.write_text(routes + toml)
    again = json_of("--config", config, "replay", log)

    assert Policy.of(pasted).longest_ms == (best["max_fresh_ms"] or best["fresh_ms"])
    assert (pasted.fresh_ms, pasted.life_ms) == (best["fresh_ms"], best["life_ms"])
    own_window = [
        balance
        for each, balance in zip(again["policies"], balances(again), strict=True)
        if (each["fresh_ms"], each["max_fresh_ms"], each["life_ms"])
        == (pasted.fresh_ms, pasted.max_fresh_ms, pasted.life_ms)
        and (pasted.max_fresh_ms is None or each["fresh_growth"] == pasted.fresh_growth)
    ]
    assert own_window == [(best["saved"], best["wrong"])]


@pytest.mark.parametrize(("asks", "says_so"), [(4, True), (40, False)])
def test_it_says_when_a_longer_log_would_show_more(tmp_path, asks, says_so):
    notes = json_of("replay", asked_every(7 * 24 * 60, asks, tmp_path))["notes"]

    assert any("A longer log would show more" in note for note in notes) == says_so
