"""Tells which settings an index was built for."""

from ..database.keys import text_key
from ..settings import Settings


def routes_fingerprint(settings: Settings) -> int:
    """Changes when a listed URL would be indexed differently."""
    if not any(route.ignore_params for route in settings.routes):
        return 0
    routes = [(r.exact, r.prefix, r.contains, sorted(r.ignore_params)) for r in settings.routes]
    return text_key(ascii(routes))


def index_fingerprint(settings: Settings) -> int:
    return text_key(ascii(sorted(set(settings.sitemaps or ()))), routes_fingerprint(settings))
