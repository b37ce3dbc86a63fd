import gzip
import json
import os
import subprocess
import sys

import pytest

from negative_cache_wsgi.settings import HOUR_MS

from ..support.access_logs import balances, command, error_of, json_of, logged, write_log
from ..support.site import BINGBOT, BROWSER, GOOGLEBOT_MOBILE, SHOP, urlset

COMES_BACK = [
    logged(0),
    logged(30),  # saved
    logged(70),  # re-checked
    logged(80, status=200),  # saved, and wrong
    logged(140, status=200),  # wrong, and the re-check drops the entry
    logged(141, status=200),
]


@pytest.fixture
def log(tmp_path):
    return lambda lines, name="access.log": write_log(tmp_path / name, lines)


@pytest.fixture
def replay(log):
    return lambda lines, *options: json_of("replay", log(lines), *options)


@pytest.fixture
def saved(replay):
    return lambda lines, *options: balances(replay(lines, "--fresh", "1h", *options))[0][0]


def twice(target, **options):
    return [logged(0, target, **options), logged(1, target, **options)]


def two_days(pages=10, comes_back_every=None):
    """Each page is asked for every 50 minutes."""
    return [
        logged(
            50 * ask, f"/{page}", 200 if comes_back_every and ask % comes_back_every > 5 else 404
        )
        for ask in range(60)
        for page in range(pages)
    ]


def test_there_is_one_policy_for_each_window_in_the_order_given(replay):
    result = replay(COMES_BACK, "--fresh", "2h", "--fresh", "1h")

    assert (result["lines"], result["unreadable"], result["dead_requests"]) == (6, 0, 3)
    assert [(p["fresh_ms"], p["max_fresh_ms"]) for p in result["policies"]] == [
        (2 * HOUR_MS, None),
        (HOUR_MS, None),
    ]
    assert balances(result) == [(3, 2), (2, 2)]
    assert result["most_returned"] == {"/hat": 1}


def test_the_sweep_keeps_to_a_given_life_and_cap(replay):
    policies = replay(COMES_BACK, "--life", "45m", "--max-fresh", "2d")["policies"]

    assert {policy["life_ms"] for policy in policies} == {45 * 60_000}
    assert max(policy["fresh_ms"] for policy in policies) == 45 * 60_000
    assert max(policy["max_fresh_ms"] or 0 for policy in policies) == 48 * HOUR_MS


def test_a_window_grows_by_an_hour_for_each_day_dead(saved):
    lines = [logged(0), logged(48 * 60), logged(51 * 60 - 1)]

    assert saved(lines) == 0
    assert saved(lines, "--max-fresh", "6h") == 1
    assert saved(lines, "--max-fresh", "2h") == 0


def test_growth_is_a_share_of_the_time_dead(saved):
    lines = [logged(0), logged(10 * 24 * 60), logged(15 * 24 * 60)]

    assert (saved(lines, "--growth", "1/2"), saved(lines, "--growth", "0.49")) == (1, 0)
    assert saved(lines, "--growth", "1", "--max-fresh", "5d", "--life", "2h") == 0


@pytest.mark.parametrize(
    ("host", "statuses", "balance"),
    [
        ("", [404, 301], (1, 1)),
        ("", [404, 301, 302, 503, 404], (2, 0)),
        ("", [404, 301, 200, 404], (3, 2)),
        ("", [404, 304, 404], (2, 1)),
        ("shop.example ", [404, 301, 404], (1, 0)),
        ("shop.example ", [404, 301], (1, 1)),
        ("shop.example:443 ", [404, 301, 404], (2, 1)),
        ("http://shop.example ", [404, 301, 404], (2, 1)),
    ],
)
def test_a_redirect_is_wrong_unless_it_may_be_another_hosts(replay, host, statuses, balance):
    lines = [host + logged(minute, status=status) for minute, status in enumerate(statuses)]

    assert balances(replay(lines, "--fresh", "1h")) == [balance]


def pages(name, statuses, number=5):
    return [
        logged(minute, f"/{name}-{page}", status)
        for page in range(number)
        for minute, status in enumerate(statuses)
    ]


LIVE_DETOURS, DEAD_DETOURS = pages("live", [200, 301, 200]), pages("dead", [404, 301, 404])
ENDS_IN_A_REDIRECT = pages("last", [404, 301], 2)


