"""OriginProxy against a real HTTP server."""

import gzip
import http.client
import ssl
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpcore2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from waitress.server import create_server
from werkzeug.test import Client

from negative_cache_wsgi import SettingsError
from negative_cache_wsgi.proxy import OriginProxy

from ..support.servers import free_port

INTERIM = [
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"HTTP/1.1 102 Processing\r\n\r\n",
    b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n",
]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and not body.endswith(b"0\r\n\r\n"):
            body += self.rfile.readline()
        self.server.seen.append((self.requestline, self.headers, body, self.client_address))
        for part in self.server.reply:
            part.wait(30) if isinstance(part, threading.Event) else self.wfile.write(part)
        self.close_connection = self.server.closes

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as origin:
        origin.seen, origin.closes = [], False
        origin.reply = [b"HTTP/1.1 404 Not Found\r\nContent-Length: 4\r\n\r\ndead"]
        origin.url = f"http://127.0.0.1:{origin.server_port}"
        threading.Thread(target=origin.serve_forever, args=(0.01,), daemon=True).start()
        yield origin
        origin.shutdown()


@pytest.fixture
def site(make_site, server):
    site = make_site()
    site.origin.app = OriginProxy(server.url)
    return site


def test_a_404_is_stored_and_rechecked(site, server):
    site.crawl("/old-hat")
    site.clock.advance(hours=2)
    server.reply = [b"HTTP/1.1 404 Not Found\r\nContent-Length: 4\r\n\r\n"]

    assert site.crawl("/old-hat").body == b"dead"
    assert site.outcomes == {"stored": 1, "recheck-gone": 1}


@pytest.mark.parametrize("interim", INTERIM)
def test_an_interim_response_is_passed_over(site, server, interim):
    server.reply.insert(0, interim)

    assert site.crawl("/old-hat").body == b"dead"
    assert site.outcomes == {"stored": 1}


