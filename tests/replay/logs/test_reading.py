import bz2
import gzip
import json
import lzma
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from negative_cache_wsgi.errors import ReplayError
from negative_cache_wsgi.replay.logs.line import to_ms
from negative_cache_wsgi.replay.logs.parser import parse_line

from ...support.access_logs import command, logged, write_log
from .samples import (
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
    read,
    read_with_peak_memory,
)

RECORDS = {
    "nginx": {
        "time_local": "01/Jan/2026:12:00:00 +0000",
        "remote_user": "",
        "request": "GET /hat?x=1 HTTP/1.1",
        "uri": "/index.php",
        "status": "404",
        "http_user_agent": "bingbot/2",
        "host": "shop.example",
    },
    "nginx-in-parts": {
        "msec": "1767268800.000",
        "request_method": "GET",
        "uri": "/hat",
        "args": "x=1",
        "status": 404,
        "userAgent": "bingbot/2",
        "http_host": "shop.example",
    },
    "caddy": {
        "ts": 1767268800.0002,
        "request": {
            "method": "GET",
            "host": "shop.example",
            "uri": "/hat?x=1",
            "headers": {"User-Agent": ["bingbot/2"]},
        },
        "status": 404,
    },
    "traefik": {
        "StartUTC": "2026-01-01T12:00:00.000000001Z",
        "time": "2026-01-01T12:00:03Z",
        "ClientUsername": "-",
        "RequestMethod": "GET",
        "RequestHost": "shop.example",
        "RequestPath": "/hat?x=1",
        "DownstreamStatus": 404,
        "request_User-Agent": "bingbot/2",
    },
    "cloudflare": {
        "EdgeStartTimestamp": AT * 10**6,
        "ClientRequestMethod": "GET",
        "ClientRequestHost": "shop.example",
        "ClientRequestURI": "/hat?x=1",
        "EdgeResponseStatus": 404,
        "ClientRequestUserAgent": "bingbot/2",
    },
    "ecs": {
        "@timestamp": ISO,
        "host": {"name": "web-1"},
        "agent": {"type": "filebeat"},
        "http": {"request": {"method": "GET"}, "response": {"status_code": 404}},
        "url": {"domain": "shop.example", "path": "/hat", "query": "x=1"},
        "user_agent": {"original": "bingbot/2"},
    },
    "fastly": {
        "time_start": "2026-01-01T12:00:00+0000",
        "request": "GET",
        "host": "shop.example",
        "url": "/hat?x=1",
        "request_user_agent": "bingbot/2",
        "status": "404",
        "cache_status": "MISS",
    },
    "cloudfront": {
        "date": "2026-01-01",
        "time": "12:00:00",
        "cs-method": "GET",
        "cs(Host)": "d1.cloudfront.example",
        "x-host-header": "shop.example",
        "cs-uri-stem": "/hat",
        "cs-uri-query": "x=1",
        "cs(Cookie)": "-",
        "sc-status": "404",
        "cs(User-Agent)": "bingbot/2",
    },
    "envoy": {
        "start_time": ISO,
        "method": "GET",
        "authority": "shop.example",
        "path": "/hat?x=1",
        "response_code": 404,
        "user_agent": "bingbot/2",
    },
    "no-method-and-the-client-as-host": {
        "time": "[01/Jan/2026:12:00:00 +0000]",
        "host": "192.0.2.1",
        "server_name": "shop.example",
        "path": "/hat?x=1",
        "code": "404",
        "agent": "bingbot/2",
    },
    "ecs-with-dots": {
        "@timestamp": ISO,
        "http.request.method": "get",
        "http.response.status_code": 404,
        "url.domain": "shop.example",
        "url.original": "/hat?x=1",
        "user_agent.original": "bingbot/2",
    },
}


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (COMBINED, {}),
        (f'{COMBINED} "203.0.113.9" rt=0.336 [extra]', {}),
        (f"shop.example:443 {COMBINED}", {"host": "shop.example:443"}),
        (f"203.0.113.9, 2001:db8::1, {COMBINED}", {}),
        (COMBINED.replace("- -", "- ann"), {"anonymous": False}),
        (COMBINED.replace(" 9 ", " - "), {}),
        (COMBINED.replace(" HTTP/1.1", ""), {}),
        (COMBINED.replace("01/Jan/2026:12:00:00 +0000", ISO), {}),
        (COMBINED.removesuffix(' "-" "bingbot/2"'), {"agent": ""}),
        (COMBINED.replace('"-"', r'"say \"hi\" \\"'), {}),
        (COMBINED.replace("hat", r"caf\xC3\xA9\x22\""), {"target": "/caf%C3%A9%22%22?x=1"}),
        (COMBINED.replace("GET /hat?x=1 HTTP/1.1", "-"), {"method": "-", "target": ""}),
    ],
)
def test_the_combined_format_as_servers_write_it(text, changes):
    assert parse_line(text) == replace(HAT, **changes)


