"""Who is looked up, and which of a URL's entries is theirs."""

import re
from pathlib import PurePath

from ..request.crawlers import Crawler
from ..request.encodings import accepts
from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..request.urls import escape_path, in_order, split_url
from ..request.variables import Variables
from ..request.variants import Variants
from ..settings import Settings
from .decisions import DISABLED, NEVER_STORED, NO_ROUTE_MATCHES, ROUTE_NOT_CACHED, STAGING, Decision
from .entry import Entry

# Their readers ask about now, and act on the answer for the whole site.
_NEVER_STORED = (r"/robots\.txt(?:\?|\Z)", r"/\.well-known(?:[/?]|\Z)")


def is_crawl(crawler: Crawler | None, method: str, anonymous: bool) -> bool:
    """Only a crawl is ever answered, and only its response is ever stored."""
    return crawler is not None and anonymous and method in ("GET", "HEAD")


def shows_page(method: str) -> bool:
    """Whether a 2xx or 3xx to a request that is no crawl suggests that its page is there."""
    return method not in ("OPTIONS", "TRACE", "CONNECT")


def is_write(method: str) -> bool:
    return method not in ("GET", "HEAD")


class Scope:
    """The pages that are looked up in the store."""

    def __init__(self, settings: Settings) -> None:
        self._enabled = settings.enabled
        sitemaps = map(_sitemap_pattern, settings.sitemaps or ())
        self._is_never_stored = re.compile("|".join([*_NEVER_STORED, *sitemaps])).match

    def bypass(self, page: Page) -> Decision | None:
        """Why this page is not, if it is not."""
        if page.route is NO_ROUTE:
            return NO_ROUTE_MATCHES
        if not self._enabled:
            return DISABLED
        if not page.route.negative_cache:
            return ROUTE_NOT_CACHED
        if self._is_never_stored(page.resource):
            return NEVER_STORED
        return STAGING if page.facts.staging else None


def _sitemap_pattern(location: str) -> str:
    try:
        resource = split_url(location)[2]
    except ValueError:
        resource = escape_path("/" + PurePath(location).name.encode().decode("latin-1"))
    path, _, query = resource.partition("?")
    # A script such as /index.php?route=sitemap serves other pages too.
    return re.escape(path) + (rf"(?:\?{re.escape(query)})?\Z" if query else r"(?:\?|\Z)")


def variant_of(
    variants: Variants, request: Variables, page: Page, mobile: bool, vary: tuple[str, ...]
) -> bytes:
    # Every order of a query's parameters shares one record, but not one entry.
    order = "" if in_order(page.resource) == page.resource else page.resource
    if page.rest_of_line or vary or page.altered or order:
        return variants.of(
            request, mobile, page.rest_of_line + order + " altered" * page.altered, vary
        )
    return page.facts.variants[mobile]


def entry_for(
    entries: list[Entry], variants: Variants, request: Variables, page: Page, mobile: bool
) -> Entry | None:
    for entry in entries:
        variant = variant_of(variants, request, page, mobile, entry.vary)
        if entry.variant == variant and (not entry.encoding or _can_decode(request, entry)):
            return entry
    return None


def _can_decode(request: Variables, entry: Entry) -> bool:
    return all(accepts(request, encoding) for encoding in entry.encoding.split(", "))
