"""WSGI's types and spellings."""

from collections.abc import Callable, Iterable
from typing import Any

Environ = dict[str, Any]
Headers = list[tuple[str, str]]
StartResponse = Callable[..., Callable[[bytes], object]]
Application = Callable[[Environ, StartResponse], Iterable[bytes]]

SOURCE_KEY = "negative_cache.source"


def environ_key(header: str) -> str:
    key = header.upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


def from_snapshot(environ: Environ) -> bool:
    return environ.get(SOURCE_KEY) == "snapshot"


def close(body: Iterable[bytes]) -> None:
    if hasattr(body, "close"):
        body.close()
