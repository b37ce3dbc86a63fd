"""Floods, hung stores and a large walk, on generated traffic. Exits with 1 if a bound is passed."""

import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

from sqlalchemy import func, select

from negative_cache_wsgi import NegativeCache
from negative_cache_wsgi.database.schema import histories
from negative_cache_wsgi.rules import breaker
from negative_cache_wsgi.rules.predictions import RUN_LENGTH
from negative_cache_wsgi.stores.histories import MAX_HISTORIES
from tests.support.faults import locked, paused, sqlite_files
from tests.support.servers import Memcached, PostgreSQL
from tests.support.site import Clock

from .processes import resident_mb
from .timing import heading, row, timed
from .unseen import UNSEEN
from .workload import HOST, environ, new_paths, page, serve, slug, write_sitemaps

MB = 1 << 20
# From the first tenth of a flood to its end. A worker holds up to 32 MB of bodies.
GROWTH_LIMIT_MB = 40
OLD_PAGES = 1_000
HUNG_REQUESTS, HUNG_LIMIT_S = 200, 1.0


def dead_shop(environ, start_response):
    path = environ["PATH_INFO"]
    start_response("404 Not Found", [("Content-Type", "text/html")])
    return [page(2_000) + (path.encode() if "-own-" in path else b"")]


def armed_cache(folder, clock=None, **settings):
    """Bounds and timeouts are the defaults."""
    armed = {
        "enabled": True,
        "dry_run": False,
        "routes": [{"prefix": "/", "negative_cache": True}],
        "sitemaps": [],
        "database": Path(tempfile.mkdtemp(dir=folder), "cache.sqlite3"),
    }
    return NegativeCache(dead_shop, {**armed, **settings}, clock=clock)


def is_hit(app, request):
    (((status, headers), _),) = serve(app, [request])
    assert status.startswith("404"), status
    return "Cache-Status" in dict(headers)


def within(bounded, work, figure, note):
    row(work, figure, note + ("" if bounded else "  MISSED"))
    return bounded


def dead_url(number):
    return environ(f"/old-{slug(number)}")


def dead_url_with_own_body(number):
    return environ(f"/old-own-{slug(number)}")


def crawler_or_browser(number):
    return environ("/old-hat", f"Mozilla/5.0 ({'Googlebot' if number % 2 else 'Firefox'}/{number})")


