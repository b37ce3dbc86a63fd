import re

import pytest

from ..support.access_logs import command, json_of, logged, write_log

CRAWLERS = ["Googlebot/2.1", "bingbot/2.0", "AhrefsBot/7", "Applebot/0.1", "GPTBot/1", "PetalBot"]
CRAWLERS += ["SemrushBot/7", "MJ12bot/v1.4"]


@pytest.fixture
def page_of(tmp_path):
    def page_of(lines, *options):
        log = write_log(tmp_path / "access.log", lines)
        text = command("replay", log, *options, "--html", tmp_path / "page.html").output
        return text, (tmp_path / "page.html").read_text()

    return page_of


@pytest.mark.parametrize(("saved", "width"), [(10_000, 1), (200, 50), (10, 100)])
def test_one_wrong_answer_is_drawn_against_the_most_that_passes(page_of, saved, width):
    _, page = page_of([*[logged(0)] * saved, logged(1, status=200)], "--fresh", "1h")

    (drawn,) = re.findall(r'"bar risk"><span style="width: ([\d.]+)%', page)
    assert float(drawn) == width


def test_the_busiest_crawlers_are_shown_and_the_rest_summed(page_of):
    lines = [
        logged(ask * 40 * 24 * 60, f"/{number}", agent=f"Mozilla/5.0 (compatible; {name})")
        for number, name in enumerate(CRAWLERS)
        for ask in range(10 - number)
    ]

    text, page = page_of(lines)

    assert re.search(r"3 others +12 +9 +(0.0% +){5}100.0%", text) and "semrush" not in text
    assert page.count("<polyline") == 6


def test_every_window_is_plotted_and_a_few_are_tabulated(page_of, tmp_path):
    lines = [logged(minutes**2, f"/{page}") for minutes in range(0, 600, 5) for page in range(5)]

    text, page = page_of(lines)

    tried = len(json_of("replay", tmp_path / "access.log")["policies"])
    assert page.count("<circle") == tried > 30 > page.count("<tr")
    assert "1h (current)" in text and "  recommended\n" in text
    assert re.search(r"every repeat \(the limit\) +595 +99.2%", text)


@pytest.mark.parametrize("status", [200, 301, 503])
def test_no_share_is_over_the_whole(page_of, status):
    text, page = page_of([logged(0), *[logged(1, status=status)] * 3], "--fresh", "1h")

    assert max(map(float, re.findall(r"([\d.]+)%", text + page))) <= 100
