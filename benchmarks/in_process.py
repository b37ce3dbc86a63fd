"""Requests in one process: hits against Flask-Caching and a bare get, and what the rest cost."""

import gzip
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from pymemcache.client.base import Client

from tests.support.site import BROWSER

from . import apps, workload
from .timing import Contender, heading, race, row
from .workload import environ, new_paths, serve

PER_ROUND = 200
_gunzip = lru_cache(maxsize=4)(gzip.decompress)


def expecting(status, from_storage):
    def check(request, response):
        (status_line, headers), body = response
        headers, path = dict(headers), request["PATH_INFO"]
        assert status_line.startswith(status), status_line
        assert ("Cache-Status" in headers) is from_storage, path
        content = _gunzip(body) if headers.get("Content-Encoding") == "gzip" else body
        assert content == (workload.dead_page(path) if status == "404" else b"live")

    return check


def stored_by(writer, prefix="/products/old-", **request):
    """Requests for URLs that `writer` has just stored, and that no other worker has seen."""

    def inputs(count):
        paths = new_paths(count, prefix)
        serve(writer, [environ(path, **request) for path in paths])
        return [environ(path, **request) for path in paths]

    return inputs


def unseen(prefix, **request):
    return lambda count: [environ(path, **request) for path in new_paths(count, prefix)]


def serving(app):
    return lambda environs: serve(app, environs)


def kept_busy(cache, inputs):
    """As under steady traffic, the worker has its copy of the listing and a lease on it."""
    guard, page = cache.runtime.guard, cache.runtime.pages.of_url(f"https://{workload.HOST}/none")
    is_copied = False

    def after_traffic(count):
        nonlocal is_copied
        made = inputs(count)
        if is_copied:  # Others have had their turns, so the lease would be renewed only later.
            for _ in range(10):
                guard.check(page)
            guard.listed_keys.job.run_once()
        while not guard.listed_keys.lack(0):
            for _ in range(100):
                guard.check(page)
            time.sleep(0.01)
        is_copied = True
        return made

    return after_traffic


def hit(world, settings, cache=None, app=None, prefix="/products/old-", **request):
    cache = cache or world.cache(settings)
    inputs = kept_busy(cache, stored_by(world.cache(settings), prefix, **request))
    return Contender(inputs, serving(app or cache), expecting("404", True))


def flask_caching_hit(world, gzipped=True, redis=None):
    app = apps.flask_caching(world.memcached.address, gzipped, redis)

    def run(environs):
        renders = app.renders
        responses = serve(app, environs)
        assert app.renders == renders
        return responses

    return Contender(stored_by(app), run, expecting("404", False))


def bare_get(world):
    client = Client(world.memcached.address, no_delay=True, default_noreply=False)
    world.callback(client.close)

    def inputs(count):
        keys = [path.encode() for path in new_paths(count)]
        client.set_many(dict.fromkeys(keys, b"x" * 200))
        return keys

    def check(_, value):
        assert value == b"x" * 200

    return Contender(inputs, lambda keys: [client.get(key) for key in keys], check)


def own_body_hit(world):
    """Each body is new to the worker, as when there are more of them than it can hold."""
    return hit(world, world.settings, prefix="/products/old-own-")


def reads_alone(world, settings):
    """The store's read and the guard's, with no request taken apart and no rule applied."""
    cache = world.cache(settings)
    runtime, stored = cache.runtime, kept_busy(cache, stored_by(world.cache(settings)))

    def check(_, found):
        reading, guard = found
        assert reading.record.entries and guard == "clear"

    return Contender(
        lambda count: [runtime.pages.of_request(each) for each in stored(count)],
        lambda pages: [(runtime.records.read(page), runtime.guard.check(page)) for page in pages],
        check,
    )


def background_of_hits(world):
    """What other threads do later for each hit: the counters, StatsD and the pages' tallies."""
    cache = world.cache(world.settings)
    runtime, stored = cache.runtime, stored_by(world.cache(world.settings))

    def inputs(count):
        requests = stored(count)
        sum_up([])
        return list(serve(cache, requests))

    def sum_up(responses):
        runtime.metrics.send()
        runtime.journal.drain()
        return responses

    return Contender(inputs, sum_up, lambda *_: None)


