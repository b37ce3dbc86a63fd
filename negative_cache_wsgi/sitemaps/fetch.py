"""Get a sitemap's bytes, from a URL or a path, into a temporary file."""

import io
import logging
import re
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from http.client import HTTPResponse
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import xxhash
from requests import Response, Session
from requests.adapters import HTTPAdapter
from requests.exceptions import InvalidURL, TooManyRedirects
from urllib3.exceptions import HTTPError, ProtocolError
from werkzeug.http import parse_date

from ..errors import SitemapError
from ..support.redaction import redact
from .locations import Missing, Refused
from .parse import starts_as_a_sitemap
from .unpack import CHUNK_BYTES, check_size, limited, read_chunks, unpacked

USER_AGENT = "negative-cache-wsgi"
MAX_REDIRECTS = 10
CONNECT_S, SILENCE_S, DEADLINE_S = 10, 60, 300

_SPOOL_BYTES = 1024 * 1024
_URL_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):/", re.IGNORECASE)
_FAULTS = {401: Refused, 403: Refused, 404: Missing, 410: Missing}
_deadline: ContextVar[float] = ContextVar("deadline", default=0)  # 0 outside a download


class Download(NamedTuple):
    """A whole file, at position 0. `url` is where redirects led, or a file:// URL for a path."""

    file: IO[bytes]
    digest: str
    etag: str | None
    modified: str | None
    url: str
    fault: SitemapError | None = None  # an error status that came with a sitemap


@contextmanager
def fetch(
    base_dir: Path, location: str, etag: str | None, modified: str | None
) -> Iterator[Download | None]:
    """Yield the file, or None when its server says that the validators still hold."""
    scheme = match[1].lower() if (match := _URL_SCHEME.match(location)) else None
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as file:
        if scheme in ("http", "https"):
            yield _download(location, etag, modified, file)
        elif scheme in ("file", None):
            yield _copy(base_dir, _path_of(location) if scheme else location, file)
        else:
            raise SitemapError("is neither an http(s) URL nor a path")


def _copy(base_dir: Path, location: str, file: IO[bytes]) -> Download:
    """Copy a local file, so that the digest is of the very bytes that get parsed."""
    path = (base_dir / location).absolute()
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SitemapError("is not a regular file")
        check_size(status.st_size)
        with path.open("rb") as source:
            digest = _save(read_chunks(source), file)
    except (FileNotFoundError, NotADirectoryError):
        # Not chained: a mistyped URL ends up here, with any password in it.
        shown = (base_dir / redact(location)).absolute()
        raise Missing(f"does not exist (looked for {shown})") from None
    except OSError as error:
        raise SitemapError(f"could not be read: {error.strerror}") from None
    except ValueError as error:
        raise SitemapError("is not a valid path") from error
    return Download(file, digest, None, None, path.as_uri())


def _download(url: str, etag: str | None, modified: str | None, file: IO[bytes]) -> Download | None:
    validators = {"If-None-Match": etag, "If-Modified-Since": modified}
    headers = {name: value for name, value in validators.items() if value}
    timeouts, fetching = (CONNECT_S, SILENCE_S), _deadline.set(time.monotonic() + DEADLINE_S)
    try:
        with _session() as http, http.get(url, headers=headers, timeout=timeouts) as got:
            if got.status_code == 304 and any(name in got.request.headers for name in headers):
                return None
            digest = _save(_body(got), file)
    except (OSError, HTTPError, ValueError) as error:
        # Not chained: the libraries' own messages quote the URL, with any password in it.
        raise SitemapError(_describe(error)) from None
    finally:
        _deadline.reset(fetching)
    if got.status_code == 200:
        return Download(file, digest, got.headers.get("ETag"), _settled_date(got), got.url)
    fault = _FAULTS.get(got.status_code, SitemapError)(f"answered {got.status_code}")
    if not starts_as_a_sitemap(file):
        raise fault
    return Download(file, digest, None, None, got.url, fault)


def _session() -> Session:
    for name in ("urllib3.connection", "urllib3.connectionpool"):
        logging.getLogger(name).addFilter(_is_not_about_a_sitemap)
    session = Session()
    session.mount("http://", _Adapter())
    session.mount("https://", _Adapter())
    session.stream, session.max_redirects = True, MAX_REDIRECTS
    session.headers.update({"User-Agent": USER_AGENT, "Accept-Encoding": "gzip"})
    session.hooks["response"].append(_prepare_redirect)
    return session


def _body(response: Response) -> Iterator[bytes]:
    check_size(response.raw.length_remaining or 0)
    chunks = response.raw.stream(CHUNK_BYTES, decode_content=False)
    # urllib3's own decoder would pass a gzip stream that was cut off.
    is_gzipped = "gzip" in response.headers.get("Content-Encoding", "").lower()
    return unpacked(chunks) if is_gzipped else chunks


def _save(chunks: Iterator[bytes], file: IO[bytes]) -> str:
    digest = xxhash.xxh3_128()
    for chunk in limited(chunks):
        digest.update(chunk)
        file.write(chunk)
    file.seek(0)
    return digest.hexdigest()


class _Hurried(io.RawIOBase):
    """Ends at the deadline. A read timeout alone never stops a server that drips bytes."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        if time.monotonic() > _deadline.get():
            raise SitemapError(f"timed out: it took more than {DEADLINE_S:g} s to fetch")
        return self._stream.readinto1(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Response(HTTPResponse):
    def begin(self) -> None:
        self.fp = io.BufferedReader(_Hurried(self.fp))
        # http.client would take "103 Early Hints" for the response.
        while self.headers is None or self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()
        # On a reused connection, bytes sent after this response would be taken for the next file.
        self.will_close = True


class _Adapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        bases = (type(pool).ConnectionCls,)
        pool.ConnectionCls = type("Connection", bases, {"response_class": _Response})
        return pool


def _is_not_about_a_sitemap(_: logging.LogRecord) -> bool:
    """urllib3 logs each URL with its query, and the headers that it cannot read."""
    return not _deadline.get()


def _path_of(file_url: str) -> str:
    local = re.fullmatch(r"file:(?://(?:localhost)?)?(/(?!/).*)", file_url, re.IGNORECASE)
    if not local:
        raise SitemapError("is a file URL with a host; write it as file:///path")
    return url2pathname(local[1])


def _prepare_redirect(response: Response, **_: object) -> None:
    if not response.is_redirect:
        return
    # requests would read the redirect's body into memory, however long it is.
    response.close()
    if urlsplit(response.headers["Location"]).scheme not in ("", "http", "https"):
        raise SitemapError("redirects to a URL that is not http(s)")
    # The redirect may lead to another file than last time, and an older one.
    response.request.headers.pop("If-Modified-Since", None)


def _settled_date(response: Response) -> str | None:
    """Last-Modified, unless the file could change again without that date changing."""
    header = response.headers.get("Last-Modified")
    modified, now = parse_date(header), parse_date(response.headers.get("Date"))
    if modified and now and now - modified > timedelta(seconds=1) and not response.history:
        return header
    return None


def _describe(error: BaseException) -> str:
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    if isinstance(error, InvalidURL):
        return "is not a valid URL, or redirects to one that is not"
    if isinstance(error, TooManyRedirects):
        return f"redirects more than {MAX_REDIRECTS} times"
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return "timed out"
    if isinstance(error, ProtocolError):
        return "was cut off before its end"
    for cause in causes:
        if isinstance(cause, OSError) and cause.strerror:
            return f"could not be fetched: {cause.strerror}"
    return f"could not be fetched: {type(causes[-1]).__name__}"
