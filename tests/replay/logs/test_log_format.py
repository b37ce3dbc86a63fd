import http.client
import json

import pytest
from msgspec.structs import replace

from ...support.access_logs import balances, error_of, json_of, write_log
from ...support.servers import Server, find_program, free_port, wait_until
from .samples import COMBINED, HAT, ISO, read

FORMAT = '"$time_iso8601" "$request" $status "$http_user_agent"'
LINE = f'"{ISO}" "GET /hat?x=1 HTTP/1.1" 404 "bingbot/2"'


@pytest.fixture
def log(tmp_path):
    return lambda *lines: write_log(tmp_path / "access.log", lines)


@pytest.mark.parametrize(
    "pasted",
    [
        FORMAT,
        FORMAT.replace("$status", "${Status}"),
        f"'{FORMAT}'",
        f"main '{FORMAT}';",
        f"log_format main escape=default '{FORMAT}';",
        f"log_format main {json.dumps(FORMAT)};",
        """
        # It's ours.
        log_format  main  '"$time_iso8601" "$request" '  # who's asking\r
                          '$status '
                          '"$http_user_agent"' ;  # the end
        """,
    ],
)
def test_a_format_is_taken_as_it_is_pasted(log, pasted):
    assert read(log(LINE), log_formats=[pasted])[1] == [HAT]


def test_a_format_of_quoted_fields_alone_is_not_taken_for_nginxs_strings(log):
    path = log(LINE.replace("404", '"404"'))

    assert read(path, log_formats=[FORMAT.replace("$status", '"$status"')])[1] == [HAT]


def test_a_given_format_is_found_inside_wrappers_and_no_other_is_guessed(log):
    path = log(f"{ISO} stdout F {LINE}", json.dumps({"log": f"{LINE}\n"}), COMBINED)

    logs, lines = read(path, log_formats=[FORMAT])

    assert (lines, logs.unreadable) == ([HAT, HAT], 1)


def test_several_formats_may_be_given(log):
    formats = [FORMAT, "$remote_addr:$remote_port $msec $status $request_uri"]

    _, lines = read(log("::1:80 1767268800.000 404 /hat?x=1", LINE), log_formats=formats)

    assert lines == [replace(HAT, agent=""), HAT]


def test_a_list_of_upstreams_is_one_value(log):
    path = log(LINE.replace("404", "502, 502 : 404 404"))

    assert read(path, log_formats=[FORMAT.replace("$status", "$upstream_status $status")])[1] == [
        HAT
    ]


@pytest.mark.parametrize(
    ("pasted", "message"),
    [
        ("$time_local $request", "has no status"),
        ('%h %l %u %t "%r" %>s', "needs nginx's variables"),
        (' - [] "" ', "keep the shell from them"),
        (f"log_format a '{FORMAT}'; log_format b '{FORMAT}';", "takes one format"),
        (f"log_format a '{FORMAT}", "takes one format"),
        (f"$host {FORMAT}", "None fits --log-format"),
    ],
)
def test_a_bad_format_is_one_clear_line(log, pasted, message):
    assert message in error_of("replay", log(LINE), "--log-format", pasted)


AGENT = 'Mozilla/5.0 (compatible; bingbot/2.0; a|b, "c")'
MAIN = """'$remote_addr - $remote_user [$time_local] "$request" '
          '$status $body_bytes_sent "$http_referer" "$http_user_agent" '"""
KNOWN = {
    "main": MAIN + """ '"$http_x_forwarded_for" $host $upstream_cache_status'""",
    "forwarded": f"'$host $http_x_forwarded_for ' {MAIN} 'cs=$upstream_cache_status'",
    "json": """escape=json '{"ts":$msec,"host":"$host","request":"$request","status":$status,'
        '"ua":"$http_user_agent","cache":"$upstream_cache_status"}'""",
}
OWN = {
    "tabs": r"""'$time_iso8601\t$status\t$request_method\t$scheme://$host$request_uri\t'
        '$http_user_agent\t$upstream_cache_status\t$http_referer'""",
    "pipes": """'$msec|$http_user_agent|$host|$request_method|$uri$is_args$args|$status|'
        '$upstream_cache_status'""",
    "unquoted": """'$http_x_forwarded_for $time_local $host:$server_port $request $status '
        '$upstream_response_time $upstream_cache_status $http_user_agent $request_time'""",
    "keys": """escape=json '{"t":"$time_iso8601","h":"$host","r":"$request","s":$status,'
        '"u":"$http_user_agent","c":"$upstream_cache_status"}'""",
}
DIRECTIVES = {name: f"log_format {name} {text};" for name, text in (KNOWN | OWN).items()}


@pytest.fixture(scope="module")
def nginx_logs(tmp_path_factory):
    """Each of two sites gets three requests for a dead page, and nginx's cache answers one."""
    folder, port, origin = tmp_path_factory.mktemp("nginx"), free_port(), free_port()
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            {" ".join(f"{each}_temp_path {folder}/{each};" for each in temporary)}
            {" ".join(DIRECTIVES.values())}
            proxy_cache_path {folder}/cache keys_zone=pages:1m;
            server {{ listen 127.0.0.1:{origin}; access_log off; return 404; }}
            server {{
                listen 127.0.0.1:{port};
                {" ".join(f"access_log {folder}/{name}.log {name};" for name in DIRECTIVES)}
                location / {{
                    proxy_pass http://127.0.0.1:{origin};
                    proxy_cache pages; proxy_cache_valid 404 1h; proxy_cache_key $host$uri;
                    proxy_cache_bypass $http_pragma;
                }}
            }}
        }}""")
    with Server([find_program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], port):
        for host in ("a.example", "b.example"):
            for number, pragma in enumerate(("", "", "no-cache")):
                forwarded = f"203.0.113.{number}, 10.0.0.1"
                headers = {"Host": host, "User-Agent": AGENT, "X-Forwarded-For": forwarded}
                connection = http.client.HTTPConnection("127.0.0.1", port)
                connection.request("GET", "/hat?x=1", headers=headers | {"Pragma": pragma})
                connection.getresponse().read()
                connection.close()
        logs = [folder / f"{name}.log" for name in DIRECTIVES]
        wait_until(lambda: all(log.read_text().count("\n") == 6 for log in logs))
    return folder


@pytest.mark.parametrize(
    ("name", "given"), [*((name, False) for name in KNOWN), *((name, True) for name in DIRECTIVES)]
)
def test_the_logs_of_a_real_nginx(nginx_logs, name, given):
    option = ["--log-format", DIRECTIVES[name]] if given else []

    result = json_of("replay", nginx_logs / f"{name}.log", "--fresh", "1h", *option)

    assert (result["unreadable"], result["dead_requests"], balances(result)) == (0, 4, [(2, 0)])
    assert sorted(url[:16] + url[-8:] for url in result["most_asked"]) == [
        "http://a.example/hat?x=1",
        "http://b.example/hat?x=1",
    ]