@pytest.mark.parametrize("host", ["", "shop.example "])
def test_redirects_that_live_and_dead_pages_get_alike_are_counted_apart(replay, host):
    lines = [*LIVE_DETOURS, *DEAD_DETOURS, *ENDS_IN_A_REDIRECT]

    result = replay([host + line for line in lines], "--fresh", "1h")

    assert (balances(result), result["returned_urls"]) == ([(5, 0)], 0)
    assert "5 redirects after which the page was still dead" in result["notes"][0]
    assert "7 other redirects" in result["notes"][1]


@pytest.mark.parametrize(
    ("host", "others"),
    [
        ("", LIVE_DETOURS),
        ("", DEAD_DETOURS),
        ("", [*pages("live", [200, 302, 200]), *pages("dead", [404, 302, 404])]),
        ("", [*LIVE_DETOURS, *DEAD_DETOURS, *pages("plain", [404], 600)]),
        ("https://shop.example ", [*LIVE_DETOURS, *pages("dead", [301, 404])]),
    ],
    ids=["only live pages", "only dead pages", "another status", "rare", "a log with the scheme"],
)
def test_a_move_is_a_wrong_answer_in_a_log_without_that_sign(replay, host, others):
    result = replay([host + line for line in others + ENDS_IN_A_REDIRECT], "--fresh", "1h")

    assert (balances(result)[0][1], result["returned_urls"]) == (2, 2)
    assert not any("alike get a 301" in note for note in result["notes"])


def test_files_are_listed_apart_unless_an_apps_routes_cover_them(replay, log, tmp_path):
    files = ["/robots.txt", "/.well-known/x", "/a.JPG?w=2"]
    lines = [line for target in [*files, "/a.php", "/v1.2", "/?f=a.png"] for line in twice(target)]
    config = tmp_path / "cache.toml"
    config.write_text('routes = [{prefix = "/", negative_cache = true}]')

    alone = replay(lines, "--fresh", "1h")
    with_app = json_of("--config", config, "replay", log(lines), "--fresh", "1h")

    assert (alone["dead_requests"], alone["repeats"], balances(alone)) == (6, 3, [(3, 0)])
    assert (alone["file_requests"], alone["most_asked_files"]) == (6, dict.fromkeys(files, 2))
    assert (with_app["file_requests"], balances(with_app)) == (0, [(4, 0)])


def test_a_log_with_a_scheme_but_no_host_shows_paths(replay):
    line = {"time": "2026-01-01T00:00:00Z", "scheme": "https", "uri": "/hat", "status": 404}

    assert replay([json.dumps({**line, "user_agent": BINGBOT})])["most_asked"] == {"/hat": 1}


def test_a_long_window_raises_a_life_that_was_not_given(replay):
    result = replay([logged(0), logged(600)], "--fresh", "1d", "--fresh", "1h")

    assert [policy["life_ms"] for policy in result["policies"]] == [24 * HOUR_MS, 6 * HOUR_MS]
    assert balances(result) == [(1, 0), (0, 0)]
    assert "The life was raised to 1d" in result["notes"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fresh", "1d", "--life", "6h"], "--fresh 1d is longer than --life 6h"),
        (["--fresh", "2h", "--max-fresh", "1h"], "--fresh 2h is longer than --max-fresh 1h"),
        (["--growth", "1"], "--growth goes with --fresh"),
        *((["--growth", bad], "from 0 to 10") for bad in ("11", "-1", "nan", "1/0", "fast")),
        (["--life", "0"], "longer than 0"),
        (["--fresh", "60"], "'60' is not a duration"),
        (["--fresh", "99999d"], "too long"),
        (["--sitemap", "no-such.xml"], "no-such.xml"),
        (["no-such.log"], "Could not read no-such.log: No such file"),
    ],
)
def test_bad_options_are_one_clear_line(log, options, message):
    assert message in error_of("replay", log(COMES_BACK), *options)


def test_a_file_with_no_readable_line_is_an_error_even_beside_a_good_one(log):
    error = error_of("replay", log(COMES_BACK), log(["[error] oops"], "error.log"))

    assert "error.log is readable" in error and error.endswith("[error] oops")


def test_a_cut_off_gzip_file_is_an_error(log):
    path = log(two_days())
    path.write_bytes(gzip.compress(path.read_bytes())[:-20])

    assert error_of("replay", path).endswith("access.log is a gzip file that is cut off.")


def test_the_first_unreadable_line_is_shown_without_its_control_characters(log):
    output = command("replay", log([logged(0), "\x1b]0;title\x07\x9b", "second"])).output

    assert "3 lines (2 unreadable)" in output
    assert r"\x1b]0;title\x07\x9b" in output and "second" not in output


