"""Any HTTP server as the origin."""

import os
import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import quote, unquote

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from werkzeug.http import is_hop_by_hop_header, parse_list_header
from werkzeug.wsgi import get_content_length, get_input_stream

from .errors import SettingsError
from .request import urls
from .request.page import decoded_path
from .request.variables import Headers
from .support.background import FaultLog
from .wsgi.protocol import Environ, StartResponse

_CHUNK_BYTES = 64 << 10
_ABSOLUTE_FORM = re.compile(r"(?i)\Ahttps?://[^/?#]*")
# What a request line cannot hold.
_UNSENDABLE = re.compile(r"[^!-~]|#")
# Node reads "\" as "/", and Tomcat drops what follows a ";".
_PARENT_SEGMENT = re.compile(r"[/\\]\.\.(?:[/\\;?#]|\Z)")
# curl and Java clients offer these on ordinary requests, and expect an ordinary answer.
_OPTIONAL_UPGRADES = {"h2c", "h2", "http", "tls"}


class OriginProxy:
    """A WSGI app that streams each request to one HTTP origin, and its response back.

    It passes the path and query on as they were sent, follows no redirect, keeps no cookies, and
    ignores proxy variables. The origin gets its own name as `Host` and the client's as
    `X-Forwarded-Host`, unless `preserve_host` is set.
    """

    def __init__(self, url: str, *, timeout: float = 60.0, preserve_host: bool = False) -> None:
        try:
            self._origin, _, base = urls.split_url(url)
        except ValueError:
            # Not repeated here: it may hold a password.
            raise SettingsError(
                "The origin is not an absolute http(s) URL, such as 'http://127.0.0.1:3000'."
            ) from None
        if "?" in base or "@" in url.split("/")[2]:
            raise SettingsError("The origin's URL must have no query, user or password.")
        self._base = base.rstrip("/")
        self._timeout = urllib3.Timeout(connect=min(timeout, 10), read=timeout)
        self._preserve_host = preserve_host
        self._pools: dict[int, urllib3.HTTPConnectionPool] = {}
        self._faults = FaultLog()

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        if _needs_upgrade(environ):
            fix = "This proxy cannot upgrade a connection. Route WebSockets straight to the origin."
            return _refuse(start_response, HTTPStatus.NOT_IMPLEMENTED, fix)
        try:
            response = self._send(environ)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            self._faults.report(f"reach {self._origin}", OSError(error))
            timed_out = isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(
                error, urllib3.exceptions.NewConnectionError
            )
            return _refuse(start_response, HTTPStatus(504 if timed_out else 502))
        except ValueError:
            return _refuse(start_response, HTTPStatus.BAD_REQUEST)
        headers = _end_to_end(
            [(name, " ".join(v.splitlines())) for name, v in response.headers.iteritems()]
        )
        if response.chunked:
            headers = [header for header in headers if header[0].lower() != "content-length"]
        start_response(f"{response.status} {response.reason or 'Unknown'}", headers)
        return _Body(response)

    def _send(self, environ: Environ) -> Any:
        target = _request_target(environ)
        path = urls.unescape_fully(target.partition("?")[0])
        if not target.startswith("/") or (self._base and _PARENT_SEGMENT.search(path)):
            raise ValueError("the path leaves the origin's base")
        method = environ["REQUEST_METHOD"]
        body: IO[bytes] | None = None
        if get_content_length(environ) or "HTTP_TRANSFER_ENCODING" in environ:
            body = get_input_stream(environ)
        # Once more for a kept-alive connection that the origin closed; never after a timeout.
        may_repeat = body is None and method in ("GET", "HEAD")
        while True:
            try:
                return self._pool().urlopen(
                    method,
                    quote(self._base + target),
                    body=body,
                    headers=self._request_headers(environ),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                    decode_content=False,
                )
            except urllib3.exceptions.ProtocolError:
                if not may_repeat:
                    raise
                may_repeat = False

    def _pool(self) -> urllib3.HTTPConnectionPool:
        pid = os.getpid()
        if pid not in self._pools:
            pool = urllib3.connection_from_url(self._origin, maxsize=32, timeout=self._timeout)
            pool.ConnectionCls = _VerbatimTLS if pool.scheme == "https" else _Verbatim
            self._pools.setdefault(pid, pool)
        return self._pools[pid]

    def _request_headers(self, environ: Environ) -> dict[str, str]:
        sent = [
            (key.removeprefix("HTTP_").replace("_", "-").title(), value)
            for key, value in environ.items()
            if key.startswith("HTTP_") or (key in ("CONTENT_TYPE", "CONTENT_LENGTH") and value)
        ]
        # Headers that the client's Connection names stay: entries are keyed on what it sent.
        headers = {name: value for name, value in sent if not is_hop_by_hop_header(name)}
        headers.setdefault("User-Agent", urllib3.util.SKIP_HEADER)
        headers.pop("Expect", None)
        headers.pop("Host", None)
        headers.pop("Http2-Settings", None)
        authority = environ.get("HTTP_HOST", "")[: urls.MAX_AUTHORITY_LENGTH]
        if where := urls.origin_and_host(environ["wsgi.url_scheme"], authority):
            host = where[0].partition("://")[2]
            headers.setdefault("X-Forwarded-Host", host)
            if self._preserve_host:
                headers["Host"] = host
        headers.setdefault("X-Forwarded-Proto", environ["wsgi.url_scheme"])
        clients = (headers.get("X-Forwarded-For"), environ.get("REMOTE_ADDR"))
        if any(clients):
            headers["X-Forwarded-For"] = ", ".join(filter(None, clients))
        return headers