@pytest.mark.parametrize("server", RECORDS)
def test_json_lines_as_servers_write_them(server):
    assert parse_line(json.dumps(RECORDS[server])) == replace(HAT, host="shop.example")


def test_google_cloud_gives_the_whole_url():
    url = "https://shop.example/hat"
    request = {"requestMethod": "GET", "requestUrl": url, "status": 404, "userAgent": "bingbot/2"}

    line = parse_line(json.dumps({"timestamp": ISO, "httpRequest": request}))

    assert line == replace(HAT, target=url)


def test_a_nested_request_without_a_method_is_a_get():
    request = {"requestUrl": "/hat?x=1", "status": 404.0, "userAgent": "bingbot/2"}

    assert parse_line(json.dumps({"timestamp": ISO, "httpRequest": request})) == HAT


def test_json_with_a_servers_own_escapes_is_read():
    text = json.dumps(RECORDS["nginx"]).replace("/hat", r"/caf\xC3\xA9")

    assert parse_line(text).target == "/caf%C3%A9?x=1"


def test_a_logged_cookie_and_a_scheme_are_noticed():
    line = parse_line(json.dumps({**RECORDS["nginx"], "http_cookie": "a=1", "scheme": "https"}))

    assert (line.anonymous, line.host) == (False, "https://shop.example")


@pytest.mark.parametrize(
    "time",
    [
        *("01/Jan/2026:17:30:00 +0530", "31/Dec/2025:23:30:00 -1230", "01/JAN/2026:12:00:00"),
        *("2026-01-01T13:00:00+01:00", "2026-01-01T07:00:00-0500", "2026-01-01 12:00:00"),
        *(AT // 1000, AT / 1000, AT, AT * 1000, AT * 10**6, str(AT)),
    ],
)
def test_every_spelling_of_one_time(time):
    assert to_ms(str(time)) == AT


@pytest.mark.parametrize(
    "time",
    [
        *("30/Feb/2026:12:00:00 +0000", "01/Jan/2026:25:00:00 +0000", "01/02/2026 12:00:00"),
        *("2026-13-01T00:00:00Z", "0001-01-01T00:00:00+05:00", "nan", "inf", 0.336, 10**400),
    ],
)
def test_what_is_not_a_time_is_refused(time):
    with pytest.raises(ValueError):
        to_ms(str(time))


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: bz2.compress(data[:50]) + bz2.compress(data[50:]),
        lambda data: b"".join(b"\xef\xbb\xbf" + line for line in data.splitlines(True)),
        lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]),
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"  \n \n  "),
        bytes.rstrip,
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, save):
    path = tmp_path / "access.log"
    path.write_bytes(save(f"{COMBINED}\n{COMBINED}\n".encode()))

    logs, lines = read(path)

    assert (lines, logs.lines, logs.unreadable) == ([HAT, HAT], 2, 0)


@pytest.mark.parametrize(("kind", "module"), [("gzip", gzip), ("bzip2", bz2), ("xz", lzma)])
def test_a_broken_compressed_file_is_an_error(tmp_path, kind, module):
    path, data = tmp_path / "access.log", module.compress(COMBINED.encode())

    path.write_bytes(data[:-20])
    with pytest.raises(ReplayError, match=f"{kind} file that is cut off"):
        read(path)
    path.write_bytes(data[:30] + bytes(20) + data[50:])
    with pytest.raises(ReplayError, match=f"damaged {kind} file"):
        read(path)