@pytest.mark.parametrize("arguments", [["-"], []])
def test_standard_input_may_be_gzipped(arguments):
    data = gzip.compress("\n".join(COMES_BACK).encode())

    assert balances(json_of("replay", *arguments, "--fresh", "1h", input=data)) == [(2, 2)]


def test_the_order_of_lines_and_files_changes_nothing(replay, log):
    lines = two_days(comes_back_every=9)
    shuffled = json_of("replay", log(lines[::-2], "b.log"), log(lines[::2], "a.log"))

    assert shuffled == replay(lines)


def test_lines_of_one_second_keep_their_order(replay):
    dead, alive = logged(0), logged(0, status=200)

    assert balances(replay([dead, alive], "--fresh", "1h")) == [(1, 1)]
    assert balances(replay([alive, dead], "--fresh", "1h")) == [(0, 0)]


def test_time_zones_count(saved):
    assert saved([logged(0, zone=-8), logged(30, zone=5.5)]) == 1


def test_only_crawlers_reads_are_dead_requests(replay):
    lines = [logged(0), logged(1, method="HEAD", status=410), logged(2, method="POST")]
    lines += [logged(3, agent=BROWSER), logged(4, status=403)]

    assert replay(lines)["dead_requests"] == 2
    assert replay(lines, "--all-clients")["dead_requests"] == 3


def test_an_excluded_crawler_is_never_answered_but_stores_for_others(saved):
    lines = [*twice("/hat"), logged(2, agent=BINGBOT)]

    assert (saved(lines), saved(lines, "--exclude-bot", "Googlebot")) == (2, 1)


def test_devices_share_an_entry_only_on_request(saved):
    lines = [logged(0), logged(1, agent=GOOGLEBOT_MOBILE)]

    assert (saved(lines), saved(lines, "--device-independent")) == (0, 1)


def test_a_request_with_credentials_is_not_answered(saved):
    assert saved(twice("/hat", user="ann")) == 0


def test_hosts_slashes_and_queries_make_other_pages(saved):
    lines = [logged(0, target) for target in ("/a", "/a/", "/A", "/a?x=1")]

    assert saved([*lines, f"one.example {logged(1)}", f"two.example {logged(2)}"]) == 0


@pytest.mark.parametrize("live", ["/café", r"/caf\xC3\xA9", "/%63af%c3%a9", f"{SHOP}/café"])
def test_a_return_is_seen_under_any_spelling(replay, live):
    lines = [logged(0, "/caf%C3%A9"), logged(1, live, 200)]

    result = replay([f"shop.example:443 {line}" for line in lines], "--fresh", "1h")

    assert balances(result) == [(1, 1)]


def test_a_crawler_is_recognised_in_a_flood_of_user_agents(replay):
    flood = [logged(0, "/", 200, f"{BROWSER} {number}") for number in range(11_000)]

    result = replay([*flood, logged(0, "/hat", agent=BROWSER), *COMES_BACK], "--fresh", "1h")

    assert (result["dead_requests"], balances(result)) == (3, [(2, 2)])


@pytest.fixture
def sitemap_index(tmp_path):
    (tmp_path / "pages.xml").write_text(urlset([f"{SHOP}/caf%C3%A9/?a=1&b=2", f"{SHOP}/hat"]))
    index = tmp_path / "index.xml"
    index.write_text("<sitemapindex><sitemap><loc>pages.xml</loc></sitemap></sitemapindex>")
    return index


@pytest.mark.parametrize(
    "target", ["/hat/", "/café?b=2&a=1", f"/{SHOP}/hat", "/render/https%3A%2F%2Fshop.example%2Fhat"]
)
def test_a_listed_page_is_guarded_in_every_spelling(saved, sitemap_index, target):
    lines = twice(target) + twice("/unlisted")

    assert (saved(lines), saved(lines, "--sitemap", sitemap_index)) == (2, 1)


def test_the_guard_tells_apart_the_hosts_that_sitemaps_name(saved, sitemap_index, tmp_path):
    (blog := tmp_path / "blog.txt").write_text("https://blog.example/post\n")
    options = "--sitemap", sitemap_index, "--sitemap", blog

    assert saved([f"shop.example {line}" for line in twice("/hat")], *options) == 0
    assert saved([f"blog.example {line}" for line in twice("/hat")], *options) == 1