class _Verbatim(HTTPConnection):
    """A pool re-spells a target unless all of it is quoted. This takes that quoting off again."""

    def putrequest(self, method: str, url: str, *args: Any, **options: Any) -> None:
        super().putrequest(method, unquote(url), *args, **options)


class _VerbatimTLS(_Verbatim, HTTPSConnection):
    pass


class _Body:
    """Raises if the origin stops short, so that a cut-off page is neither whole nor stored."""

    def __init__(self, response: Any) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        while chunk := self._response.read1(_CHUNK_BYTES, decode_content=False):
            yield chunk

    def close(self) -> None:
        # A response that was read to its end has given its connection back already.
        self._response.close()
        self._response.release_conn()


def _request_target(environ: Environ) -> str:
    """As the client spelt it, unless the server hides that or a middleware has changed the path."""
    sent = _ABSOLUTE_FORM.sub("", environ.get("RAW_URI") or environ.get("REQUEST_URI") or "")
    path, mark, sent_query = sent.partition("?")
    decoded = decoded_path(environ)
    # waitress merges the leading slashes.
    if not path or urls.unescape_octets(path).lstrip("/") != decoded.lstrip("/"):
        path = urls.escape_path(decoded)
    query = environ.get("QUERY_STRING", "")
    target = path + mark + query if query == sent_query else urls.join_query(path, query)
    return _UNSENDABLE.sub(lambda octet: urls.escape_path(octet[0]), target)


def _needs_upgrade(environ: Environ) -> bool:
    offers = parse_list_header(environ.get("HTTP_UPGRADE", "").lower())
    return any(offer.partition("/")[0] not in _OPTIONAL_UPGRADES for offer in offers if offer)


def _end_to_end(headers: Headers) -> Headers:
    connection = ",".join(value for name, value in headers if name.lower() == "connection")
    named = {name.lower() for name in parse_list_header(connection)} | {"proxy-connection"}
    return [h for h in headers if not is_hop_by_hop_header(h[0]) and h[0].lower() not in named]


def _refuse(start_response: StartResponse, status: HTTPStatus, why: str = "") -> list[bytes]:
    body = f"{why or status.phrase}\n".encode()
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))]
    start_response(f"{status.value} {status.phrase}", headers)
    return [body]
