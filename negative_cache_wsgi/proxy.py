"""Any HTTP server as the origin."""

import re
import ssl
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from http import HTTPStatus

import httpcore2
from werkzeug import Response
from werkzeug.http import is_hop_by_hop_header, parse_list_header
from werkzeug.wsgi import ClosingIterator, get_content_length, get_input_stream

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
_FAULTS = (httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.TimeoutException, OSError)


class OriginProxy:
    """A WSGI app that streams each request to one HTTP origin, and its response back.

    It passes the path and query on as they were sent, follows no redirect, keeps no cookies, and
    ignores proxy variables. The origin gets its own name as `Host` and the client's as
    `X-Forwarded-Host`, unless `preserve_host` is set.

    Each request has a connection of its own. An origin can send bytes after a response's end, at
    any time, and on a reused connection they would be taken for the next client's response.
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
        self._address = httpcore2.URL(self._origin)
        self._timeouts = {"connect": min(timeout, 10), "read": timeout, "write": timeout}
        self._preserve_host = preserve_host
        self._faults = FaultLog()

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        if _needs_upgrade(environ):
            fix = "This proxy cannot upgrade a connection. Route WebSockets straight to the origin."
            return _refusal(501, fix)(environ, start_response)
        with ExitStack() as cleanup:
            connection = httpcore2.HTTPConnection(self._address.origin, ssl_context=self._tls)
            cleanup.callback(connection.close)
            try:
                response = connection.handle_request(self._request(environ))
            except (ValueError, httpcore2.LocalProtocolError):
                return _refusal(400)(environ, start_response)
            except _FAULTS as error:
                self._faults.report(f"reach {self._origin}", OSError(error))
                timed_out = isinstance(error, httpcore2.TimeoutException)
                return _refusal(504 if timed_out else 502)(environ, start_response)
            headers = [(n.decode("latin-1"), v.decode("latin-1")) for n, v in response.headers]
            reason = response.extensions["reason_phrase"].decode("latin-1") or "Unknown"
            start_response(f"{response.status} {reason}", _end_to_end(headers))
            # It raises if the origin stops short, so a cut-off page is neither whole nor stored.
            return ClosingIterator(response.iter_stream(), cleanup.pop_all().close)

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        """Made once, since it reads every certificate; and late, since gevent patches late."""
        return ssl.create_default_context() if self._address.scheme == b"https" else None

    def _request(self, environ: Environ) -> httpcore2.Request:
        target = _request_target(environ)
        path = urls.unescape_fully(target.partition("?")[0])
        if not target.startswith("/") or (self._base and _PARENT_SEGMENT.search(path)):
            raise ValueError("the path leaves the origin's base")
        headers = self._request_headers(environ)
        body: Iterator[bytes] | None = None
        if get_content_length(environ) or "HTTP_TRANSFER_ENCODING" in environ:
            body = iter(partial(get_input_stream(environ).read, _CHUNK_BYTES), b"")
            if "Content-Length" not in headers:
                headers["Transfer-Encoding"] = "chunked"
        elif environ["REQUEST_METHOD"] in ("POST", "PUT", "PATCH"):
            headers["Content-Length"] = "0"
        return httpcore2.Request(
            environ["REQUEST_METHOD"],
            self._address,
            headers=[
                (n.encode("latin-1"), v.encode("latin-1").strip()) for n, v in headers.items()
            ],
            content=body,
            extensions={"target": (self._base + target).encode(), "timeout": self._timeouts},
        )

    def _request_headers(self, environ: Environ) -> dict[str, str]:
        sent = [
            (key.removeprefix("HTTP_").replace("_", "-").title(), value)
            for key, value in environ.items()
            if key.startswith("HTTP_") or (key in ("CONTENT_TYPE", "CONTENT_LENGTH") and value)
        ]
        # Headers that the client's Connection names stay: entries are keyed on what it sent.
        headers = {name: value for name, value in sent if not is_hop_by_hop_header(name)}
        headers.setdefault("Accept-Encoding", "identity")
        headers["Connection"] = "close"
        headers["Host"] = self._origin.partition("://")[2]
        headers.pop("Expect", None)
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
    if any(name.lower() == "transfer-encoding" for name, _ in headers):
        named.add("content-length")
    return [h for h in headers if not is_hop_by_hop_header(h[0]) and h[0].lower() not in named]


def _refusal(status: int, why: str = "") -> Response:
    phrase = HTTPStatus(status).phrase
    return Response(f"{why or phrase}\n", f"{status} {phrase}", content_type="text/plain")
