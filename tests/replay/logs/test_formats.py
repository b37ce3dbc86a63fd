import json
from functools import cache

import pytest
from msgspec.structs import replace

from negative_cache_wsgi.errors import ReplayError
from negative_cache_wsgi.replay.logs.parser import parse_line

from ...support.access_logs import balances, error_of, json_of, logged, write_log
from .samples import (
    AFTER_USER,
    AT,
    AWS,
    CADDY,
    COMBINED,
    ENVOY,
    HAPROXY,
    HAPROXY_CLF,
    HAT,
    HEROKU,
    ISO,
    ISTIO,
    ROUTER,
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
    HAPROXY: AT_SHOP,
    HAPROXY_CLF: AT_SHOP,
    CADDY: AT_SHOP,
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
        *(({"upstream_host": each}, True) for each in (None, "-")),
        *(({"proxy": {"vercelCache": each}}, True) for each in ("HIT", "STALE", "PRERENDER")),
        *(({"proxy": {"vercelCache": each}}, False) for each in ("MISS", "BYPASS", "REVALIDATED")),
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
        *((each.replace("app1", "<NOSRV>"), True) for each in (HAPROXY, HAPROXY_CLF)),
    ],
)
def test_a_proxy_says_whether_it_asked_the_origin(text, from_edge):
    assert parse_line(text).from_edge is from_edge


def test_what_a_cdn_answered_is_no_saving(log):
    lines = [f"{logged(at)} {cache}" for at, cache in enumerate(["MISS", "HIT", "HIT", "EXPIRED"])]

    result = json_of("replay", log(*lines), "--fresh", "1h")

    assert (result["lines"], result["dead_requests"], balances(result)) == (4, 2, [(1, 0)])
    assert "answered 2 requests by itself" in result["notes"][0]


@pytest.mark.parametrize(
    ("captured", "host", "agent"),
    [
        ("", "", ""),
        ("{shop.example} {} ", "shop.example", ""),
        ("{Bytespider} ", "", "Bytespider"),
        ("{192.0.2.9|https://a.example/|Bot/1|en-GB,en;q=0.9} {text/html} ", "", "Bot/1"),
    ],
)
def test_haproxys_captured_headers_are_told_by_their_shape(captured, host, agent):
    text = HAPROXY.replace("{shop.example||bingbot/2} {Caddy} ", captured)

    assert parse_line(text) == replace(HAT, host=host, agent=agent)


def test_haproxys_https_format_adds_fields_at_the_end():
    assert parse_line(f"{HAPROXY} 0/0/0/0/0 shop.example/TLSv1.3/TLS_AES_256_GCM_SHA384") == AT_SHOP


@pytest.mark.parametrize("time", ["1.7672688e+09", "2026-01-01T13:00:00.000+0100"])
def test_caddys_console_with_another_time_format(time):
    assert parse_line(CADDY.replace("2026/01/01 12:00:00.000", time)) == AT_SHOP


def test_envoy_gateways_default_format():
    record = {
        ":authority": "shop.example",
        "start_time": "2026-01-01T12:00:00.000Z",
        "method": "GET",
        "x-envoy-origin-path": "/hat?x=1",
        "protocol": "HTTP/1.1",
        "response_code": 404,
        "response_flags": "-",
        "connection_termination_details": None,
        "user-agent": "bingbot/2",
        "x-request-id": "7c1e",
        "upstream_host": "10.0.0.7:8000",
    }

    assert parse_line(json.dumps(record)) == AT_SHOP


def vercel(request_id, printed_after_ms=0):
    proxy = {"timestamp": AT, "method": "GET", "host": "shop.example", "path": "/hat?x=1"}
    proxy |= {"userAgent": ["bingbot/2.0"], "statusCode": 404, "scheme": "https"}
    function = {"source": "lambda", "host": "shop-abc.vercel.example", "path": "/[slug]"}
    printed = {"timestamp": AT + printed_after_ms, "message": "hello", "requestId": request_id}
    return json.dumps({**function, **printed, "statusCode": 200, "proxy": proxy})


def test_vercel_repeats_a_request_with_each_line_that_its_function_prints(log):
    path = log(vercel("a", 5), vercel("a", 9), vercel("a", 80), vercel("b", 7))

    result = json_of("replay", path, "--fresh", "1h")

    assert result["most_asked"] == {"https://shop.example/hat?x=1": 2}
    assert balances(result) == [(1, 0)]


def fastly(second, is_edge, state="MISS"):
    record = {"timestamp": f"2026-01-01T12:00:{second:02}+0000", "host": "shop.example"}
    record |= {"url": "/hat", "request_method": "GET", "request_user_agent": "bingbot/2.0"}
    record |= {"response_state": state, "response_status": 404, "fastly_is_edge": is_edge}
    return json.dumps(record)


@pytest.mark.parametrize(
    ("lines", "at_the_origin"),
    [
        ([fastly(0, True), fastly(0, False)], 1),
        ([fastly(1, False), fastly(0, True)], 1),
        ([fastly(0, True), fastly(0, False)] * 3, 3),
        ([fastly(0, True), fastly(0, False, "HIT")], 0),
        ([fastly(0, True), fastly(0, True)], 2),
        ([fastly(0, False), fastly(1, False)], 2),
        ([fastly(0, True), fastly(30, False)], 2),
        ([fastly(0, True), fastly(0, True), fastly(0, False)], 2),
    ],
)
def test_a_request_through_fastlys_edge_and_shield_counts_once(log, lines, at_the_origin):
    result = json_of("replay", log(*lines), "--fresh", "1h")

    assert result["dead_requests"] == at_the_origin
    assert balances(result) == [(max(0, at_the_origin - 1), 0)]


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


def test_the_shared_cases_with_wrong_answers(shared_data):
    folder = shared_data.parent / "cases" / "more"

    for name, expected in json.loads((folder / "expected.json").read_text())["logs"].items():
        result = json_of("replay", folder / name, "--fresh", "1h")

        assert balances(result) == [(expected["saved"], expected["wrong"])], name
        assert result["unreadable"] == 0
