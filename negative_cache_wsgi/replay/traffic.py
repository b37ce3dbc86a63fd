"""Works out what each line of a log is to the cache: whose request, and for which page."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..request.crawlers import MAX_AGENT_LENGTH, Crawlers
from ..request.page import Page, Pages
from ..request.urls import is_file, unescape_octets, wide_form
from ..rules.clients import Scope, is_crawl
from ..settings import Settings
from .asks import Ask
from .logs import Line
from .spool import Role, Row, number_of

# For a log without hosts. No sitemap names it, so the guard matches by path.
_NO_HOST = "log.invalid"
_NO_ORIGIN = re.compile(rf"\Ahttps?://{re.escape(_NO_HOST)}(?=/)")
_ABSOLUTE = re.compile(r"(?is)(https?://[^/?]*)/?(.*)")


class Traffic:
    def __init__(self, settings: Settings, pages_only: bool) -> None:
        self._statuses, self._pages_only = settings.statuses, pages_only
        self._identify, self._pages = Crawlers(settings).identify, Pages(settings)
        self._bypass = Scope(replace(settings, enabled=True)).bypass
        self._is_service = bool(settings.page_url)
        self.first_ms = self.last_ms = 0

    def rows(self, lines: Iterable[Line]) -> Iterator[Row]:
        """Every request for a page that the cache looks up, and crawlers' other dead requests."""
        for line in lines:
            self.first_ms = min(self.first_ms or line.at, line.at)
            self.last_ms = max(self.last_ms, line.at)
            if line.from_edge and not line.from_shield:
                continue
            crawler = self._identify(line.agent[:MAX_AGENT_LENGTH])
            crawler = crawler if is_crawl(crawler, line.method, anonymous=True) else None
            dead_for = crawler.name if crawler and line.status in self._statuses else None
            page, is_vague = self._page(line.host, line.target)
            role = self._role(page, line, bool(dead_for))
            if role == "page" or dead_for:
                ask = Ask(line.at, line.status, line.method, crawler if line.anonymous else None)
                if page:
                    ask.rest_of_line, ask.altered = page.rest_of_line, page.altered
                place = (
                    (page.url, number_of(wide_form(page.resource))) if page else (line.target, 0)
                )
                yield Row(ask, *place, role, dead_for, is_vague, line.from_shield, line.request_id)

    def _role(self, page: Page | None, line: Line, is_dead: bool) -> Role:
        if line.from_edge:
            return "unseen"
        if page is None:
            return "passed"
        bypass = self._bypass(page)
        if self._pages_only and (bypass or is_file(page.resource)):
            return "file"
        return "passed" if bypass or (is_dead and not line.anonymous) else "page"

    def _page(self, host: str, target: str) -> tuple[Page | None, bool]:
        """The page, as the cache would work it out, and whether its scheme or host is a guess."""
        if target[:1] != "/":  # Some logs give the whole URL.
            absolute = _ABSOLUTE.match(target)
            if absolute is None:
                return None, True
            host, target = absolute[1], "/" + absolute[2]
        scheme, _, authority = host.rpartition("://")
        scheme = scheme or ("https" if authority.endswith(":443") else "")
        raw = target.encode().decode("latin-1")
        path, _, query = raw.partition("?")
        request = {
            "wsgi.url_scheme": scheme or "http",
            "HTTP_HOST": authority or _NO_HOST,
            "RAW_URI": raw,
            "PATH_INFO": unescape_octets(path) if "%" in path else path,
            "QUERY_STRING": query,
        }
        page = self._pages.of_request(request)
        # A prerender service is told the page's whole URL.
        return page, not (scheme and authority) and not self._is_service


def as_logged(url: str) -> str:
    return _NO_ORIGIN.sub("", url)