def test_an_apps_settings_are_the_starting_point(log, tmp_path):
    config = tmp_path / "cache.toml"
    config.write_text(
        "statuses = [404, 403]\nfresh_ms = 300000\n"
        'exclude_bots = ["bingbot"]\n'
        'routes = [{prefix = "/p/", negative_cache = true, ignore_params = ["utm_*"]}]\n'
    )
    lines = [logged(0, "/p/1", 403), logged(1, "/p/1?utm_id=7", 403)]
    lines += twice("/elsewhere") + twice("/p/2", agent=BINGBOT)

    result = json_of("--config", config, "replay", log(lines))

    assert (result["policies"][0]["fresh_ms"], result["policies"][0]["saved"]) == (300_000, 1)
    assert "would not have looked at 2 dead requests" in result["notes"][0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["access.log", "cache.toml"]


def test_a_prerender_services_log_is_read_by_page(log, tmp_path):
    config = tmp_path / "cache.toml"
    config.write_text('page_url = "path"\nroutes = [{prefix = "/p/", negative_cache = true}]\n')
    alive = logged(1, "/render/https%3A%2F%2Fshop.example%2Fp%2F1", 200)
    lines = [logged(0, f"/{SHOP}/p/1"), logged(0, f"/{SHOP}/p/1"), alive, logged(3, f"/{SHOP}/p/1")]

    result = json_of("--config", config, "replay", log(lines), "--fresh", "1h")

    assert (balances(result), result["most_asked"]) == ([(1, 0)], {f"{SHOP}/p/1": 3})


def test_each_crawler_has_its_own_curve(replay):
    lines = [logged(0), logged(55), logged(175), logged(10, agent=BINGBOT)]

    google, bing = replay(lines)["crawlers"]

    assert (google["name"], google["dead_requests"], bing["curve"]["gaps"]) == ("googlebot", 3, 0)
    under = google["curve"]["under_ms"]
    assert [under[str(hours * HOUR_MS)] for hours in (1, 2, 3)] == [1, 1, 2]


def test_the_shortest_window_that_saves_nearly_the_most_is_recommended(replay):
    result = replay(two_days(), "--fresh", "6h", "--fresh", "5h30m", "--fresh", "2h")

    assert result["recommended"] == result["policies"][1]
    assert result["verdict"]["state"] == "ready"
    assert result["verdict"]["settings"] == {"fresh_ms": "330m", "life_ms": "6h"}


def brief_returns():
    return [
        logged(minute, f"/back-{n}", (404, 200)[minute]) for n in range(99) for minute in (0, 1)
    ]


@pytest.mark.parametrize(
    ("lines", "state"),
    [
        (two_days(pages=2), "too-little-evidence"),
        (two_days(pages=50)[:1200], "too-little-evidence"),
        ([logged(0, agent=BROWSER)], "too-little-evidence"),
        (two_days() + brief_returns(), "too-risky"),
    ],
    ids=["few requests", "under a day", "no crawler", "many returns"],
)
def test_nothing_is_recommended_without_good_evidence(replay, lines, state):
    result = replay(lines)

    assert (result["recommended"], result["verdict"]["state"]) == (None, state)


def test_replay_starts_without_the_heavy_libraries(log):
    script = (
        "import sys; from negative_cache_wsgi.cli import main; main(standalone_mode=False);"
        "sys.exit(sorted({'sqlalchemy', 'flask', 'requests', 'jinja2'} & set(sys.modules)) or 0)"
    )

    done = subprocess.run(
        [sys.executable, "-c", script, "replay", log(COMES_BACK)], stdout=subprocess.DEVNULL
    )

    assert done.returncode == 0


def test_replay_works_in_an_ascii_locale(log):
    arguments = [sys.executable, "-m", "negative_cache_wsgi", "replay", log([*COMES_BACK, "é"])]
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    done = subprocess.run(arguments, env={**os.environ, **ascii_only}, capture_output=True)

    assert done.returncode == 0, done.stderr
    assert b"7 lines (1 unreadable)" in done.stdout


@pytest.mark.parametrize(
    ("name", "unreadable"), [("elastic-apache-2015", 1), ("advertools-nginx-2021", 0)]
)
def test_a_real_log(shared_data, name, unreadable):
    path = shared_data / "logs" / f"{name}.log.gz"
    lines = gzip.decompress(path.read_bytes()).splitlines()
    dead = [x for x in lines if b'" 404 ' in x and (b'] "GET /' in x or b'] "HEAD /' in x)]
    previews = (b"facebookexternalhit", b"Iframely", b"Twitterbot")
    dead = [x for x in dead if not any(name in x for name in previews)]

    result = json_of("replay", path, "--all-clients")

    assert (result["lines"], result["unreadable"]) == (len(lines), unreadable)
    assert result["dead_requests"] + result["file_requests"] == len(dead)
