"""Finds a path's route, and removes the query parameters that the route ignores."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

from ..settings import Route
from .urls import join_query

NO_ROUTE = Route()


class Routes:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._numbered = (NO_ROUTE, *routes)
        self._ignoring = any(route.ignore_params for route in routes)
        patterns = "|".join(f"({_pattern(route)})" for route in routes)
        self._first = re.compile(patterns or "(?!)", re.DOTALL).match

    def match(self, path: str) -> Route:
        """The first route for a decoded path, or `NO_ROUTE`."""
        found = self._first(path)
        return self._numbered[found.lastindex or 0] if found else NO_ROUTE

    def without_ignored(self, resource: str) -> str:
        """A path and query as targets hold it.

        The guard ignores a trailing slash, so the routes of both spellings count.
        """
        if not self._ignoring or "?" not in resource:
            return resource
        path, _, query = resource.partition("?")
        bare = unquote(path).rstrip("/")
        globs = self.match(bare).ignore_params + self.match(bare + "/").ignore_params
        return join_query(path, without_params(query, globs))


def _pattern(route: Route) -> str:
    if route.exact is not None:
        return re.escape(unquote(route.exact)) + r"\Z"
    if route.prefix is not None:
        return re.escape(unquote(route.prefix))
    return ".*?" + re.escape(unquote(route.contains or ""))


@lru_cache(maxsize=256)
def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob) for glob in globs))


def without_params(query: str, globs: tuple[str, ...]) -> str:
    if not globs:
        return query
    ignored = _any_of(globs).match
    return "&".join(
        param for param in query.split("&") if not ignored(unquote_plus(param.partition("=")[0]))
    )
