import json
from functools import cache

import pytest
from msgspec.structs import replace

from negative_cache_wsgi.replay.errors import ReplayError

from ...support.access_logs import balances, error_of, json_of, logged, write_log
from .samples import (
    AFTER_USER,
    AWS,
    COMBINED,
    ENVOY,
    HAT,
    HEROKU,
    ISO,
    ISTIO,
    ROUTER,
    parse_line,
    read,
    read_with_peak_memory,
)

AT_SHOP = replace(HAT, host="shop.example")
RECORD = {"time": ISO, "request": "GET /hat?x=1 HTTP/1.1", "status": 404, "ua": "bingbot/2"}
KINDS = {
    COMBINED: HAT,
    f"shop.example {COMBINED}": AT_SHOP,
    f"2001:db8:: shop.example - {AFTER_USER}": AT_SHOP,
    AWS: replace(HAT, target="https://shop.example:443/hat?x=1"),
    f"h2 {AWS} arn": replace(HAT, target="https://shop.example:443/hat?x=1"),
    ENVOY: AT_SHOP,
    ISTIO: AT_SHOP,
    json.dumps(RECORD): HAT,
}
PREFIXES = [
    "",
    f"{ISO} stdout F ",
    f"{ISO} ",
    "Jan  1 12:00:00 web1.internal.example nginx[71]: ",
    "Jan  1 12:00:00 web1.internal.example ",
    "<190>Jan 11 12:00:00 nginx: ",
    "2026-01-01T13:00:00.5+01:00 web1.internal.example docker/nginx:1.25[71]: ",
    f"{ISO} app[web.1]: ",
    f'<190>1 {ISO} web1.internal.example nginx 71 - [origin ip="10.0.0.1"] ',
    f"283 <190>1 {ISO} host app web.1 - ",
    "web-1  | ",
    "\x1b[36mweb_1  |\x1b[0m \x1b[0;33;1mnginx.1     | \x1b[0m",
    f"[pod/web-7d/nginx] {ISO} ",
]


@pytest.fixture
def log(tmp_path):
    return lambda *lines: write_log(tmp_path / "access.log", lines)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_every_format_is_read_behind_every_prefix_and_in_dockers_json(log, prefix):
    lines = [prefix + text for text in KINDS]
    in_json = [json.dumps({"log": f"{line}\n", "time": "2020-01-01T00:00:00Z"}) for line in lines]

    assert read(log(*lines, *in_json))[1] == [*KINDS.values()] * 2


def test_a_line_reads_the_same_after_a_line_of_any_other_kind(log):
    lines = [prefix + text for text in KINDS for prefix in PREFIXES[:4]]
    pairs = [each for first in lines for second in lines for each in (first, second)]

    assert read(log(*pairs))[1] == [*map(cache(parse_line), pairs)]


def test_a_collectors_object_may_hold_the_request_and_lend_it_the_time():
    enclosed = {key: RECORD[key] for key in ("request", "status", "ua")}

    assert parse_line(json.dumps({"timestamp": ISO, "jsonPayload": enclosed})) == HAT
    assert parse_line(json.dumps({**RECORD, "status": "info", "message": COMBINED})) == HAT


@pytest.mark.parametrize(
    ("start", "host", "anonymous"),
    [
        ("203.0.113.9 10.0.0.1 - -", "", True),
        ("203.0.113.9:51000 10.0.0.1 - -", "", True),
        ("[2001:db8::1]:51000 10.0.0.1 - -", "", True),
        ("2001:DB8::1 ::ffff:10.0.0.1 - -", "", True),
        ('"203.0.113.9, 10.0.0.2" 10.0.0.1 - -', "", True),
        ("10.0.0.1 (203.0.113.9) - -", "", True),
        ("unknown, 203.0.113.9 10.0.0.1 - -", "", True),
        ("- 10.0.0.1 - -", "", True),
        ("10.0.0.1 - - 203.0.113.9", "", True),
        ("0a1b2c3d4e5f60718293a4b5c6d7e8f9 10.0.0.1 - -", "", True),
        ("crawl-1.bots.example - -", "", True),
        ("192.0.2.1 -  - ", "", True),
        ("192.0.2.1 - ann.smith", "", False),
        ("cafe.de 192.0.2.1 - -", "cafe.de", True),
        ("localhost:80 192.0.2.1 - -", "localhost:80", True),
        ("https://shop.example 192.0.2.1 - -", "https://shop.example", True),
        ("shop.example crawl-1.bots.example - -", "shop.example", True),
        ("shop.example 203.0.113.9, 10.0.0.2 10.0.0.1 - ann", "shop.example", False),
        ("shop.example 192.0.2.1 -", "shop.example", True),
        ("192.0.2.1 shop.example -", "shop.example", True),
        ("192.0.2.1 shop.example ann", "shop.example", False),
        ("192.0.2.1 - shop.example -", "shop.example", True),
        ("192.0.2.1 - - shop.example", "shop.example", True),
        ("shop.example shop.example:80 192.0.2.1 - -", "shop.example", True),
    ],
)
def test_the_host_is_told_from_addresses_and_users(start, host, anonymous):
    assert parse_line(f"{start} {AFTER_USER}") == replace(HAT, host=host, anonymous=anonymous)


