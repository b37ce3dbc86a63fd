"""Works out which page a request means."""

import re
from collections.abc import Callable
from urllib.parse import unquote, unquote_plus

from msgspec import Struct
from msgspec.structs import replace

from ..settings import Route, Settings
from . import urls
from .header_facts import HeaderFacts, HeaderReader
from .routes import NO_ROUTE, Routes, without_params
from .variables import Variables
from .variants import Variants

_URL_IN_PATH = re.compile(r"(?is)(.*?/)(https?)(?::|%3A)(?:/|%2F){1,2}")
# What `of_url` would discard: a fragment, outer white space, a user and password.
_READ_OTHERWISE = re.compile(r"#|^\s|\s\Z|^[^/]*//[^/?]*@")
# Rendertron's options. It takes them from the query that follows the page's URL.
SERVICE_PARAMS = ("mobile", "refreshCache", "timezoneId", "wc-inject-shadydom")


class Page(Struct, gc=False):
    """A page's URL in narrow form, without the parameters that its route ignores."""

    origin: str
    host: str
    resource: str  # path and query
    route: Route
    # Whatever else in the request line could change the origin's answer, such as the
    # endpoint of a prerender service. An entry answers only requests that agree on it.
    rest_of_line: str = ""
    facts: HeaderFacts = HeaderFacts()
    # The origin sees something that the URL here leaves out: an ignored parameter, a bare "?",
    # another spelling of an escape, or a wish for another type than HTML. Its 404 then says nothing
    # about the plain URL.
    altered: bool = False
    # Other paths and queries that a prerender service may take the request for.
    readings: tuple[str, ...] = ()

    @property
    def url(self) -> str:
        return self.origin + self.resource


def request_path(request: Variables, decoded: str) -> tuple[str, str, bool]:
    """The escaped path that the app sees, the one that was sent if that is another, and whether
    it was sent in another spelling.

    Only the raw request line tells `%2F` from `/`, and not every server passes it on.
    """
    line = request.get("RAW_URI") or request.get("REQUEST_URI") or decoded
    raw, mark, query = line.partition("?")
    bare_mark = mark == "?" and not query
    if raw == decoded and urls.is_plain_path(raw):
        return raw, "", bare_mark
    if raw != decoded and urls.unescape_octets(raw) == decoded:
        path = urls.normalise_escapes(raw)
        return path, "", bare_mark or path != raw
    sent = "" if raw == decoded else urls.normalise_escapes(raw)
    return urls.escape_path(decoded), sent, bare_mark


def decoded_path(request: Variables) -> str:
    return request.get("SCRIPT_NAME", "") + request.get("PATH_INFO", "") or "/"


def origins_behind_proxies(page: Page) -> list[str]:
    """A page's own origin, and then what a proxy may make of it: another scheme, or no port."""
    authority = page.origin.partition("://")[2]
    origins = [f"{scheme}://{at}" for at in (authority, page.host) for scheme in ("http", "https")]
    if page.origin == f"https://{page.host}":
        origins.append(f"http://{authority}:443")
    return list(dict.fromkeys([page.origin, *origins]))


