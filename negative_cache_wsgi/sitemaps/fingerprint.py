"""Tells which settings an index was built for."""

from ..database.keys import text_key
from ..settings import Settings
from .locations import without_user

# Raise it when a release would index the same file differently: every file is then read again.
_INDEX_RULES = 2


def routes_fingerprint(settings: Settings) -> int:
    """Changes when a listed URL would be indexed differently."""
    if not any(route.ignore_params for route in settings.routes):
        return _INDEX_RULES
    routes = [(r.exact, r.prefix, r.contains, sorted(r.ignore_params)) for r in settings.routes]
    return text_key(ascii(routes), _INDEX_RULES)


def index_fingerprint(settings: Settings) -> int:
    locations = sorted({without_user(location) for location in settings.sitemaps or ()})
    return text_key(ascii(locations), routes_fingerprint(settings))
