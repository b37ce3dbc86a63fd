"""Works out which page a log's host and target mean, as the cache does for a request."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from ..request.page import Pages
from ..request.urls import unescape_octets
from ..rules.clients import Scope
from ..settings import Settings
from .files import is_file

# For a log without hosts. No sitemap names it, so the guard matches by path.
_NO_HOST = "log.invalid"
_NO_ORIGIN = re.compile(rf"https?://{re.escape(_NO_HOST)}(?=/)")
_ABSOLUTE = re.compile(r"(?is)(https?://[^/?]*)/?(.*)")
_REMEMBERED = 8192
_LONG_TARGET = 512


class Place(NamedTuple):
    url: str = ""  # empty if the cache would not look it up
    carrier: str = ""
    altered: bool = False
    is_file: bool = False


class Places:
    def __init__(self, settings: Settings, pages_only: bool) -> None:
        self._bypass = Scope(replace(settings, enabled=True)).bypass
        self._pages, self._pages_only = Pages(settings), pages_only
        self._remembered = lru_cache(_REMEMBERED)(self._place)

    def of(self, host: str, target: str) -> Place:
        return (self._remembered if len(target) < _LONG_TARGET else self._place)(host, target)

    def is_cached(self, path: str) -> bool:
        """By its route alone, which is quick."""
        is_page = not (self._pages_only and is_file(path))
        return is_page and self._pages.routes.match(path).negative_cache

    def _place(self, host: str, target: str) -> Place:
        if target[:1] != "/":
            host, target = _split_absolute(target)
        scheme, _, authority = host.rpartition("://")
        raw = target if target.isascii() else target.encode().decode("latin-1")
        path, _, query = raw.partition("?")
        page = path and self._pages.of_request(
            {
                "wsgi.url_scheme": scheme or ("https" if host[-4:] == ":443" else "http"),
                "HTTP_HOST": authority or _NO_HOST,
                "RAW_URI": raw,
                "PATH_INFO": unescape_octets(path) if "%" in path else path,
                "QUERY_STRING": query,
            }
        )
        if not page:
            return Place()
        bypass = self._bypass(page)
        if self._pages_only and (bypass or is_file(page.resource)):
            return Place(page.url, is_file=True)
        return Place() if bypass else Place(page.url, page.carrier, page.altered)


def has_host(url: str) -> bool:
    return not _NO_ORIGIN.match(url)


def as_logged(url: str) -> str:
    made_up = _NO_ORIGIN.match(url)
    return url[made_up.end() :] if made_up else url


def path_of(target: str) -> str:
    """The same for all spellings of a page."""
    path = (target if target[:1] == "/" else _split_absolute(target)[1]).partition("?")[0]
    return unquote(path) if "%" in path else path


def _split_absolute(target: str) -> tuple[str, str]:
    """Some logs give the whole URL. Both parts are empty for a target such as "*"."""
    absolute = _ABSOLUTE.match(target)
    return (absolute[1], "/" + absolute[2]) if absolute else ("", "")
