"""A request is its CGI variables (RFC 3875), as text with a byte in each character.

A WSGI environ already is that. Another protocol spells its request in the same names.
"""

from collections.abc import Mapping
from typing import Any

Variables = Mapping[str, Any]
Headers = list[tuple[str, str]]

SCHEME = "wsgi.url_scheme"
METHOD = "REQUEST_METHOD"
AGENT = "HTTP_USER_AGENT"
# Whatever a protocol needs to ask the origin again. It is the one variable that is not text.
CONTEXT = "negative_cache.context"

_NOT_ASKED_AGAIN = (
    *("HTTP_IF_", "HTTP_RANGE", "HTTP_EXPECT", "HTTP_TRANSFER_ENCODING", "HTTP_UPGRADE"),
    *("CONTENT_LENGTH", "HTTP_CONTENT_LENGTH"),
)


def header_key(header: str) -> str:
    key = header.upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


def is_anonymous(request: Variables) -> bool:
    return not (
        "HTTP_COOKIE" in request or "HTTP_AUTHORIZATION" in request or request.get("REMOTE_USER")
    )


def is_threaded(request: Variables) -> bool:
    """Whether the server itself calls the app from several threads or tasks."""
    return bool(request.get("wsgi.multithread", True))


def as_text(request: Variables) -> Variables:
    """A copy that shares no object with the server."""
    return {
        key: value for key, value in request.items() if isinstance(value, str) or key == CONTEXT
    }


def asking_again(request: Variables, method: str) -> Variables:
    """The same request, less what makes it conditional or partial, or promises a body."""
    kept = {key: value for key, value in request.items() if not key.startswith(_NOT_ASKED_AGAIN)}
    return {**kept, METHOD: method}
