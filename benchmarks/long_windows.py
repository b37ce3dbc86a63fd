"""What long windows add: old entries, audits, predictions, purges and restored histories."""

import time

from pymemcache.client.base import Client

from negative_cache_wsgi.rules.predictions import RUN_LENGTH

from . import workload
from .in_process import PER_ROUND, expecting, hit, kept_busy, serving, stored_by, unseen
from .timing import Contender, heading, race, row
from .workload import environ, new_paths, serve

DAY_S = 86_400
SITE = f"https://{workload.HOST}"


class Site:
    """A cache with a store, an index and a clock of its own."""

    def __init__(self, world, indexed, **more):
        self.ahead_s, self.memcached = 0, world.new_memcached()
        settings = world.apart(indexed, memcached=[self.memcached.address])
        settings |= {"max_fresh_ms": 90 * DAY_S * 1000, "fresh_growth": 1}
        settings |= {"sitemap_refresh_ms": 0, "audit_share": 0}
        self.cache = world.cache(settings, clock=lambda: time.time() + self.ahead_s, **more)
        self.cache.sync_sitemaps()

    def crawl(self, paths, then_days=0):
        serve(self.cache, map(environ, paths))
        self.ahead_s += then_days * DAY_S

    def long_dead(self, count):
        """Requests for pages that have been dead for five days, and were last confirmed one ago."""
        paths = new_paths(count)
        self.crawl(paths, then_days=4)
        self.crawl(paths, then_days=1)
        return [environ(path) for path in paths]

    def timed(self, inputs, check):
        def at_rest(count):
            made = inputs(count)
            self.cache.runtime.save()
            return made

        return Contender(kept_busy(self.cache, at_rest), serving(self.cache), check)


def under_bans(site):
    """Each entry predates the latest ban, so the list is searched. Its audit is drawn, and lost."""
    for number in range(1_000):
        site.cache.invalidate(f"/products/{'x' * (number % 40)}-{number}/")

    def inputs(count):
        requests = site.long_dead(count)
        site.cache.invalidate(new_paths(1, "/sale/")[0])
        return requests

    return site.timed(inputs, expecting("404", True))


def predicted(site, days):
    for _ in range(2):
        site.crawl(new_paths(RUN_LENGTH - 1, "/old-"), then_days=days)
        site.cache.runtime.books.save()

    def check(request, response):
        expecting("404", True)(request, response)
        assert "detail=predicted" in dict(response[0][1])["Cache-Status"]

    return site.timed(unseen("/old-"), check)


def restored(world, site):
    client, dead = Client(site.memcached.address), expecting("404", False)
    world.callback(client.close)

    def inputs(count):
        requests = site.long_dead(count)
        site.cache.runtime.save()
        client.flush_all(noreply=False)
        return requests

    def check(request, response):
        dead(request, response)
        runtime = site.cache.runtime
        history = runtime.records.read(runtime.pages.of_request(request)).record.history
        assert history.dead_at - history.dead_since >= 5 * DAY_S * 1000

    return site.timed(inputs, check)


def purged(site, has_entry):
    made = stored_by(site.cache) if has_entry else unseen("/products/")

    def check(_, had_entry):
        assert had_entry is has_entry

    return Contender(
        lambda count: [SITE + request["PATH_INFO"] for request in made(count)],
        lambda urls: [site.cache.purge(url) for url in urls],
        check,
    )


def long_windows(world):
    heading(f"Long windows on memcached and SQLite, with {world.urls // 10:,} listed URLs")
    indexed, dead = world.indexed(world.urls // 10), expecting("404", False)
    (route,) = indexed["routes"]
    everywhere = [route, {"prefix": "/", "negative_cache": True, "answer_unseen": True}]

    def site(**more):
        return Site(world, indexed, **more)

    audited, plain = site(audit_share=1), site()
    by_app = site(routes=everywhere, exists=lambda url: False)
    us = race(
        {
            "hit": hit(world, world.apart(indexed, memcached=[world.new_memcached().address])),
            "hit on an old entry, under a thousand bans": under_bans(site()),
            "prediction by section": predicted(site(routes=everywhere), days=8),
            "prediction by `exists`, which answers at once": predicted(by_app, days=0),
            "audit, with storing its 200 KB page": audited.timed(audited.long_dead, dead),
            "storing a 200 KB page": plain.timed(unseen("/products/old-"), dead),
            "the same, restoring its history": restored(world, site()),
            "purge of a URL with an entry": purged(site(), has_entry=True),
            "purge of a URL without one": purged(site(), has_entry=False),
        },
        PER_ROUND,
        rounds=7,
    )
    for name, each in us.items():
        row(name, f"{each:.0f} us", f"{each / us['hit']:.1f} hits")
