"""Reads a render's verdict from its status, headers and body. No I/O."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import urljoin

from werkzeug.datastructures import Headers as HeaderMap
from werkzeug.http import parse_options_header

from ..request.encodings import gunzip
from ..request.routes import Routes
from ..request.urls import MAX_URL_LENGTH, split_url, wide_form
from ..request.variables import Headers
from ..rules.headers import ResponseHead
from ..rules.verdicts import ERROR, GONE, INDEXABLE
from ..support.background import log
from .markup import Markup, forbids_indexing, read_markup

MAX_BODY_BYTES = 4 << 20
MAX_HEADER_BYTES = 256 << 10

_GZIP_MAGIC = b"\x1f\x8b"
_HTML_TYPES = ("text/html", "application/xhtml+xml", "")
_MAX_CANONICALS = 16
_LINK = re.compile(r'<([^<>]*)>((?:[^"<,]+|"[^"]*")*)')
_NO_ROUTES = Routes(())


class UnreadablePage(Exception):
    """A render says nothing certain about its page."""


def read_verdict(
    url: str,
    status: int,
    headers: Mapping[str, str] | Iterable[tuple[str, str]],
    body: bytes | str,
    routes: Routes = _NO_ROUTES,
    clock: Callable[[], float] = time.time,
) -> str:
    """The verdict on the page at `url`. The cause of an "error" is logged.

    `routes` has the `ignore_params` by which a canonical link may differ, and `clock` tells
    whether an `unavailable_after` has passed.
    Raises ValueError unless `url` is an absolute http(s) URL.
    """
    page = _identity(url, routes)
    try:
        if verdict := _by_status(status):
            return verdict
        fields = _fields(headers)
        content = whole_content(list(fields), body)
        is_html = parse_options_header(fields.get("Content-Type"))[0].lower() in _HTML_TYPES
        markup = read_markup(content) if is_html else Markup()
        if verdict := _by_status(markup.status or 200):
            return verdict
    except (UnreadablePage, ValueError) as error:
        log.warning("No verdict on %s: %s", url, error)
        return ERROR
    now = clock()
    if any(
        forbids_indexing(said, now) for said in (*fields.getlist("X-Robots-Tag"), *markup.robots)
    ):
        return "noindex"
    named = set(_canonical_pages(url, fields.getlist("Link"), markup, routes))
    return "canonical-mismatch" if named and page not in named else INDEXABLE


def whole_content(headers: Headers, body: bytes | str) -> bytes:
    """A 200's content, up to the limit. Raises UnreadablePage if it is empty or cut short."""
    head = ResponseHead("200", headers)
    content = body[:MAX_BODY_BYTES].encode("utf-8", "replace") if isinstance(body, str) else body
    # An HTTP client undoes the encoding, yet keeps the headers that describe it.
    decoded = isinstance(body, str) or head.gzipped or head.kept_encoding
    if head.gzipped and content.startswith(_GZIP_MAGIC):
        if (unzipped := gunzip(content, MAX_BODY_BYTES)) is None:
            raise UnreadablePage("its gzip is broken or cut short.")
        content = unzipped
    elif not decoded and len(content) < min(head.length or 0, MAX_BODY_BYTES):
        raise UnreadablePage(f"it ends after {len(content)} of {head.length} bytes.")
    if not content or content.isspace():
        raise UnreadablePage("it is a 200 with no body.")
    return content[:MAX_BODY_BYTES]


def _fields(headers: Mapping[str, str] | Iterable[tuple[str, str]]) -> HeaderMap:
    fields, size = HeaderMap(), 0
    for name, value in headers.items() if hasattr(headers, "items") else headers:
        size += len(f"{name}: {value}")
        if size > MAX_HEADER_BYTES:
            raise UnreadablePage(f"its headers are longer than {MAX_HEADER_BYTES >> 10} KiB.")
        fields.add(name, " ".join(str(value).split()))
    return fields


def _by_status(status: int) -> str | None:
    """None for a 200, which leaves the verdict to the page."""
    if status in (404, 410):
        return GONE
    if 300 <= status < 400 and status != 304:
        return "redirect"
    if status != 200:
        raise UnreadablePage(f"its status is {status!r}.")
    return None


def _canonical_pages(url: str, links: list[str], markup: Markup, routes: Routes) -> Iterator[str]:
    """Leaves out links that name no page for certain."""
    references = [(markup.base or "", href) for href in markup.canonicals if "\ufffd" not in href]
    for href, parameters in _LINK.findall(", ".join(links)):
        options = parse_options_header(f"link{parameters[:MAX_URL_LENGTH]}")[1]
        is_canonical = "canonical" in options.get("rel", "").lower().split()
        if is_canonical and href.isascii() and "anchor" not in options:
            references.append(("", href))
    distinct = set(references)
    for base, href in distinct if len(distinct) <= _MAX_CANONICALS else ():
        try:
            yield _identity(urljoin(urljoin(url, base[:MAX_URL_LENGTH]), href), routes)
        except ValueError:
            continue


def _identity(url: str, routes: Routes) -> str:
    """The same for all spellings of a page. A trailing slash or a port makes another page."""
    origin, host, resource = split_url(url)
    port = origin.rpartition(":")[2]
    slash = resource.partition("?")[0].endswith("/")
    port = port if port.isdecimal() and port not in ("80", "443") else ""
    return f"{host}:{port} {slash} {wide_form(routes.without_ignored(resource))}"
