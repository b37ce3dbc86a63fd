"""Says whether a sitemap lists the page that a request may mean."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, bindparam, exists, or_, select, true, union_all

from ..database.access import Database, number
from ..database.keys import path_key, short_key
from ..database.schema import hosts, is_listed, sites, targets
from ..errors import StoreError
from ..request import urls
from ..request.page import SERVICE_PARAMS, Page
from ..request.routes import Routes, without_params
from ..rules.decisions import GuardSays
from ..settings import Settings
from .hosts import www_twin
from .memory import ListedKeys
from .schedule import index_fingerprint, oldest_trusted

_MAX_READINGS = 32
_NO_MATCH, _PATH_MATCHES, _NOT_LOADED = range(3)
_ANY_HOST = ""


class Guard:
    def __init__(
        self, settings: Settings, routes: Routes, database: Database, now: Callable[[], int]
    ) -> None:
        self._settings, self._routes, self._site, self._now = settings, routes, database.site, now
        self._database = database
        self._any_target = settings.skip_targets == "any"
        site = number(database.site)
        on_path = exists(targets.c.id).where(targets.c.path_key == bindparam("path"))
        self._is_loaded = sites.c.loaded == number(index_fingerprint(settings))
        is_current = exists().where(
            sites.c.id == site, self._is_loaded, sites.c.refreshed_at >= bindparam("oldest")
        )
        self.listed_keys = ListedKeys(database, self._is_open)
        guarded = on_path if self._any_target else on_path.where(is_listed)
        # The one indexed read that clears an ordinary URL, by giving no row.
        probe: Any = select(number(_PATH_MATCHES)).where(guarded)
        if settings.sitemaps:
            probe = union_all(probe, select(number(_NOT_LOADED)).where(~is_current))
            self._probe_sql = database.sql(probe, "path", "oldest")
        else:
            self._probe_sql = database.sql(probe, "path")
        any_host = exists().where(hosts.c.site == site)
        named = any_host.where(hosts.c.host_key == bindparam("host"), ~hosts.c.is_local)
        on_host = on_path.where(
            or_(
                targets.c.host_key == bindparam("host"),
                targets.c.host_key == bindparam("twin"),
                any_host.where(hosts.c.host_key == targets.c.host_key, hosts.c.is_local).correlate(
                    targets
                ),
            )
        )
        details = select(named, on_path.where(is_listed), on_host.where(is_listed), on_host)
        self._details_sql = database.sql(details, "host", "path", *("path", "host", "twin") * 2)

    def check(self, page: Page) -> GuardSays:
        try:
            says = self._check(page, page.host, page.resource)
            if says != "clear" or not _may_have_other_readings(page):
                return says
            return self._check_other_readings(page)
        except StoreError:
            return "error"

    def is_loaded(self) -> bool:
        """Raises StoreError if the index cannot be read."""
        self._database.recover()
        return self._probe(0) != _NOT_LOADED

    def _check(self, page: Page, host: str, resource: str) -> GuardSays:
        key = path_key(self._site, self._routes.without_ignored(resource))
        if self.listed_keys.lack(key):
            return "clear"
        found = self._probe(key)
        # A verdict or a crawl adds a target at any time, and cannot wait for copies as a walk does.
        if found == _NO_MATCH and not self._any_target:
            self.listed_keys.note_read()
        if found != _PATH_MATCHES:
            return "clear" if found == _NO_MATCH else "error"
        named, listed_on_any_host, listed, is_target = self._details(key, host)
        if not named or page.facts.forwarded_host not in (None, host):
            listed, is_target = listed_on_any_host, True
        return "listed" if listed else "target" if self._any_target and is_target else "clear"

    def _check_other_readings(self, page: Page) -> GuardSays:
        readings = list(islice(_other_readings(page), _MAX_READINGS + 1))
        if len(readings) > _MAX_READINGS:
            return "error"
        for host, resource in set(readings):
            path, _, query = resource.partition("?")
            bare = urls.join_query(path, without_params(query, page.route.ignore_params))
            for spelling in {resource, bare, urls.hashbang_reading(resource) or bare}:
                if (host, spelling) == (page.host, page.resource):
                    continue
                if (says := self._check(page, host, spelling)) != "clear":
                    return says
        return "clear"

    def _is_open(self) -> ColumnElement[bool]:
        is_recent = sites.c.refreshed_at >= oldest_trusted(self._settings, self._now())
        return self._is_loaded & is_recent if self._settings.sitemaps else true()

    def _probe(self, key: int) -> int:
        settings = self._settings
        values = (key, oldest_trusted(settings, self._now())) if settings.sitemaps else (key,)
        rows = self._database.query(self._probe_sql, values)
        return max(rows)[0] if rows else _NO_MATCH

    def _details(self, path: int, name: str) -> Any:
        host, twin = short_key(name), short_key(www_twin(name))
        (row,) = self._database.query(self._details_sql, (host, path, *(path, host, twin) * 2))
        return row


def _may_have_other_readings(page: Page) -> bool:
    """Each takes a ":", "?" or "#", however it is escaped, or a path that a proxy has changed."""
    resource, facts = page.resource, page.facts
    if ":" in resource or "%3" in resource or "%25" in resource or "%23" in resource:
        return True
    rewritten = page.rest_of_line[:1] == "/" or facts.forwarded_prefix or facts.original_urls
    return bool(rewritten or page.readings)


def _other_readings(page: Page) -> Iterator[tuple[str, str]]:
    """The hosts, paths and queries that a proxy or a prerender service may take a request for."""
    query = page.resource.partition("?")[2]
    yield from ((page.host, reading) for reading in page.readings)
    resources = [page.resource]
    if (own := without_params(query, SERVICE_PARAMS)) != query:
        resources.append(urls.join_query(page.resource.partition("?")[0], own))
    if page.rest_of_line.startswith("/"):
        resources.append(urls.join_query(page.rest_of_line, query))
    if "%3F" in page.resource:
        resources.append(page.resource.replace("%3F", "?", 1))
    if prefix := page.facts.forwarded_prefix[: urls.MAX_URL_LENGTH]:
        resources.append(urls.normalise_escapes("/" + prefix.strip("/")) + page.resource)
    for original in page.facts.original_urls:
        resources.append(urls.normalise_escapes(original[: urls.MAX_URL_LENGTH]))
    for resource in resources:
        yield page.host if resource is page.resource else _ANY_HOST, resource
        for url in urls.embedded_urls(resource):
            try:
                yield urls.split_url(url)[1:]
            except ValueError:
                yield _ANY_HOST, "/" + url.partition("://")[2].partition("/")[2]