@pytest.mark.parametrize(
    "text",
    [
        COMBINED.replace("] ", "] shop.example "),
        COMBINED.replace("] ", '] "shop.example" '),
        COMBINED.replace(" 9 ", " 9 shop.example "),
        COMBINED.replace(" 9 ", ' 9 "shop.example" '),
        f'{COMBINED} "203.0.113.9" "shop.example" 0.336',
        f'{COMBINED} upstream=app.internal TLSv1.3 "http://app.internal" host=shop.example',
    ],
)
def test_the_host_may_come_after_the_time(text):
    assert parse_line(text) == AT_SHOP


def test_peoples_lines_and_posts_are_kept(log):
    text = COMBINED.replace("GET", "POST").replace("bingbot/2", "Firefox")

    assert read(log(text))[1] == [replace(HAT, method="POST", agent="Firefox")]


def test_a_referer_without_a_scheme_is_not_the_host():
    assert parse_line(COMBINED.replace('"-"', '"spam.example"') + ' "-"') == HAT


@pytest.mark.parametrize("start", ["lb.internal {}", "{} lb.internal"])
def test_two_names_on_a_line_never_merge_two_sites(log, start):
    lines = [f"{start.format(site)} {logged(0)}" for site in ("a.example", "b.example") * 2]

    result = json_of("replay", log(*lines), "--fresh", "1h")

    assert (result["dead_urls"], balances(result)) == (2, [(2, 0)])
    assert "--log-format says which" in result["notes"][0]


def test_w3c_columns_follow_the_latest_fields_line(log):
    logs, lines = read(
        log(
            "#Software: Microsoft Internet Information Services 10.0",
            "#Fields: date time cs-method cs-uri-stem cs-uri-query cs(User-Agent) sc-status",
            "2026-01-01 12:00:00 GET /hat x=1 Bot/2+(compatible;++http://bot.example) 404",
            "\ufeff#Fields: sc-status date time cs-host cs-uri cs-username cs(User-Agent)",
            '404 2026-01-01 12:00:00 shop.example /hat?x=1 ann "Bot 2"',
            "404 2026-01-01 12:00:00 shop.example",
        )
    )

    assert lines == [
        replace(HAT, agent="Bot/2 (compatible; +http://bot.example)"),
        replace(AT_SHOP, agent="Bot 2", anonymous=False),
    ]
    assert (logs.lines, logs.unreadable) == (3, 1)


def test_cloudfronts_second_escaping_is_undone(log):
    fields = "#Fields: date time cs-uri-stem cs-uri-query sc-status cs(User-Agent) x-edge-location"

    _, (line,) = read(log(fields, "2026-01-01\t12:00:00\t/caf%25C3%25A9\t-\t404\tBot%202+\tFRA"))

    assert (line.target, line.agent) == ("/caf%C3%A9", "Bot 2+")


def test_w3c_fields_without_a_status_are_an_error(log):
    with pytest.raises(ReplayError, match="have no status"):
        read(log("#Fields: date time cs-uri-stem"))


