"""Renders a target: through the origin, or with the `render` setting."""

import contextvars
import os
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from ..metrics.catalog import ORIGIN_RENDER
from ..metrics.recorder import Metrics
from ..request.crawlers import GOOGLEBOT
from ..request.origin import AskOrigin
from ..request.page import Pages
from ..request.urls import fill_in, split_url, unescape_octets
from ..request.variables import Headers, Variables
from ..rules.headers import ResponseHead
from ..rules.verdicts import ERROR, check_verdict
from ..settings import Settings
from ..settings.loading import settings_error
from ..sitemaps.walker import Walker
from ..support.background import Result, log
from ..support.threads import Threads
from .reading import MAX_BODY_BYTES, UnreadablePage, read_verdict, whole_content
from .registry import Targets

RENDER_KEY = "negative_cache.render"

_AS_SENT = ("content-encoding", "content-length")


class HostRuntime(Protocol):
    pages: Pages
    walker: Walker
    ask_origin: AskOrigin
    now: Callable[[], int]

    def start(self, walk: bool) -> None: ...


class Host(Protocol):
    """What rendering and the worker use of the cache that they are given."""

    settings: Settings
    targets: Targets

    @property
    def metrics(self) -> Metrics: ...

    @property
    def runtime(self) -> HostRuntime: ...


class Rendered(NamedTuple):
    status: int
    headers: Headers
    body: bytes


def render_verdict(cache: Host, url: str) -> str:
    """Renders `url` as the worker does. A failure is logged, and gives "error".

    Raises ValueError for a URL that is not absolute http(s), and SettingsError if the settings
    do not say how to render.
    """
    split_url(url)
    check_can_render(cache.settings)
    return _on_another_thread(lambda: verdict_on_this_thread(cache, url))


def verdict_on_this_thread(cache: Host, url: str) -> str:
    """For a thread of `Threads`, which releases what the render leaves on it."""
    cache.metrics.count(ORIGIN_RENDER)
    try:
        render = cache.settings.render
        result = render(url) if render else _ask_origin(cache, url)
        if isinstance(result, str):
            check_verdict(result)
            return result
        runtime = cache.runtime
        return read_verdict(
            url, *_as_response(result), runtime.pages.routes, lambda: runtime.now() / 1000
        )
    except UnreadablePage as error:
        log.warning("No verdict on %s: %s", url, error)
    except BaseException as error:  # An app may even call sys.exit().
        log.warning("Could not render %s: %s: %s", url, type(error).__name__, error)
        log.debug("Where the render failed:", exc_info=True)
    return ERROR


def render_through_origin(cache: Host, url: str) -> Rendered:
    """Googlebot's GET of `url`, past the cache. Only a 200's body is read.

    Raises what the origin raises, and UnreadablePage for a snapshot or a broken 200.
    """
    return _on_another_thread(lambda: _ask_origin(cache, url))


def _on_another_thread(render: Callable[[], Result]) -> Result:
    """The caller's Django connections may hold a transaction or a cursor, so none is touched."""
    context = contextvars.copy_context()  # such as Flask's app context
    with closing(Threads("render", 1)) as thread:
        return thread.submit(lambda: context.run(render)).result()


def _ask_origin(cache: Host, url: str) -> Rendered:
    origin, _, resource = split_url(url)
    request = _request(fill_in(_template(cache.settings), origin + resource))
    # Twice the limit, so that a gzip body that is cut here still fills it.
    response = cache.runtime.ask_origin(
        request, lambda status: 2 * MAX_BODY_BYTES if status == 200 else -1
    )
    if response.snapshot:
        raise UnreadablePage(f"it is a snapshot. Render anew when environ[{RENDER_KEY!r}] is set.")
    body = b""
    if response.status == 200:
        if encoding := ResponseHead(response.status_line, response.headers).kept_encoding:
            raise UnreadablePage(f"it is encoded as {encoding!r}, though only gzip was accepted.")
        body = whole_content(response.headers, response.body)
    headers = [header for header in response.headers if header[0].lower() not in _AS_SENT]
    return Rendered(response.status, headers, body)


def check_can_render(settings: Settings) -> None:
    if settings.render is None:
        _template(settings)


def _template(settings: Settings) -> str:
    page_url = settings.page_url
    if settings.render_url:
        return settings.render_url
    if page_url is None:
        return "{url}"
    if callable(page_url):
        raise settings_error(
            "'page_url' is a callable, so the worker cannot tell how to ask for a page. "
            "Set 'render_url', as in 'http://localhost/render/{url}', or set 'render'."
        )
    if page_url == "path":
        return "http://localhost/{url}"
    return f"http://localhost/render?{page_url.removeprefix('query:')}={{quoted_url}}"


def _request(url: str) -> Variables:
    origin, host, resource = split_url(url)
    path, _, query = resource.partition("?")
    server, decoded = urlsplit(origin), unescape_octets(path)
    # As gunicorn does. Asked with the whole path, a mounted app would call every page gone.
    mount = os.environ.get("SCRIPT_NAME", "").rstrip("/")
    mount = mount if f"{decoded}/".startswith(f"{mount}/") else ""
    return {
        "REQUEST_METHOD": "GET",
        "wsgi.url_scheme": server.scheme,
        "SERVER_NAME": host,
        "SERVER_PORT": str(server.port or (443 if server.scheme == "https" else 80)),
        "REMOTE_ADDR": "127.0.0.1",
        "SCRIPT_NAME": mount,
        "PATH_INFO": decoded[len(mount) :],
        "QUERY_STRING": query,
        "RAW_URI": resource,
        "REQUEST_URI": resource,
        "HTTP_HOST": server.netloc,
        "HTTP_USER_AGENT": GOOGLEBOT,
        "HTTP_ACCEPT": "text/html,application/xhtml+xml,*/*;q=0.8",
        "HTTP_ACCEPT_ENCODING": "gzip",
        RENDER_KEY: True,
    }


def _as_response(result: Any) -> tuple[int, Any, bytes | str]:
    if isinstance(result, tuple) and len(result) == 3:
        status, headers, body = result
        # WSGI spells it "404 Not Found".
        return (
            int(status.split()[0] if isinstance(status, str) else status),
            headers or (),
            body or b"",
        )
    if not hasattr(result, "status_code"):
        raise TypeError(
            f"'render' returned a {type(result).__name__}. "
            "Return a verdict, a (status, headers, body) tuple or a response."
        )
    if getattr(result, "history", None):
        # The client followed a redirect, so the response is another page's.
        return result.history[0].status_code, (), b""
    if not hasattr(result, "iter_encoded"):
        return result.status_code, result.headers, result.content
    with result:
        return result.status_code, result.headers, b"".join(result.iter_encoded())