def flood(name, request, folder, count):
    heading(f"{count:,} {name}")
    with closing(armed_cache(folder)) as cache:
        yield from bounds_in_a_flood(cache, request, count)
        last_crawled = request((count // 100 * 100 - 2) | 1)
        yield within(is_hit(cache, last_crawled), "the last crawler's request is a hit", "", "")


def bounds_in_a_flood(cache, request, count):
    file, bound = Path(cache.settings.database), cache.settings.max_store_bytes
    memory, main, on_disk, hits, step = [], 0, 0, 0, count // 100
    for start in range(0, 100 * step, step):
        hits += sum(is_hit(cache, request(number)) for number in range(start, start + step))
        memory.append(resident_mb())
        main = max(main, file.stat().st_size)
        on_disk = max(on_disk, sum(each.stat().st_size for each in sqlite_files(file)))
    row("answered without a render", f"{hits / (100 * step):.1%}")
    work, figure = "memory, from a tenth to the end", f"{memory[9]:.0f} to {memory[-1]:.0f} MB"
    yield within(memory[-1] - memory[9] < GROWTH_LIMIT_MB, work, figure, "")
    note = f"of {bound / MB:.0f} MB; {on_disk / MB:.1f} MB with its log"
    yield within(main <= bound, "the SQLite file at its largest", f"{main / MB:.1f} MB", note)


def flood_of_a_barren_section(folder, count):
    """Pages that have been dead for 30 days must have their window of 30 days afterwards."""
    heading(f"{count:,} dead URLs with answer_unseen")
    clock, old = Clock(), new_paths(OLD_PAGES, "/products/old-")
    routes = [{"prefix": "/products/", "negative_cache": True}, *UNSEEN["routes"]]
    with closing(armed_cache(folder, clock, **UNSEEN | {"routes": routes})) as cache:
        for days in (30, 1):
            serve(cache, map(environ, [*old, *new_paths(RUN_LENGTH - 1, "/old-")]))
            clock.advance(days=days)
        cache.runtime.books.save()
        yield from bounds_in_a_flood(cache, dead_url, count)
        cache.runtime.save()
        with cache.runtime.database.read() as connection:
            rows = connection.scalar(select(func.count()).select_from(histories))
        # They are counted after each hundredth of the bound.
        note = f"of {MAX_HISTORIES:,}"
        yield within(rows <= 1.01 * MAX_HISTORIES, "histories in the database", f"{rows:,}", note)
        kept = sum(is_hit(cache, environ(path)) for path in old)
        row("old pages whose entry still answers, less audits", f"{kept:,}", f"of {len(old):,}")
        clock.advance(days=20)
        urls = [f"https://{HOST}{path}" for path in old]
        kept = sum(cache.explain(url)["outcome"] == "fresh" for url in urls)
        work = "old pages with their window, after at most one render"
        yield within(kept == len(old), work, f"{kept:,}", f"of {len(old):,}")


def seconds_in_requests(app):
    """They are spread over six seconds, so that a failed store is tried again meanwhile."""
    total = 0
    for path in new_paths(HUNG_REQUESTS):
        total += timed(is_hit, app, environ(path))[0]
        time.sleep(0.03)
    return total


def hung_stores(folder, _):
    heading(f"What {HUNG_REQUESTS} requests in a row lose between them, against the bare app")
    bare = seconds_in_requests(dead_shop)
    with Memcached() as memcached, PostgreSQL() as postgresql:
        node, database = {"memcached": [memcached.address]}, {"database": postgresql.new_database()}
        file = folder / "locked.sqlite3"
        cases = {
            "hung memcached": (node, partial(paused, memcached)),
            "hung PostgreSQL": (database, partial(paused, postgresql)),
            "hung PostgreSQL, entries in memcached": (node | database, partial(paused, postgresql)),
            "locked SQLite file": ({"database": file}, partial(locked, file)),
        }
        for name, (settings, fault) in cases.items():
            with (
                closing(armed_cache(folder, **settings)) as running,
                closing(armed_cache(folder, **settings)) as new,
            ):
                (path,) = new_paths(1)
                assert [is_hit(running, environ(path)) for _ in range(2)] == [False, True]
                with fault():
                    lost = [seconds_in_requests(cache) - bare for cache in (running, new)]
            note = f"{lost[1]:.2f} s in a worker that starts meanwhile"
            yield within(max(lost) < HUNG_LIMIT_S, name, f"{lost[0]:.2f} s", note)


def crawl_while(is_running, cache, urls):
    """The times of requests for a stored page; how many missed; listed pages that were answered."""
    chance, seconds, missed, unguarded = random.Random(0), [], 0, 0
    while is_running(seconds):
        took, hit = timed(is_hit, cache, environ("/old-hat"))
        listed = f"/products/{slug(chance.randrange(urls))}"
        unguarded += any(is_hit(cache, environ(listed)) for _ in range(2))
        seconds.append(took)
        missed += not hit
        time.sleep(0.005)
    return seconds, missed, unguarded


def latency(seconds):
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return f"median {cuts[49] * 1e3:.2f}, p99 {cuts[98] * 1e3:.1f}, max {max(seconds) * 1e3:.0f} ms"


# Listed pages give 404 in bulk here. The breaker would open, and hide a gap in the guard.
@mock.patch.object(breaker, "_FALL", 0)
def walk_under_traffic(folder, urls, name, settings):
    index = write_sitemaps(folder / "sitemaps", urls, per_file=urls // 20)
    with closing(armed_cache(folder, sitemaps=[index], sitemap_refresh_ms=0, **settings)) as cache:
        cache.sync_sitemaps()
        is_hit(cache, environ("/old-hat"))
        idle = crawl_while(lambda seconds: len(seconds) < 300, cache, urls)[0]
        write_sitemaps(folder / "sitemaps", urls, per_file=urls // 21)
        with ThreadPoolExecutor(1) as pool:
            walk = pool.submit(timed, cache.sync_sitemaps)
            seconds, missed, unguarded = crawl_while(lambda _: not walk.done(), cache, urls)
        walk_s, report = walk.result()
    assert report.urls == urls
    row(f"{name}: hits before the walk", "", latency(idle))
    row(f"{name}: hits during the walk", f"{walk_s:.0f} s", latency(seconds))
    note = f"of {len(seconds):,} each"
    work = f"{name}: hits lost; listed answered"
    return within(not missed and not unguarded, work, f"{missed}; {unguarded}", note)


def walks(folder, urls):
    heading(f"A walk in the serving process, while {urls:,} listed URLs move between files")
    yield walk_under_traffic(folder, urls, "SQLite", {})
    with Memcached() as memcached, PostgreSQL() as postgresql:
        settings = {"memcached": [memcached.address], "database": postgresql.new_database()}
        yield walk_under_traffic(folder, urls, "PostgreSQL, memcached", settings)


def _checked(*parts):
    def run(world):
        bounded = [each for part in parts for each in part(world.folder, world.urls)]
        if not all(bounded):
            raise SystemExit("A bound was passed.")

    return run


floods = _checked(
    partial(flood, "dead URLs with one body", dead_url),
    partial(flood, "dead URLs, each with its own body", dead_url_with_own_body),
    partial(flood, "User-Agents, half of them crawlers'", crawler_or_browser),
)
predicted_flood = _checked(flood_of_a_barren_section)
stalls = _checked(hung_stores, walks)
