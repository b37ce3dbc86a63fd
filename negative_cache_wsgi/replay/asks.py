"""One request for a page, as a replay needs it, wherever it was recorded."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from ..request.crawlers import Crawler
from ..rules.history import is_found, is_live

# A page that gives this many answers without a dead one has really moved.
_MOST_UNDECIDED = 4096


class Ask(Struct, gc=False):
    at: int
    status: int  # what the origin said, or would have said
    method: str
    crawler: Crawler | None  # None unless the request is a crawl
    carrier: str = ""  # these two are its page's
    altered: bool = False


def without_detours(asks: Iterable[Ask], statuses: tuple[int, ...]) -> Iterator[Ask]:
    """For a log without hosts: leaves out the redirects that are followed by a dead status.

    They were given under another scheme or host, such as http, which has entries of its own.
    """
    undecided: list[Ask] = []
    for ask in asks:
        if undecided and ask.status in statuses:
            yield from (each for each in undecided if not _is_redirect(each.status))
            undecided.clear()
        if not (undecided or _is_redirect(ask.status)):
            yield ask
            continue
        undecided.append(ask)
        if (ask.crawler and is_live(ask.status)) or len(undecided) == _MOST_UNDECIDED:
            yield from undecided
            undecided.clear()
    yield from undecided


def _is_redirect(status: int) -> bool:
    return status >= 300 and is_found(status) and not is_live(status)
