"""Spares each test's site the work that would take several times as long as its story."""

from copy import copy
from functools import partial

from sqlalchemy import create_engine

from negative_cache_wsgi.database import access, schema
from negative_cache_wsgi.stores import embedded

from .site import Site


class _ByKindOfDatabase(dict):
    """SQLAlchemy files a compiled statement under the dialect's instance, one for each engine."""

    def get(self, key):
        return super().get((type(key[0]), *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((type(key[0]), *key[1:]), compiled)


def share_compiled_statements(patch):
    options = {"compiled_cache": _ByKindOfDatabase()}
    patch.setattr(access, "create_engine", partial(create_engine, execution_options=options))

    new_ring, unused_rings = embedded._Ring, {}

    def ring(database, *bounds):
        if (kind := (type(database.backend), *bounds)) not in unused_rings:
            unused_rings[kind] = new_ring(database, *bounds)
        return copy(unused_rings[kind])

    patch.setattr(embedded, "_Ring", ring)


def create_tables(folder, **settings):
    """Leaves a database that holds no site, to be copied."""
    site = Site(folder, sync=False, **settings)
    site.cache.runtime.database.change(schema.sites.delete())
    site.cache.runtime.database.close_idle()
    site.cache.close()
    return site.settings["database"]


def discard(site):
    """Closes it without saving its counters and histories, which nobody is left to read."""
    for runtime in site.cache._runtimes.values():
        runtime.metrics._saving.run_once = runtime.journal.flush = lambda: None
        runtime.histories.save = lambda: None
    site.cache.close()
