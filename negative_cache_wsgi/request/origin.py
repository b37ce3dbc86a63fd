"""The way to ask the origin for a page when no client is waiting for it."""

from collections.abc import Callable
from typing import NamedTuple

from .variables import Headers, Variables

SOURCE_KEY = "negative_cache.source"


class OriginResponse(NamedTuple):
    status_line: str
    headers: Headers
    body: bytes
    snapshot: bool

    @property
    def status(self) -> int:
        return int(self.status_line[:3])


# Blocks until the body has ended, or is longer than the limit that the function gives its status.
AskOrigin = Callable[[Variables, Callable[[int], int]], OriginResponse]


def from_snapshot(request: Variables) -> bool:
    """Whether the app has said that it answered from its own store of rendered pages."""
    return request.get(SOURCE_KEY) == "snapshot"
