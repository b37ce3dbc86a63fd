"""Who is looked up, and which of a URL's entries is theirs."""

from ..request.crawlers import Crawler
from ..request.encodings import accepts
from ..request.page import Page
from ..request.routes import NO_ROUTE
from ..request.variables import Variables
from ..request.variants import Variants
from ..settings import Settings
from .decisions import DISABLED, NO_ROUTE_MATCHES, ROUTE_NOT_CACHED, STAGING, Decision
from .entry import Entry


def is_crawl(crawler: Crawler | None, method: str, anonymous: bool) -> bool:
    """Only a crawl is ever answered, and only its response is ever stored."""
    return crawler is not None and anonymous and method in ("GET", "HEAD")


def bypass(settings: Settings, page: Page) -> Decision | None:
    """Why a crawl of this page is not looked up in the store, if it is not."""
    if page.route is NO_ROUTE:
        return NO_ROUTE_MATCHES
    if not settings.enabled:
        return DISABLED
    if not page.route.negative_cache:
        return ROUTE_NOT_CACHED
    return STAGING if page.sender.staging else None


def entry_for(
    entries: list[Entry], variants: Variants, request: Variables, page: Page, mobile: bool
) -> Entry | None:
    for entry in entries:
        if page.carrier or entry.vary:
            variant = variants.of(request, mobile, page.carrier, entry.vary)
        else:
            variant = page.sender.variants[mobile]
        if entry.variant == variant and (not entry.encoding or _can_decode(request, entry)):
            return entry
    return None


def _can_decode(request: Variables, entry: Entry) -> bool:
    return all(accepts(request, encoding) for encoding in entry.encoding.split(", "))
