"""WSGI's types."""

from collections.abc import Callable, Iterable
from typing import Any

Environ = dict[str, Any]
StartResponse = Callable[..., Callable[[bytes], object]]
Application = Callable[[Environ, StartResponse], Iterable[bytes]]


def close(body: Iterable[bytes]) -> None:
    if hasattr(body, "close"):
        body.close()
