"""Ranks the dead pages and their sections. A Ranking is `pages --json`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ..request.urls import unescape_fully
from ..rules.history import is_found

if TYPE_CHECKING:
    from ..metrics.dead_pages import Stored, StoredPage

_BEFORE_THE_PATH = len(["https:", "", "host"])


class Cost(Struct, kw_only=True):
    requests: int
    render_ms: int
    saved: int
    saved_ms: int
    would_save: int
    would_save_ms: int
    wrong: int


class DeadPage(Cost, kw_only=True):
    url: str
    status: int
    seen_ms: int
    found_ms: int | None  # when it was last found alive or moved, after an answer from storage
    # The answers between a confirmation and its being found, in any period. No more can be wrong.
    wrong_at_most: int


class SiteSection(Cost, kw_only=True):
    prefix: str
    pages: int


class Ranking(Struct, kw_only=True):
    since_ms: int
    total: Cost  # of the whole site, whatever the prefix
    # The requests in `total` that belong to no stored page. No page's count is short by more.
    unnamed_requests: int
    page_count: int
    found_alive_count: int
    pages: list[DeadPage]
    sections: list[SiteSection]
    found_alive: list[DeadPage]


def rank(stored: "Stored", prefix: str = "/", limit: int | None = None) -> Ranking:
    """`prefix` is a path without escapes, on any host."""
    usual_ms = stored.everything.mean_render_ms or 0
    named = [_page(page, usual_ms) for page in stored.pages]
    pages = [page for page in named if (_path(page.url) + "/").startswith(prefix)]
    pages.sort(key=lambda page: (-page.requests, page.url))
    dead = [page for page in pages if page.requests and not is_found(page.status)]
    found = [page for page in pages if page.found_ms and page.found_ms >= stored.since_ms]
    found.sort(key=lambda page: -page.wrong_at_most)
    everything, of_named = stored.everything.counts, Cost(**_sums(named))
    return Ranking(
        since_ms=stored.since_ms,
        total=Cost(
            requests=everything.requests,
            render_ms=everything.render_ms,
            saved=everything.saved,
            saved_ms=of_named.saved_ms + round((everything.saved - of_named.saved) * usual_ms),
            would_save=everything.would_save,
            would_save_ms=of_named.would_save_ms
            + round((everything.would_save - of_named.would_save) * usual_ms),
            wrong=everything.wrong,
        ),
        unnamed_requests=everything.requests - of_named.requests,
        page_count=len(dead),
        found_alive_count=len(found),
        pages=dead[:limit],
        sections=_sections(dead, prefix)[:limit],
        found_alive=found[:limit],
    )


def _page(page: "StoredPage", usual_ms: float) -> DeadPage:
    counts = page.counts
    each_ms = usual_ms if page.mean_render_ms is None else page.mean_render_ms
    is_back = 0 < page.answered_at <= page.found_at
    return DeadPage(
        url=page.url,
        status=page.status,
        seen_ms=page.seen_at,
        found_ms=page.found_at if is_back else None,
        wrong_at_most=max(counts.wrong, page.maybe_wrong) * is_back,
        requests=counts.requests,
        render_ms=counts.render_ms,
        saved=counts.saved,
        saved_ms=round(counts.saved * each_ms),
        would_save=counts.would_save,
        would_save_ms=round(counts.would_save * each_ms),
        wrong=counts.wrong,
    )


def _sections(pages: list[DeadPage], prefix: str) -> list[SiteSection]:
    """The folders one level below the prefix's own."""
    folders, members = prefix.count("/"), defaultdict(list)
    for page in pages:
        # Where a site ends its pages' URLs with a slash, each page is not a folder.
        parts = page.url.removesuffix("/").split("/", _BEFORE_THE_PATH + folders)
        members["/".join(parts[: max(_BEFORE_THE_PATH, len(parts) - 1)]) + "/"].append(page)
    sections = [
        SiteSection(prefix=name, pages=len(inside), **_sums(inside))
        for name, inside in members.items()
    ]
    return sorted(sections, key=lambda section: (-section.requests, section.prefix))


def _sums(costs: Sequence[Cost]) -> dict[str, int]:
    return {name: sum(getattr(cost, name) for cost in costs) for name in Cost.__struct_fields__}


def _path(url: str) -> str:
    return unescape_fully("/" + url.split("/", _BEFORE_THE_PATH)[-1].partition("?")[0])