def hits(world):
    heading(f"Hits in one process: a 200 KB page, {world.urls:,} listed URLs, metrics on")
    settings = world.settings
    us = race(
        {
            "peer": flask_caching_hit(world),
            "plain peer": flask_caching_hit(world, gzipped=False),
            "redis peer": flask_caching_hit(world, redis=world.redis_settings["redis"]),
            "redis": hit(world, world.redis_settings),
            "get": bare_get(world),
            "hit": hit(world, settings),
            "postgresql": hit(world, world.postgresql_settings),
            "embedded": hit(world, world.embedded_settings),
            "plain": hit(world, settings, encoding="identity"),
            "reads": reads_alone(world, settings),
            "own": own_body_hit(world),
            "background": background_of_hits(world),
        },
        PER_ROUND,
    )
    row("bare memcached get", f"{us['get']:.1f} us")
    row("Flask-Caching hit; not gzipped", f"{us['peer']:.0f}; {us['plain peer']:.0f} us")
    for name, work, peer in [
        ("hit", "hit on memcached", "peer"),
        ("redis", "hit on Redis, against Flask-Caching on Redis", "redis peer"),
        ("postgresql", "hit on memcached, with the guard on PostgreSQL", "peer"),
        ("embedded", "hit on the embedded store", "peer"),
        ("plain", "hit for a client without gzip", "plain peer"),
        ("own", "hit with a body of its own", "peer"),
        ("reads", "its reads alone, on memcached", "peer"),
    ]:
        row(work, f"{us[name]:.1f} us", ratios(us, name, peer))
    row("later, in the background, for each hit", f"{us['background']:.1f} us")


def ratios(us, name, peer="peer"):
    return f"{us[peer] / us[name]:.1f}x Flask-Caching, {us[name] / us['get']:.2f} bare gets"


def after_a_walk(world):
    """Until a worker has copied the listing anew, it asks the database. So does a quiet one."""
    heading(f"The first {PER_ROUND} hits on memcached after a walk that listed a new URL")
    numbers = itertools.count(world.urls)

    def first_hits(settings):
        usual, walker = hit(world, settings), world.cache(settings)
        sitemap = Path(settings["sitemaps"][0]).with_name("0.xml")
        as_it_was = sitemap.read_text()

        def inputs(count):
            requests, new = usual.inputs(count), workload.listed_url(next(numbers))
            sitemap.write_text(as_it_was.replace("<url>", f"<url><loc>{new}</loc></url><url>", 1))
            walker.sync_sitemaps()
            assert walker.targets.get(new)
            return requests

        return usual._replace(inputs=inputs)

    contenders = {"SQLite": world.settings, "PostgreSQL": world.postgresql_settings}
    contenders = {name: first_hits(settings) for name, settings in contenders.items()}
    us = race(
        {**contenders, "peer": flask_caching_hit(world), "get": bare_get(world)}, PER_ROUND, 5
    )
    for name in contenders:
        row(f"with the guard on {name}", f"{us[name]:.1f} us", ratios(us, name))


def passing(world):
    heading("Added to traffic that is not cached")
    cache, live = world.cache(world.settings), expecting("200", False)

    numbers = itertools.count()

    def listed(count):
        return [
            environ(f"/products/{workload.slug(next(numbers) % world.urls)}") for _ in range(count)
        ]

    def look_for_gone_targets(pages):
        live_pages = cache.runtime.live_pages
        added = [live_pages.add(page, "traffic", False) for page in pages]
        live_pages.drain()
        return added

    def visits(count):
        cache.runtime.engine.doubts.drain()
        return unseen("/products/", agent=BROWSER)(count)

    def with_doubts(environs):
        responses = serve(cache, environs)
        cache.runtime.engine.doubts.drain()
        return responses

    def still_active(page, _):
        assert not cache.targets.get(page.url).reopened

    def pages(count):
        return [cache.runtime.pages.of_request(each) for each in listed(count)]

    us = race(
        {
            "app": Contender(unseen("/products/"), serving(workload.shop), live),
            "get": bare_get(world),
            "browser": Contender(unseen("/products/", agent=BROWSER), serving(cache), live),
            "doubt": Contender(visits, with_doubts, live),
            "no route": Contender(unseen("/about/"), serving(cache), live),
            "200": Contender(unseen("/products/"), serving(cache), live),
            "200 again": Contender(stored_by(cache, "/products/"), serving(cache), live),
            "200 on Redis": Contender(
                unseen("/products/"), serving(world.cache(world.redis_settings)), live
            ),
            "reopening": Contender(pages, look_for_gone_targets, still_active),
        },
        PER_ROUND,
    )
    row("a browser's request", f"{us['browser'] - us['app']:.2f} us")
    row("the same, with its doubt's background lookup", f"{us['doubt'] - us['app']:.1f} us")
    row("a crawler's request on no route", f"{us['no route'] - us['app']:.2f} us")
    for name, work in [
        ("200", "a crawler's 200, for a URL not seen before"),
        ("200 again", "the same, for a URL that was crawled today"),
        ("200 on Redis", "a crawler's 200 on Redis, for a URL not seen before"),
    ]:
        added = us[name] - us["app"]
        row(work, f"{added:.1f} us", f"{added / us['get']:.2f} bare gets")
    row(
        "reopening's share, with its background lookup",
        f"{us['reopening']:.1f} us",
    )


