"""A scripted origin behind the cache, with a clock that the test moves."""

import gzip
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote_to_bytes
from xml.sax.saxutils import escape

from werkzeug.datastructures import Headers
from werkzeug.test import create_environ, run_wsgi_app

from negative_cache_wsgi import NegativeCache
from negative_cache_wsgi.request.crawlers import GOOGLEBOT

from .servers import wait_until

SHOP = "https://shop.example"
GOOGLEBOT_MOBILE = (
    "Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X Build/MMB29P) AppleWebKit/537.36 (KHTML, like "
    "Gecko) Chrome/120.0 Mobile Safari/537.36 (compatible; Googlebot/2.1; "
    "+http://www.google.com/bot.html)"
)
BINGBOT = "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)"
AHREFS = "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)"
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
BODY = b"<h1>No such page</h1>"
GROWING = {"fresh_growth": 1, "max_fresh_ms": "90d"}


def urlset(urls):
    return "<urlset>" + "".join(f"<url><loc>{escape(u)}</loc></url>" for u in urls) + "</urlset>"


class Clock:
    def __init__(self):
        self.seconds = 1_800_000_000.0

    def __call__(self):
        return self.seconds

    def advance(self, **amount):
        self.seconds += timedelta(**amount).total_seconds()


class Origin:
    def __init__(self):
        self.requests, self.environs = [], []
        self.app = None  # a test's own WSGI app, in place of the script
        self._gate = None
        self.answers(404)

    def answers(self, status, body=BODY, headers=(), snapshot=False):
        self._script = lambda _: (status, body, list(dict(headers).items()), snapshot)

    def answers_by(self, status_for):
        self._script = lambda environ: (status_for(environ), BODY, [], False)

    @contextmanager
    def holding_next_answer(self):
        """The next request decides its answer, sets the yielded event, and waits for the block."""
        arrived, released = self._gate = threading.Event(), threading.Event()
        try:
            yield arrived
        finally:
            released.set()

    def __call__(self, environ, start_response):
        self.requests.append(f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}")
        self.environs.append(dict(environ))
        status, body, headers, snapshot = self._script(environ)
        gate, self._gate = self._gate, None
        if gate:
            gate[0].set()
            assert gate[1].wait(30)
        if self.app:
            return self.app(environ, start_response)
        if snapshot:
            environ["negative_cache.source"] = "snapshot"
        line = f"{status} {HTTPStatus(status).phrase}"
        start_response(line, [("Content-Type", "text/html"), *headers])
        return [b"" if environ["REQUEST_METHOD"] == "HEAD" else body]


class Reply(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    @property
    def from_storage(self):
        return "Cache-Status" in self.headers

    @property
    def content(self):
        gzipped = self.headers.get("Content-Encoding") == "gzip"
        return gzip.decompress(self.body) if gzipped else self.body


class Tally:
    """Takes the place of a statsd client."""

    def __init__(self):
        self.counts, self.timings = Counter(), []

    def incr(self, name, count):
        self.counts[name.removeprefix("prerender.")] += count

    def timing(self, name, value, rate=1):
        self.timings.append(value)


class Site:
    """One worker, armed, with every path on a cached route and an empty sitemap loaded."""

    def __init__(self, folder, origin=None, clock=None, sync=True, **settings):
        self.origin, self.clock, self.tally = origin or Origin(), clock or Clock(), Tally()
        self.sitemap = folder / "sitemap.xml"
        if not self.sitemap.exists():
            self.sitemap.write_text(urlset([]))
        self.settings = {
            "enabled": True,
            "dry_run": False,
            "routes": [{"prefix": "/", "negative_cache": True}],
            "sitemaps": [self.sitemap],
            "sitemap_refresh_ms": 0,
            "database": folder / "cache.sqlite3",
            "statsd": self.tally,
            "audit_share": 0,
            # A busy test machine must not look like a hung store.
            "store_timeout_ms": 10_000,
            **settings,
        }
        self.cache = self.make_cache()
        self.targets = self.cache.targets
        if sync:
            self.cache.sync_sitemaps()

    def make_cache(self):
        return NegativeCache(self.origin, self.settings, clock=self.clock)

    def lists(self, *urls):
        urls = [SHOP + url if url.startswith("/") else url for url in urls]
        self.sitemap.write_text(urlset(urls), encoding="utf-8")
        self.cache.sync_sitemaps(accept=True)

    def environ(self, target, agent=GOOGLEBOT, method="GET", headers=(), base=SHOP, **extra):
        """`target` is the request line's, as it was sent."""
        path, _, query = target.partition("?")
        environ = create_environ(
            base_url=base, method=method, headers=dict(headers), multithread=True
        )
        path_info = unquote_to_bytes(path).decode("latin-1")
        raw = target.encode().decode("latin-1")
        environ.update(PATH_INFO=path_info, RAW_URI=raw, REQUEST_URI=raw, HTTP_USER_AGENT=agent)
        return {**environ, "QUERY_STRING": query.encode().decode("latin-1"), **extra}

    def request(self, target, **options):
        """Does not wait for background work."""
        body, status, headers = run_wsgi_app(self.cache, self.environ(target, **options), True)
        return Reply(int(status[:3]), headers, b"".join(body))

    def crawl(self, target, **options):
        reply = self.request(target, **options)
        self.settle()
        return reply

    def dead_for(self, days, *paths, agents=(GOOGLEBOT,)):
        """Under GROWING, their entries then answer for as many days again."""
        for wait in (0, days):
            self.clock.advance(days=wait)
            for path in paths:
                for agent in agents:
                    self.crawl(path, agent=agent)

    def settle(self):
        runtime = self.cache.runtime
        runtime.rechecks.wait(30)
        wait_until(lambda: runtime.asker.taken <= len(runtime.rechecks.running), what="a probe")
        runtime.engine.doubts.job.run_once()
        runtime.live_pages.job.run_once()
        runtime.books.job.run_once()

    def tend(self):
        """What the background threads do for a store that has failed."""
        self.cache.runtime.tend()
        self.cache.runtime._saving.run_once()
        self.cache.runtime.forward_drops()

    def counted(self, series=""):
        """The counters under a series, by the rest of their names."""
        self.cache.metrics.send()
        counts = self.tally.counts.items()
        return {name[len(series) :].lstrip("."): n for name, n in counts if name.startswith(series)}

    @property
    def outcomes(self):
        return self.counted("prerender_ops.negative_cache.")

    @property
    def reopenings(self):
        return self.counted("prerender_ops.gone_reopen.")
