import base64
import gzip
import os
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from negative_cache_wsgi.errors import SitemapError
from negative_cache_wsgi.sitemaps import fetch as fetching
from negative_cache_wsgi.sitemaps import unpack
from negative_cache_wsgi.sitemaps.locations import Missing

BODY = b"https://shop.example/hat\n"
NOON = "Mon, 01 Jan 2024 12:00:00 GMT"
EARLIER = "Mon, 01 Jan 2024 11:00:00 GMT"


def reply(status=200, body=BODY, **headers):
    headers = {"Content_Length": len(body), "Connection": "close", **headers}
    lines = [
        f"{name.replace('_', '-')}: {value}\r\n"
        for name, value in headers.items()
        if value is not None
    ]
    return f"HTTP/1.1 {status} X\r\n{''.join(lines)}\r\n".encode() + body


class Site(ThreadingHTTPServer):
    """Sends scripted bytes, one reply for each request. It can then drip more, for ever."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/sitemap.xml"
        self.replies, self.requests = [], []
        self.closing = threading.Event()

    def answers(self, content, drip=None):
        self.replies.append((content, drip))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        content, drip = self.server.replies.pop(0)
        with suppress(OSError):
            self.wfile.write(content)
            while drip is not None and not self.server.closing.wait(0.01):
                self.wfile.write(drip)


@pytest.fixture
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.005,), daemon=True).start()
        yield site
        site.closing.set()
        site.shutdown()


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    def fetch(location, etag=None, modified=None, **limits):
        for name, value in limits.items():
            monkeypatch.setattr(unpack if name == "MAX_BYTES" else fetching, name, value)
        with fetching.fetch(tmp_path, location, etag, modified) as got:
            return got and got._replace(file=got.file.read())

    return fetch


def test_a_download_has_its_bytes_and_validators(site, fetch):
    site.answers(reply(ETag='"v1"', Last_Modified=EARLIER, Date=NOON))

    got = fetch(site.url)

    assert (got.file, got.etag, got.modified, got.url) == (BODY, '"v1"', EARLIER, site.url)
    assert site.requests[0]["User-Agent"] == "negative-cache-wsgi"
    assert "If-None-Match" not in site.requests[0]


def test_an_unchanged_file_is_not_downloaded(site, fetch):
    site.answers(reply(304, b""))

    assert fetch(site.url, '"v1"', EARLIER) is None
    assert site.requests[0]["If-None-Match"] == '"v1"'
    assert site.requests[0]["If-Modified-Since"] == EARLIER


@pytest.mark.parametrize("date", [NOON, "Mon, 01 Jan 2024 12:00:01 GMT", EARLIER, "soon", None])
def test_a_date_that_could_hide_a_change_is_no_validator(site, fetch, date):
    site.answers(reply(Last_Modified=NOON, Date=date))

    assert fetch(site.url).modified is None


def test_the_digest_follows_the_content_alone(site, fetch):
    site.answers(reply())
    site.answers(reply(body=gzip.compress(BODY), Content_Encoding="gzip"))
    site.answers(reply(body=BODY * 2))

    plain, encoded, changed = (fetch(site.url) for _ in range(3))

    assert encoded.file == BODY
    assert plain.digest == encoded.digest != changed.digest


@pytest.mark.parametrize("status", [204, 206, 301, 304, 403, 404, 410, 503])
def test_any_status_but_200_with_no_sitemap_fails_and_only_a_gone_file_is_missing(
    site, fetch, status
):
    site.answers(reply(status, b""))

    with pytest.raises(SitemapError, match=f"^answered {status}$") as caught:
        fetch(site.url)

    assert isinstance(caught.value, Missing) == (status in (404, 410))


def test_early_hints_are_passed_over(site, fetch):
    site.answers(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n" * 2 + reply(ETag='"v1"'))

    got = fetch(site.url)

    assert (got.file, got.etag) == (BODY, '"v1"')


def test_each_file_has_a_connection_of_its_own(site, fetch):
    site.answers(reply(Connection="keep-alive"), drip=b"")
    site.answers(reply())

    assert [fetch(site.url, SILENCE_S=1).file for _ in range(2)] == [BODY] * 2


def test_a_redirect_is_followed_without_its_body_or_the_old_files_date(site, fetch):
    site.answers(reply(302, Location="/v2.xml", Content_Length=None), drip=b"x")
    site.answers(reply(Last_Modified=EARLIER, Date=NOON))

    got = fetch(site.url, None, NOON, DEADLINE_S=5)

    assert (got.file, got.url, got.modified) == (BODY, site.url.replace("sitemap", "v2"), None)
    assert "If-Modified-Since" not in site.requests[1]


def test_a_redirect_cannot_reach_a_local_file(site, fetch, tmp_path):
    (tmp_path / "local.txt").write_bytes(BODY)
    site.answers(reply(302, Location=(tmp_path / "local.txt").as_uri()))

    with pytest.raises(SitemapError, match=r"redirects to a URL that is not http\(s\)"):
        fetch(site.url)


def test_a_redirect_loop_ends(site, fetch):
    for _ in range(11):
        site.answers(reply(302, Location="/sitemap.xml"))

    with pytest.raises(SitemapError, match="redirects more than 10 times"):
        fetch(site.url)


@pytest.mark.parametrize(
    "content",
    [
        reply(Content_Length=999),
        reply(body=b"5\r\nhttps\r\n", Content_Length=None, Transfer_Encoding="chunked"),
        reply(body=gzip.compress(BODY)[:-4], Content_Encoding="gzip"),
    ],
    ids=["length", "chunked", "gzip"],
)
def test_a_short_body_fails(site, fetch, content):
    site.answers(content)

    with pytest.raises(SitemapError, match="cut off"):
        fetch(site.url)


@pytest.mark.parametrize(
    "content",
    [
        reply(body=b"", Content_Length=2**40),
        reply(body=bytes(2**20 + 1), Content_Length=None),
        reply(body=gzip.compress(bytes(2**20 + 1)), Content_Encoding="gzip"),
    ],
    ids=["announced", "unannounced", "gzip"],
)
def test_an_oversized_body_is_refused(site, fetch, content):
    site.answers(content)

    with pytest.raises(SitemapError, match="larger than 1 MB"):
        fetch(site.url, MAX_BYTES=2**20)


@pytest.mark.parametrize("start", [b"", reply(Content_Length=999)], ids=["headers", "body"])
def test_a_silent_server_times_out(site, fetch, start):
    site.answers(start, drip=b"")

    with pytest.raises(SitemapError, match=r"^timed out$"):
        fetch(site.url, SILENCE_S=0.05)


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", reply(Content_Length=None)], ids=["headers", "body"]
)
def test_a_dripping_server_meets_the_deadline(site, fetch, start):
    site.answers(start, drip=b"x")

    with pytest.raises(SitemapError, match=r"more than 0\.1 s"):
        fetch(site.url, DEADLINE_S=0.1)


def test_the_next_file_has_a_deadline_of_its_own(site, fetch):
    site.answers(reply(Content_Length=None), drip=b"x")
    site.answers(reply())

    with pytest.raises(SitemapError, match="timed out"):
        fetch(site.url, DEADLINE_S=0.5)
    assert fetch(site.url).file == BODY


def test_credentials_are_sent(site, fetch):
    site.answers(reply())

    fetch(site.url.replace("//", "//ann:hunter2@"))

    assert site.requests[0]["Authorization"] == f"Basic {base64.b64encode(b'ann:hunter2').decode()}"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://{secret}@127.0.0.1:{port}/", "Connection refused"),
        ("http://{secret}@127.0.0.1:port/", "not a valid URL"),
        ("http://{secret}@/", "not a valid URL"),
        ("ftp://{secret}@127.0.0.1:{port}/", r"neither an http\(s\) URL nor a path"),
    ],
)
def test_a_failure_names_its_cause_and_no_credentials(fetch, url, message):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = url.format(secret="ann:hunter2", port=not_listening.getsockname()[1])
        with pytest.raises(SitemapError, match=message) as caught:
            fetch(url)

    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_the_callers_own_errors_pass_through(site, tmp_path):
    site.answers(reply())

    with (
        pytest.raises(OSError, match="disk full"),
        fetching.fetch(tmp_path, site.url, None, None),
    ):
        raise OSError("disk full")


def test_a_local_file_may_be_named_in_three_ways(fetch, tmp_path):
    path = tmp_path / "site map #1.txt"
    path.write_bytes(BODY)

    relative, absolute, url = (fetch(name) for name in (path.name, str(path), path.as_uri()))

    assert relative == absolute == url
    assert (url.file, url.url) == (BODY, path.as_uri())


def test_an_absent_local_file_is_missing(fetch, tmp_path):
    with pytest.raises(Missing) as caught:
        fetch("sitemap.xml")

    assert str(tmp_path / "sitemap.xml") in str(caught.value)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        (".", "not a regular file"),
        ("pipe", "not a regular file"),
        ("large", "larger than"),
        ("a\0b", "not a valid path"),
        ("file://sitemaps/a.xml", "file:///path"),
    ],
)
def test_an_unusable_path_is_refused(fetch, tmp_path, location, message):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "large").write_bytes(BODY)

    with pytest.raises(SitemapError, match=message):
        fetch(location, MAX_BYTES=10)


def test_a_process_that_does_not_walk_does_not_import_requests():
    code = "import sys, negative_cache_wsgi.runtime; print('requests' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
