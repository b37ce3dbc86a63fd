"""The URLs in one file: as they are written, and as rows of the listing."""

import contextlib
import re
from typing import NamedTuple
from urllib.parse import urljoin

from ..database.keys import target_keys
from ..errors import SitemapError
from ..request.routes import Routes
from ..request.urls import split_url
from ..support.redaction import redact
from .hosts import on_unknown_host, with_one_scheme
from .listing import Listed
from .locations import is_remote, resolve, without_user

MAX_FILES = 100_000

_BETWEEN_MARKUP = re.compile(r'[^<>"]+')

# A URL's origin, host, and path and query.
Parts = tuple[str, str, str]


class Batch(NamedTuple):
    """The URLs in one stretch of a file, as written: they may be relative, and may repeat."""

    pages: list[str]
    children: list[str]
    strays: list[str]  # sitemaps that are named where only pages belong


def excerpt(content: bytes) -> str:
    """The start of a line or a tag, fit for a message: short, quoted, and without secrets."""
    text = content[:2000].decode(errors="replace")
    return f"'{_BETWEEN_MARKUP.sub(lambda found: redact(found[0]), text)[:80]}'"


class Contents:
    def __init__(self, site: int, routes: Routes, file_id: int, location: str, url: str) -> None:
        """`url` is where the file was found, after any redirects."""
        self._site, self._routes, self._file_id, self._location = site, routes, file_id, location
        self._base = without_user(url).partition("?")[0] if is_remote(location) else None
        self.named = self.pages = 0
        self.hosts: set[str] = set()
        self.children: dict[str, None] = {}
        self.warning: str | None = None

    def take(self, batch: Batch) -> list[Listed]:
        rows, without_ignored = [], self._routes.without_ignored
        for url in batch.pages:
            for origin, host, resource in self._readings(url):
                keys = target_keys(self._site, origin, host, without_ignored(resource))
                rows.append((*keys, self._file_id))
                self.hosts.add(host)
        self.named, self.pages = self.named + len(batch.pages), self.pages + len(rows)
        for child in batch.children:
            self.children[resolve(child, self._base, self._location)] = None
        if len(self.children) > MAX_FILES:
            raise SitemapError(f"names more than {MAX_FILES:,} sitemaps")
        if batch.strays and not self.warning:
            self.warning = (
                f"is a <urlset> that names sitemaps, such as {redact(batch.strays[0])[:200]}. "
                "Their URLs are not guarded. Name them in a <sitemapindex>, or in 'sitemaps'"
            )
        return rows

    def _readings(self, url: str) -> list[Parts]:
        if "#!" in url:
            # The page that loads it has to answer too.
            return self._pages(url) + self._pages(url.partition("#")[0])
        return self._pages(url)

    def _pages(self, url: str) -> list[Parts]:
        if (found := _split(url)) and found[0][1] not in ("http", "https"):
            return found
        url = with_one_scheme(url)
        if found := _split(url):
            return found
        if self._base is None and "://" not in url:
            raise SitemapError(f"lists '{redact(url)[:200]}', which is not an absolute URL")
        if self._base and not is_remote(url):
            with contextlib.suppress(ValueError):
                found = _split(urljoin(self._base, url))
        return found + _split(on_unknown_host(url) or "")


def _split(url: str) -> list[Parts]:
    try:
        return [split_url(url)]
    except ValueError:
        return []  # No request that the cache looks up has such a URL.
