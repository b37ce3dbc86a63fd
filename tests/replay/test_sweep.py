"""Long logs, and predictions."""

import ast
import random
import re
import tracemalloc

import pytest

from negative_cache_wsgi.replay import sweep
from negative_cache_wsgi.replay.candidates import Choices
from negative_cache_wsgi.replay.logs import files
from negative_cache_wsgi.replay.run import replay_logs
from negative_cache_wsgi.replay.site import site_settings
from negative_cache_wsgi.settings.loading import load_settings

from ..support.access_logs import balances, command, json_of, logged, write_log
from ..support.site import SHOP, urlset

DAY = 24 * 60


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """The log, and all windows played in full. One page in ten comes back."""
    chance, lines = random.Random(0), []
    for page in range(150):
        minutes = sorted(chance.sample(range(30 * DAY), chance.choice([1, 4, 8, 40])))
        back_at = 28 * DAY if page % 10 == 0 else 99 * DAY
        lines += [logged(at, f"/{page}", 200 if at > back_at else 404) for at in minutes]
    log = write_log(tmp_path_factory.mktemp("month") / "access.log", lines)
    return log, json_of("replay", log)


@pytest.fixture
def sampling(monkeypatch):
    monkeypatch.setattr(sweep, "MOST_PLAYED_IN_FULL", 100)
    monkeypatch.setattr(sweep, "MOST_SAMPLED", 700)


def test_a_sample_picks_the_windows_whose_figures_are_exact(month, sampling):
    log, whole = month

    result = json_of("replay", log)

    exact = [each for each in result["policies"] if not each["estimated"]]
    assert 2 <= len(exact) <= 3 and all(each in whole["policies"] for each in exact)
    assert result["recommended"] in exact and result["current"] == whole["current"]
    assert result["recommended"]["saved"] >= 0.95 * whole["recommended"]["saved"]
    for (saved, wrong), truth in zip(balances(result), balances(whole), strict=True):
        assert saved == pytest.approx(truth[0], rel=0.1, abs=40) and wrong == truth[1]


def test_estimates_are_marked_and_there_is_a_bar(month, sampling):
    shown = []

    replay_logs([str(month[0])], site_settings(None), Choices(), shown.append)

    assert re.search(r"~\d", command("replay", month[0]).output)
    assert any(re.fullmatch(r"\[#{15}-{15}\] 5\d% Playing \d windows", it) for it in shown)


def test_a_risk_that_the_sample_misses_is_not_recommended(tmp_path, sampling, monkeypatch):
    monkeypatch.setattr(sweep, "MOST_SAMPLED_OF_A_PAGE", 50)
    lines = [
        logged(90 * ask, f"/{page}", 404 if ask < 55 + page else 200)
        for ask in range(70)
        for page in range(9)
    ]

    result = json_of("replay", write_log(tmp_path / "access.log", lines))

    assert any(it["saved"] > 300 and not it["wrong"] for it in result["policies"])
    assert result["recommended"] is None


def junk(pages=700, section="/junk"):
    return [logged(40 * number, f"{section}/{number}") for number in range(pages)]


def test_first_asks_are_saved_by_answer_unseen_and_its_settings_can_be_pasted(tmp_path):
    log, config = write_log(tmp_path / "access.log", junk()), tmp_path / "cache.toml"
    routes = '{exact = "/"}, {prefix = "/", negative_cache = true, ignore_params = ["utm_*"]}'
    config.write_text(f"routes = [{routes}]")

    result = json_of("--config", config, "replay", log)
    output = command("--config", config, "replay", log).output

    best = result["recommended"]
    assert best["answer_unseen"] and 380 < best["saved"] == best["predicted"] < 400
    assert (result["repeats"], result["current"]["saved"]) == (0, 0)
    assert "every repeat" in output and "the limit" not in output
    python, toml = output.partition("In Python:")[2].partition("A window")[0].split("In TOML:")
    home, rest = load_settings(ast.literal_eval(f"{{{python}}}")).routes
    assert (home.answer_unseen, rest.answer_unseen, rest.ignore_params) == (False, True, ("utm_*",))
    config.write_text(toml)
    again = json_of("--config", config, "replay", log)
    assert again["current"] == best and "routes" not in again["verdict"]["settings"]


def test_the_option_tries_no_other_window(tmp_path):
    result = json_of("replay", write_log(tmp_path / "access.log", junk()), "--answer-unseen")

    without, with_it = result["policies"]
    assert without == result["current"] and with_it == result["recommended"]


def test_a_good_window_does_not_hide_the_risk_of_predictions(tmp_path):
    popular = [logged(minute, "/hat") for minute in range(3000)]
    born = [logged(20 * DAY + number, f"/junk/new-{number}", 200) for number in range(9)]
    log, config = write_log(tmp_path / "access.log", junk() + popular + born), tmp_path / "a.toml"
    config.write_text('routes = [{prefix = "/", negative_cache = true, answer_unseen = true}]')

    result = json_of("--config", config, "replay", log, "--answer-unseen")

    assert 4 < result["current"]["wrong"] < result["current"]["saved"] / 100
    assert not result["recommended"]["answer_unseen"]
    assert result["verdict"]["settings"]["routes"] == [{"prefix": "/", "negative_cache": True}]


def test_a_listed_page_that_the_log_lacks_is_alive_for_its_section(tmp_path):
    log = write_log(tmp_path / "access.log", [*junk(301), logged(20 * DAY, "/shop/hat", 200)])
    (sitemap := tmp_path / "sitemap.xml").write_text(urlset([f"{SHOP}/shop/cap"]))

    def wrong(*options):
        return balances(json_of("replay", log, "--answer-unseen", *options))[1][1]

    assert (wrong(), wrong("--sitemap", sitemap)) == (1, 0)


@pytest.mark.parametrize("target", ["/junk/{}", "/hat"], ids=["many pages", "one page"])
def test_memory_does_not_grow_with_the_lines(tmp_path, monkeypatch, target):
    monkeypatch.setattr(files, "_BLOCK", 4096)
    monkeypatch.setattr(sweep, "MOST_SAMPLED_OF_A_PAGE", 50)

    def peak(lines):
        log = write_log(
            tmp_path / "access.log", [logged(0, target.format(n)) for n in range(lines)]
        )
        tracemalloc.start()
        try:
            json_of("replay", log, "--answer-unseen")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(1200) < peak(200) + 100_000
