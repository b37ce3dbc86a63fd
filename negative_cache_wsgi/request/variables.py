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


def header_key(header: str) -> str:
    key = header.upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


def is_anonymous(request: Variables) -> bool:
    return not (
        "HTTP_COOKIE" in request or "HTTP_AUTHORIZATION" in request or request.get("REMOTE_USER")
    )