class Pages:
    def __init__(self, settings: Settings) -> None:
        self.routes = Routes(settings.routes)
        self.variants = Variants(settings)
        self._header_reader = HeaderReader(settings, self.variants)
        self._page_url = settings.page_url
        # The app need not check X-Forwarded-Host, and the worker would render what it named.
        self._undiscovering = {it: replace(it, discover_targets=False) for it in settings.routes}
        # None for a page that is on no route, unless it is given `anywhere=True`.
        self.of_request: Callable[..., Page | None] = (
            self._carried if settings.page_url else self._requested
        )

    def of_url(self, url: str) -> Page:
        """Raises ValueError unless `url` is an absolute http(s) URL."""
        origin, host, resource = urls.split_url(url)
        path, _, query = resource.partition("?")
        route = self.routes.match(unquote(path))
        kept = without_params(query, route.ignore_params)
        respelt = url != origin + resource and urls.is_respelt(url.partition("#")[0])
        altered = respelt or kept != query
        return Page(origin, host, urls.join_query(path, kept), route, altered=altered)

    def spellings(self, url: str, twins: bool = True) -> list[Page]:
        """The pages as which a server may have stored the one at `url`.

        Some servers hide how a path was escaped, and apps serve a page at its twins too.
        """
        page = self.of_url(url)
        path, _, query = page.resource.partition("?")
        paths = {path, urls.escape_path(urls.unescape_octets(path))}
        queries = {query, query.replace("%2A", "*")}
        resources = {urls.join_query(spelling, q) for spelling in paths for q in queries}
        if self._page_url == "path":
            # Sent as it is, a page's own %3F or %25 reads as the sender's.
            resources |= {self._in_path(f"/{page.origin}{p}", query)[0].resource for p in paths}
        resources |= urls.hashbang_spellings(page.resource)
        if twins:
            resources = {twin for resource in resources for twin in urls.twins(resource)}
        return [
            Page(origin, page.host, each, self.routes.match(unquote(each.partition("?")[0])))
            for each in resources
            for origin in origins_behind_proxies(page)
        ]

    def _requested(self, request: Variables, anywhere: bool = False) -> Page | None:
        path = decoded_path(request)
        route = self.routes.match(urls.octets_to_text(path))
        return None if route is NO_ROUTE and not anywhere else self._as_sent(request, path, route)

    def _as_sent(self, request: Variables, path: str, route: Route) -> Page | None:
        facts = self._header_reader.of(request)
        resource, sent, altered = request_path(request, path)
        if query := request.get("QUERY_STRING"):
            kept = without_params(urls.normalise_escapes(query), route.ignore_params)
            resource, altered = urls.join_query(resource, kept), altered or kept != query
        if not facts.origin or resource[0] != "/" or len(resource) > urls.MAX_URL_LENGTH:
            return None
        altered = altered or not facts.wants_html
        if facts.moved and route.discover_targets:
            route = self._undiscovering[route]
        return Page(facts.origin, facts.host, resource, route, sent, facts, altered)

    def _carried(self, request: Variables, anywhere: bool = False) -> Page | None:
        outer = self._as_sent(request, decoded_path(request), NO_ROUTE)
        if outer is None:
            return None
        path, _, query = outer.resource.partition("?")
        try:
            if callable(self._page_url):
                page, rest_of_line = self._named(self._page_url(request) or "", path, query)
            elif self._page_url == "path":
                page, rest_of_line = self._in_path(path, query)
            else:
                page, rest_of_line = self._in_query(path, query)
        except ValueError:
            return None
        page.rest_of_line = f"{outer.origin} {rest_of_line} {outer.rest_of_line}"
        page.facts = outer.facts
        page.altered |= outer.altered
        return None if page.route is NO_ROUTE and not anywhere else page

    def _in_path(self, path: str, query: str) -> tuple[Page, str]:
        match = _URL_IN_PATH.match(path)
        if match is None:
            raise ValueError("no URL in the path")
        rest = path[match.end() :]
        # Senders that escape the URL escape all of it once; the others send it as it is.
        wholly_escaped = "%" in match[0][len(match[1]) :]
        escaped = wholly_escaped or "%3F" in rest or "%25" in rest
        unescaped = urls.unescape_octets(rest) if escaped else rest
        inner = urls.normalise_escapes(unescaped) if escaped else rest

        def with_query(params: str) -> Page:
            mark = "&" if "?" in inner else "?"
            return self.of_url(f"{match[2]}://{inner}{mark + params if params else ''}")

        # A sender that escapes the whole URL escapes its query too, so what follows is an option.
        own = "" if wholly_escaped else without_params(query, SERVICE_PARAMS)
        page, options = with_query(own), ""
        page.altered |= unescaped != inner and urls.is_respelt(unescaped)
        if own != query:
            page.readings = (with_query(query).resource,)
            # All of the query, since an option's place in it may count.
            options = "?" + without_params(query, page.route.ignore_params)
            page.altered |= options != "?" + query
        if own and "?" in inner:
            page.readings += (with_query("").resource,)
        sent_path, escaped_query, _ = rest.partition("%3F")
        # Without an escape, the path was sent as the page has it.
        spelling = sent_path if "%" in sent_path or not sent_path else "/"
        return page, f"{match[0]}{spelling}{escaped_query}{options}"

    def _in_query(self, path: str, query: str) -> tuple[Page, str]:
        name = str(self._page_url).removeprefix("query:") + "="
        params = query.split("&")
        # Unpacking refuses a repeated parameter: frameworks differ on which one counts.
        (value,) = (param[len(name) :] for param in params if param.startswith(name))
        return self._named(unquote_plus(value, errors="strict"), path, query)

    def _named(self, url: str, path: str, query: str) -> tuple[Page, str]:
        """With the rest of the request line."""
        if _READ_OTHERWISE.search(url):
            raise ValueError("the service may take the URL for another page")
        page = self.of_url(url)
        params = query.split("&")
        others = "&".join(
            param.partition("=")[0] if unquote_plus(param.partition("=")[2]) == url else param
            for param in params
        )
        kept = without_params(others, page.route.ignore_params)
        page.altered |= kept != others
        return page, urls.join_query(path, kept)