def other_requests(world):
    heading("Other requests, each against a hit on memcached")
    settings, dead = world.settings, expecting("404", False)
    nodes = world.apart(memcached=[world.new_memcached().address for _ in range(3)])
    all_on_postgresql = world.indexed(world.urls, world.postgresql.new_database())
    flask_app, flask_cache = apps.through_flask(settings)
    django_cache = apps.through_django(settings)
    world.callback(flask_cache.close)
    world.callback(django_cache.close)
    # A clock that is ahead moves its store's clock on.
    ahead = world.apart(memcached=[world.new_memcached().address])
    later = world.cache(
        ahead,
        clock=lambda: time.time() + 7200,
        max_concurrent_checks=PER_ROUND,
        sitemap_refresh_ms=0,
    )
    dry = world.cache(settings, dry_run=True)
    threaded, pool = world.cache(settings), world.enter_context(ThreadPoolExecutor(8))

    def stale(environs):
        responses = serve(later, environs)
        later.runtime.rechecks.wait(60)
        return responses

    def in_threads(environs):
        share = len(environs) // 8
        shares = [environs[start : start + share] for start in range(0, len(environs), share)]
        return [response for some in pool.map(serving(threaded), shares) for response in some]

    def storing(prefix, settings=settings):
        cache = world.cache(settings)
        return Contender(kept_busy(cache, unseen(prefix)), serving(cache), dead)

    def among(*prefixes):
        def inputs(count):
            paths = [new_paths(1, shuffling.choice(prefixes))[0] for _ in range(count)]
            serve(writer, [environ(path) for path in paths])
            return [environ(path) for path in paths]

        return plain._replace(inputs=kept_busy(reader, inputs))

    reader, writer, shuffling = world.cache(settings), world.cache(settings), random.Random(0)
    plain = hit(world, settings, reader)
    us = race(
        {
            "hit": plain,
            "hit, 2 KB page": hit(world, settings, prefix="/products/old-small-"),
            "hit, 1 MB page": hit(world, settings, prefix="/products/old-large-"),
            "hit, with escapes in the path": hit(
                world, settings, prefix="/products/old-é-".encode().decode("latin-1")
            ),
            "hit, shared and own bodies at random": among("/products/old-", "/products/old-own-"),
            "hit, a tenth of the URLs listed": hit(world, world.indexed(world.urls // 10)),
            "hit for a prerender service": hit(
                world,
                {**settings, "page_url": "path"},
                prefix=f"/https://{workload.HOST}/products/old-",
            ),
            "hit through Flask": hit(world, settings, flask_cache, flask_app),
            "hit through Django": hit(world, settings, django_cache),
            "hit, three memcached nodes": hit(world, nodes),
            "hit, eight threads": hit(world, settings, threaded)._replace(run=in_threads),
            "hit, guard and store on PostgreSQL": hit(
                world, {**all_on_postgresql, "memcached": None}
            ),
            "stale hit, with its whole re-check": hit(world, ahead, later)._replace(run=stale),
            "dry run of a hit": hit(world, settings, dry)._replace(check=dead),
            "storing a 2 KB page": storing("/products/old-small-"),
            "storing a 200 KB page": storing("/products/old-"),
            "storing a 200 KB page in SQLite": storing("/products/old-", world.embedded_settings),
            "storing a 200 KB page of its own": storing("/products/old-own-"),
        },
        PER_ROUND,
        rounds=7,
    )
    for name, each in us.items():
        row(name, f"{each:.0f} us", f"{each / us['hit']:.1f} hits")