@pytest.mark.parametrize(
    ("fields", "from_edge"),
    [
        *(({"CacheCacheStatus": each}, True) for each in ("hit", "stale", "updating")),
        *(({"CacheCacheStatus": each}, False) for each in ("miss", "revalidated", "dynamic")),
        ({"CacheCacheStatus": "miss", "OriginResponseStatus": 0}, True),
        ({"CacheCacheStatus": "miss", "OriginResponseStatus": 404}, False),
        ({"x-edge-result-type": "Hit"}, True),
        ({"x-edge-result-type": "Miss", "x-edge-detailed-result-type": "OriginShieldHit"}, True),
        *(({"x-edge-result-type": each}, False) for each in ("RefreshHit", "Error")),
        *(({"response_state": each}, True) for each in ("HIT-CLUSTER", "MISS, HIT")),
        *(({"cache_status": each}, False) for each in ("HITPASS", "TCP_REFRESH_HIT", "-")),
        ({"httpRequest": {"cacheHit": True}}, True),
        ({"httpRequest": {"cacheHit": False}}, False),
        ({"httpRequest": {"cacheHit": True, "cacheValidatedWithOriginServer": True}}, False),
        ({"upstream_cache_status": "STALE"}, True),
        ({"upstream_cache_status": "EXPIRED"}, False),
    ],
)
def test_a_cdn_says_whether_it_asked_the_origin(fields, from_edge):
    assert parse_line(json.dumps(RECORD | fields)) == replace(HAT, from_edge=from_edge)


@pytest.mark.parametrize(
    ("text", "from_edge"),
    [
        *((f"{COMBINED} {each}", True) for each in ("HIT", '"-" cs=UPDATING 0.1', '"hit"')),
        *((f"{COMBINED} {each}", False) for each in ("MISS", "hitpass", "white", "/hit", "hit=0")),
        (COMBINED.replace("bingbot/2", "a HIT bot"), False),
        (AWS.replace("404 404", "404 -"), True),
        (ENVOY.replace("10.0.0.7:8000", "-"), True),
    ],
)
def test_a_proxy_says_whether_it_asked_the_origin(text, from_edge):
    assert parse_line(text).from_edge is from_edge


def test_what_a_cdn_answered_is_no_saving(log):
    lines = [f"{logged(at)} {cache}" for at, cache in enumerate(["MISS", "HIT", "HIT", "EXPIRED"])]

    result = json_of("replay", log(*lines), "--fresh", "1h")

    assert (result["lines"], result["dead_requests"], balances(result)) == (4, 2, [(1, 0)])
    assert "answered 2 requests by itself" in result["notes"][0]


def test_a_log_that_a_cdn_answered_whole_saves_nothing(log):
    assert balances(json_of("replay", log(f"{logged(0)} HIT"), "--fresh", "1h")) == [(0, 0)]


@pytest.mark.parametrize("text", [HEROKU, f"283 <158>1 {ISO} host heroku router - {ROUTER}"])
def test_herokus_router(text):
    assert parse_line(text) == replace(AT_SHOP, agent="")


def test_a_log_without_user_agents_says_so_and_names_one_that_has(log):
    note = json_of("replay", log(HEROKU))["notes"][0]
    error = error_of("replay", log(f"Jan 01 12:00:00 shop heroku/router: {ROUTER}"))

    assert all("no User-Agent" in text and "gunicorn" in text for text in (note, error))
    assert not list(read(log(HEROKU, COMBINED))[0].notes())


@pytest.mark.parametrize(
    "save",
    [
        json.dumps,
        lambda records: "\ufeff\n" + json.dumps(records, indent=2).replace("\n", "\r\n"),
        lambda records: json.dumps(records[:1]) + "\n[]\n" + json.dumps(records[1:]),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
    ],
)
@pytest.mark.parametrize("more", [{"a": "é" * 9}, {"a": '"}, {"]', "b": [{"c": 1}, {"c": 2}]}])
def test_a_json_array_is_read_across_blocks(log, save, more):
    logs, lines = read(log(save([RECORD | more] * 3000)))

    assert (lines, logs.unreadable) == ([HAT] * 3000, 0)


def test_a_damaged_or_cut_off_array_loses_only_the_broken_objects(log):
    sound = json.dumps(RECORD)

    logs, lines = read(log(f'[{sound}, {{"time": oops}}, {sound}, {sound[:30]}'))

    assert (lines, logs.unreadable, logs.first_unreadable.line) == ([HAT, HAT], 2, 2)


def test_an_array_is_read_in_bounded_memory(log):
    records = [RECORD | {"padding": "x" * size} for size in (*[5000] * 2000, 10_000_000, 1)]
    path = log(json.dumps(records))

    logs, lines, peak = read_with_peak_memory(path)

    assert (len(lines), logs.unreadable > 0) == (2001, True)
    assert peak < 4_000_000


def test_the_shared_cases(shared_data):
    folder = shared_data.parent / "cases" / "logs"
    expected = json.loads((folder / "expected.json").read_text())

    results = {name: json_of("replay", folder / name, "--fresh", "1h") for name in expected}

    assert expected == {
        name: {"dead_urls": result["dead_urls"], "saved": balances(result)[0][0]}
        for name, result in results.items()
    }