def test_a_zip_file_is_refused_with_the_command_that_unpacks_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("access.log", COMBINED)

    with pytest.raises(ReplayError, match="unzip -p"):
        read(tmp_path / "logs.zip")


def test_a_byte_that_is_not_utf_8_is_kept(tmp_path):
    path = tmp_path / "access.log"
    path.write_bytes(COMBINED.replace("hat", "café").encode("latin-1"))

    assert read(path)[1][0].target == "/caf%e9?x=1"


def test_an_over_long_line_is_unreadable_in_bounded_memory(tmp_path):
    path = write_log(tmp_path / "a.log", [COMBINED, f"{COMBINED} {'x' * 20_000_000}", COMBINED])

    logs, lines, peak = read_with_peak_memory(path)

    assert (lines, logs.unreadable, logs.first_unreadable.line) == ([HAT, HAT], 1, 2)
    assert peak < 5_000_000


def test_lines_are_numbered_across_blocks(tmp_path):
    logs, lines = read(write_log(tmp_path / "a.log", [*[COMBINED] * 9000, "", "junk", "more"]))

    assert (len(lines), logs.unreadable) == (9000, 2)
    assert (logs.first_unreadable.line, logs.first_unreadable.text) == (9002, "junk")


def test_an_empty_file_is_an_error_only_if_there_is_no_other(tmp_path):
    empty = write_log(tmp_path / "access.log", [])

    assert read(empty, write_log(tmp_path / "access.log.1", [COMBINED]))[1] == [HAT]
    with pytest.raises(ReplayError, match="no lines"):
        read(empty)


SOUND = [logged(0), f"shop.example:443 {logged(1)}", *map(json.dumps, RECORDS.values())]
SOUND += [AWS, ENVOY, HEROKU, f"{ISO} stdout F {COMBINED}", json.dumps({"log": COMBINED})]
SOUND += [json.dumps([RECORDS["caddy"]] * 2, indent=1)]
SOUND += [CADDY, HAPROXY, HAPROXY_CLF]
SPLINTERS = [b'"', b"\\", b"\\x", b"[", b"]", b" ", b"%", b"\n", b"\x00", b"\x1b[2J", b"\xff", b"{"]


@st.composite
def mangled(draw, data):
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(data)))
        splinter = draw(st.sampled_from(SPLINTERS) | st.binary(max_size=4))
        data = data[:start] + splinter + data[start + draw(st.integers(0, 12)) :]
    return data


@st.composite
def mangled_logs(draw):
    lines = draw(st.lists(st.sampled_from(SOUND), min_size=1, max_size=4))
    data = b"\n".join(draw(mangled(line.encode())) for line in lines)
    return draw(mangled(gzip.compress(data, mtime=0))) if draw(st.integers(0, 3)) == 3 else data


@settings(max_examples=250)
@given(mangled_logs())
def test_a_mangled_log_gives_a_result_or_one_clear_line(data):
    result = command("replay", "-", "--all-clients", input=data)

    assert result.output.replace("\n", "").isprintable()
    if result.exit_code:
        (line,) = result.output.splitlines()
        assert any(cause in line for cause in ("is readable", " file", "unpack", "no lines"))
    else:
        assert "Saving against risk" in result.output


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("method"), inner),
    max_leaves=3,
)


@settings(max_examples=300)
@given(st.sampled_from(list(RECORDS.values())), st.data())
def test_a_json_field_of_any_type_gives_a_sound_line_or_none(record, data):
    text = json.dumps({**record, data.draw(st.sampled_from(list(record))): data.draw(JSON_VALUES)})
    try:
        line = parse_line(text)
    except ValueError:
        return

    assert (type(line.at), type(line.status)) == (int, int)
    assert {type(text) for text in (line.method, line.target, line.agent, line.host)} == {str}


def test_deeply_nested_json_is_unreadable():
    with pytest.raises(ValueError):
        parse_line('{"a":' + "[" * 60_000)