class Careless(BaseHTTPRequestHandler):
    """Keeps each connection open, and sends a reply's `late` part once the next request is in."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1
    late = b""

    def do_GET(self):
        now, late = self.server.replies[self.path]
        self.wfile.write(self.late + now)
        self.late, self.close_connection = late, False

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


EXCHANGES = st.tuples(
    st.sampled_from(["GET", "HEAD"]),
    st.lists(st.sampled_from(INTERIM), max_size=3),
    st.sampled_from([200, 204, 304, 404]),
    st.booleans(),
    st.sampled_from([b"", b"\r\n", b"more", b"HTTP/1.1 410 Gone\r\nContent-Length: 0\r\n\r\n"]),
    st.booleans(),
)


def test_every_client_gets_its_own_response(server):
    server.RequestHandlerClass = Careless

    @given(st.lists(EXCHANGES, min_size=2, max_size=5))
    def run(exchanges):
        client = Client(OriginProxy(server.url, timeout=10), use_cookies=False)
        for number, (method, interim, status, chunked, surplus, is_late) in enumerate(exchanges):
            page = b"page %d" % number
            framing, body = b"Content-Length: 6", page
            if chunked:
                framing, body = b"Transfer-Encoding: chunked", b"6\r\n%s\r\n0\r\n\r\n" % page
            if method == "HEAD" or status in (204, 304):
                page, body, surplus = b"", b"", surplus or body
            head = b"HTTP/1.1 %d X\r\nSet-Cookie: n=%d\r\n%s\r\n\r\n" % (status, number, framing)
            sent = b"".join(interim) + head + body
            server.replies = {f"/{number}": (sent, surplus) if is_late else (sent + surplus, b"")}

            got = client.open(f"/{number}", method=method, buffered=True)

            assert (got.status_code, got.data) == (status, page)
            assert got.headers.getlist("Set-Cookie") == [f"n={number}"]

    run()


def test_a_body_of_unknown_length_is_sent_in_chunks(server):
    unknown = {
        "CONTENT_LENGTH": "",
        "HTTP_TRANSFER_ENCODING": "chunked",
        "wsgi.input_terminated": 1,
    }
    Client(OriginProxy(server.url)).post(data=b"a=1", environ_overrides=unknown, buffered=True)

    assert server.seen[0][2] == b"3\r\na=1\r\n0\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "forwarded"),
    [
        ("/a%2Fb/../c?x=%26&y", "/a%2Fb/../c?x=%26&y"),
        ("//127.0.0.1:1/x", "//127.0.0.1:1/x"),
        ("/http://127.0.0.1:1/x", "/http://127.0.0.1:1/x"),
        ("/%70/é#", "/%70/%C3%A9%23"),
    ],
)
def test_every_path_goes_to_the_configured_origin(site, server, monkeypatch, sent, forwarded):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    site.crawl(sent)

    assert server.seen[0][0] == f"GET {forwarded} HTTP/1.1"


def test_a_request_keeps_its_body_and_end_to_end_headers(server):
    client = Client(OriginProxy(f"{server.url}/base/"))
    headers = {"Keep-Alive": "5", "X-Api-Key": "k"}
    client.post("/form", data=b"a=1", headers=headers, base_url="https://shop.example")

    line, headers, body, _ = server.seen[0]
    assert (line, body) == ("POST /base/form HTTP/1.1", b"a=1")
    assert (headers["X-Api-Key"], headers["Keep-Alive"], headers["User-Agent"]) == ("k", None, None)
    assert (headers["X-Forwarded-Host"], headers["X-Forwarded-Proto"]) == ("shop.example", "https")


SPELLINGS = [
    "/%7Eann/a%2bb%2Bc?sig=%2b%7e%3D&q=a+b",
    "/a/%2e%2e/b/../c",
    "/100%/%zz%41?x=%",
    '/a|b^[c]{d}"`\\?x=[1]|{2}',
    "//a//b",
    "/a?",
]


def test_a_target_goes_through_a_real_server_byte_for_byte(server):
    front = create_server(OriginProxy(server.url), host="127.0.0.1", port=0, threads=1)
    serving = threading.Thread(target=front.run, daemon=True)
    serving.start()
    with closing(http.client.HTTPConnection("127.0.0.1", front.effective_port)) as client:
        for target in (*SPELLINGS, "http://shop.example/%7e?%7e"):
            client.request("GET", target)
            client.getresponse().read()
    front.trigger.pull_trigger(front.close)
    serving.join(30)
    front.task_dispatcher.shutdown()

    assert [line.split()[1] for line, *_ in server.seen] == [*SPELLINGS, "/%7e?%7e"]


def test_an_https_origin_is_verified_and_gets_the_same_bytes(site, server, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = (
        "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    site.origin.app = OriginProxy(server.url.replace("http", "https"))
    assert site.crawl(SPELLINGS[0]).status == 502

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    site.origin.app = OriginProxy(server.url.replace("http", "https"))
    site.crawl(SPELLINGS[0])

    assert [line for line, *_ in server.seen] == [f"GET {SPELLINGS[0]} HTTP/1.1"]


def test_a_recheck_asks_for_the_spelling_that_was_sent(site, server):
    site.crawl("/%7eann?a=%2b")
    site.clock.advance(hours=2)
    site.crawl("/%7eann?a=%2b")

    assert server.seen[1][0] == "HEAD /%7eann?a=%2b HTTP/1.1"


@pytest.mark.parametrize(
    ("changed", "forwarded"),
    [
        ({"PATH_INFO": "/new %"}, "/new%20%25?a=%2b"),
        ({"QUERY_STRING": ""}, "/%7e"),
        ({"RAW_URI": "", "REQUEST_URI": ""}, "/~?a=%2b"),
    ],
)
def test_without_a_true_request_line_the_environ_decides(site, server, changed, forwarded):
    site.crawl("/%7e?a=%2b", **changed)

    assert server.seen[0][0] == f"GET {forwarded} HTTP/1.1"


@pytest.mark.parametrize(
    "target",
    ["/..", "/%2E%2e/a", "/%252e%252e/a", "/..%2fa", "/..\\a", "/a\\..\\..\\b", "/..;/a", "/..#"],
)
def test_no_spelling_leaves_the_origins_base(site, server, target):
    site.origin.app = OriginProxy(f"{server.url}/base")

    assert site.crawl(target).status == 400
    assert site.crawl("/a..b/...?up=/../").status == 404
    assert [line for line, *_ in server.seen] == ["GET /base/a..b/...?up=/../ HTTP/1.1"]


@pytest.mark.parametrize("protocol", ["websocket", "WebSocket", "h2c, websocket", "SPDY/3.1"])
def test_an_upgrade_is_refused(site, server, protocol):
    reply = site.crawl("/socket", headers={"Connection": "Upgrade", "Upgrade": protocol})

    assert (reply.status, server.seen) == (501, [])
    assert b"Route WebSockets straight to the origin" in reply.body


@pytest.mark.parametrize("protocol", ["h2c", "TLS/1.2", ""])
def test_an_offer_of_another_transport_is_ignored(site, server, protocol):
    reply = site.crawl("/a", headers={"Upgrade": protocol, "HTTP2-Settings": "AAMAAABk"})

    headers = server.seen[0][1]
    assert (reply.status, headers["Upgrade"], headers["HTTP2-Settings"]) == (404, None, None)


@pytest.mark.parametrize("preserve_host", [False, True])
def test_the_host_is_the_origins_unless_it_is_preserved(server, preserve_host):
    Client(OriginProxy(server.url, preserve_host=preserve_host)).get(base_url="http://shop.example")

    assert server.seen[0][1]["Host"] == ("shop.example" if preserve_host else server.url[7:])


def test_redirects_cookies_and_gzip_pass_through(site, server):
    body = gzip.compress(b"moved")
    server.reply = [
        b"HTTP/1.1 302 Found\r\nLocation: /x\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
        b"Connection: X-Hop\r\nX-Hop: 1\r\nContent-Encoding: gzip\r\n"
        b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    ]
    site.crawl("/a")
    reply = site.crawl("/a")

    assert (reply.status, reply.body, len(server.seen)) == (302, body, 2)
    assert reply.headers.getlist("Set-Cookie") == ["a=1", "b=2"]
    assert "X-Hop" not in reply.headers
    assert "Cookie" not in server.seen[1][1]


def test_the_response_streams(site, server):
    more = threading.Event()
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    server.reply = [head + b"3\r\none\r\n", more, b"3\r\ntwo\r\n0\r\n\r\n"]

    chunks = iter(site.cache(site.environ("/a"), lambda *_: None))

    assert next(chunks) == b"one"
    more.set()
    assert list(chunks) == [b"two"]


@pytest.mark.parametrize(
    "rest", [b"Content-Length: 9\r\n\r\ndead", b"Transfer-Encoding: chunked\r\n\r\n4\r\ndead\r\n"]
)
def test_a_cut_off_response_raises_and_is_not_stored(site, server, rest):
    server.reply, server.closes = [b"HTTP/1.1 404 Not Found\r\n" + rest], True
    with pytest.raises(httpcore2.RemoteProtocolError):
        site.crawl("/a")

    assert site.outcomes == {}


def test_an_origin_that_is_down_is_a_502_and_one_that_hangs_a_504(server):
    server.reply = [never := threading.Event()]

    assert Client(OriginProxy(f"http://127.0.0.1:{free_port()}")).get().status_code == 502
    assert Client(OriginProxy(server.url, timeout=0.05)).get().status_code == 504
    never.set()


@pytest.mark.parametrize("url", ["localhost:3000", "ftp://a/", "http://a/?x=1", "http://u:p@a/"])
def test_a_bad_origin_stops_start_up(url):
    with pytest.raises(SettingsError, match="The origin"):
        OriginProxy(url)
