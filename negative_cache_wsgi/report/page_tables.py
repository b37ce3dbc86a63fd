"""Words the dead pages, for `pages` and for `report`."""

from collections.abc import Callable, Iterator
from datetime import datetime, timezone

from ..rules.history import is_found, is_live
from .conclusion import Conclusion
from .document import Document, Section, Table
from .pages import Cost, DeadPage, Ranking
from .units import count

_URL_LENGTH = 120


def present(pages: Ranking, host: str | None) -> Document:
    """For a terminal, which does not show a conclusion's state."""
    hint = "--csv and --json give every page, with its whole URL."
    closing = Conclusion(
        "not-ready", "Times saved are estimates, from each page's renders.", hint, ""
    )
    subtitle = f"Since {_day(pages.since_ms)}, UTC. {whose_counts(host)}"
    return Document("Negative cache pages", subtitle, closing, [], list(page_sections(pages)), [])


def whose_counts(host: str | None) -> str:
    return (
        f"The database is a file, so these are the counts of {host} alone. If the site has other "
        "hosts, give them all one PostgreSQL 'database'."
    ) * bool(host)


def page_sections(pages: Ranking) -> Iterator[Section]:
    total = pages.total
    if not (total.requests or pages.found_alive):
        yield Section("Dead pages", "No crawler got a 404 or 410 on a cached route in this period.")
        return
    columns = _cost_columns(total)

    def cells(cost: Cost) -> list[str]:
        return [cell(cost) for cell in columns.values()]

    rows = [[_short(page.url), str(page.status), *cells(page)] for page in pages.pages]
    table = Table(["Page", "Status", *columns], rows) if rows else None
    yield Section("Dead pages", " ".join(_overview(pages)), table)
    if pages.sections:
        rows = [[_short(it.prefix), f"{it.pages:,}", *cells(it)] for it in pages.sections]
        table = Table(["Section", "Pages", *columns], rows)
        yield Section("Sections", "The folders in which those pages lie.", table)
    if pages.found_alive:
        yield _found_alive(pages)


def _cost_columns(total: Cost) -> dict[str, Callable[[Cost], str]]:
    columns: dict[str, Callable[[Cost], str]] = {
        "Requests": lambda cost: f"{cost.requests:,}",
        "Render time": lambda cost: render_time(cost.render_ms),
    }
    if total.saved:
        columns["Saved"] = lambda cost: render_time(cost.saved_ms)
    if total.would_save:
        columns["Would save"] = lambda cost: render_time(cost.would_save_ms)
    return columns


def _overview(pages: Ranking) -> Iterator[str]:
    total = pages.total
    yield (
        f"Crawlers made {count(total.requests, 'request')} for the site's dead pages, which cost "
        f"{render_time(total.render_ms)} of render time."
    )
    if total.saved:
        yield f"Fresh answers saved about {render_time(total.saved_ms)} more."
    if total.would_save:
        yield f"Arming would have saved about {render_time(total.would_save_ms)} of it."
    if pages.unnamed_requests:
        yield (
            f"There was no room to name the pages of {count(pages.unnamed_requests, 'request')}, "
            "so a page's counts may be too low."
        )
    if not pages.pages:
        yield "No page here is still dead."
    elif len(pages.pages) < pages.page_count:
        yield f"These are the {len(pages.pages):,} most asked for, of {pages.page_count:,}."


def _found_alive(pages: Ranking) -> Section:
    rows = [
        [_short(it.url), _now(it), _day(it.found_ms or 0), f"{it.wrong:,}", f"{it.wrong_at_most:,}"]
        for it in pages.found_alive
    ]
    return Section(
        "Found alive",
        f"{count(pages.found_alive_count, 'page')} turned out alive or moved after the cache, a "
        "dry run or 'exists' took it for dead. An armed cache cannot see when a page came back, "
        "so any answer since the origin last confirmed it as dead may have been wrong.",
        Table(["Page", "Now", "Found", "Known wrong", "Wrong at most"], rows),
    )


def _now(page: DeadPage) -> str:
    state = "alive" if is_live(page.status) else "moved" if is_found(page.status) else "dead again"
    return f"{state} ({page.status})"


def _day(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, timezone.utc):%Y-%m-%d}"


def _short(url: str) -> str:
    """Keeps both ends, since long URLs tend to differ at the last."""
    half = _URL_LENGTH // 2
    return url if len(url) <= _URL_LENGTH else f"{url[:half]}...{url[3 - half :]}"


def render_time(ms: int) -> str:
    for unit, size in (("h", 3_600_000), ("min", 60_000), ("s", 1000)):
        if ms >= size:
            return f"{ms / size:,.1f} {unit}"
    return f"{ms} ms"
