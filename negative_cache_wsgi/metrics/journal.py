"""What each crawl of a cached page came to, for summaries that are made off the request."""

from collections import deque

from msgspec import Struct

from ..request.crawlers import Crawler
from ..request.page import Page
from ..rules.decisions import Decision

_MAX_WAITING = 20_000


class Seen(Struct, gc=False):
    """An answer from storage, or a response of the origin.

    A stale answer is seen twice: as an answer, and then as its re-check's response.
    """

    page: Page
    crawler: Crawler | None  # None for a 2xx or 3xx to anybody else
    method: str
    status: int
    at: int
    decision: Decision | None = None
    origin_ms: int | None = None  # how long the origin took; None for an answer from storage
    had_entry: bool = False
    snapshot: bool = False


class Journal:
    def __init__(self) -> None:
        self.waiting: deque[Seen] = deque(maxlen=_MAX_WAITING)
        self.add = self.waiting.append
