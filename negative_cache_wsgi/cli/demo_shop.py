"""A slow Flask shop behind the cache, crawled over HTTP. Every figure is measured as it runs."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import requests
from flask import Flask, request
from werkzeug.serving import make_server

from ..flask import init_app
from ..request.crawlers import GOOGLEBOT
from ..support.background import spawn

_RENDER_S = 0.3
_FRESH_S = 2


class _Shop:
    def __init__(self) -> None:
        self.in_stock: set[str] = set()
        self.renders = 0
        self.app = Flask(__name__)
        self.app.add_url_rule("/products/<name>", view_func=self.product)
        self.app.add_url_rule("/sitemap.xml", view_func=self.sitemap)

    def product(self, name: str) -> tuple[str, int]:
        self.renders += 1
        time.sleep(_RENDER_S)
        return ("In stock", 200) if name in self.in_stock else ("No such product", 404)

    def sitemap(self) -> str:
        return f"<urlset><url><loc>{request.url_root}products/new-boots</loc></url></urlset>"


class _Crawler:
    def __init__(self, shop_url: str, say: Callable[[str], None]) -> None:
        self.requests = 0
        self._shop_url, self._say = shop_url, say
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.headers["User-Agent"] = GOOGLEBOT

    def get(self, name: str, times: int = 1) -> None:
        started, seen = time.perf_counter(), set()
        for _ in range(times):
            response = self._session.get(f"{self._shop_url}/products/{name}", timeout=30)
            source = "answered from storage" if "Cache-Status" in response.headers else "rendered"
            seen.add(f"{response.status_code}  {source}")
        self.requests += times
        each_ms = (time.perf_counter() - started) * 1000 / times
        asked = f"GET /products/{name}" + (f" x{times}" if times > 1 else "")
        self._say(f"   {asked:<28}{each_ms:>5.0f} ms  {', '.join(sorted(seen))}")


@contextmanager
def _serving(app: Flask) -> Iterator[str]:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    spawn("demo", lambda: server.serve_forever(poll_interval=0.05))
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


def run_demo(say: Callable[[str], None]) -> None:
    shop = _Shop()
    with tempfile.TemporaryDirectory() as folder, _serving(shop.app) as shop_url:
        shop.app.config["NEGATIVE_CACHE"] = {
            "enabled": True,
            "dry_run": False,
            "routes": [{"prefix": "/products/", "negative_cache": True}],
            "sitemaps": [f"{shop_url}/sitemap.xml"],
            "sitemap_refresh_ms": 0,
            "fresh_ms": _FRESH_S * 1000,
            "database": Path(folder, "demo.sqlite3"),
        }
        cache = init_app(shop.app)
        try:
            cache.sync_sitemaps()
            crawler = _Crawler(shop_url, say)
            say(f"A Flask shop at {shop_url} simulates a {_RENDER_S * 1000:.0f} ms render.")
            say(f"Googlebot crawls it. Entries stay fresh for {_FRESH_S} s here, not an hour.")

            say("\n1. The first ask for a dead page costs a render.")
            crawler.get("old-hat")
            stale_at = time.monotonic() + _FRESH_S

            say("\n2. The next ones do not.")
            crawler.get("old-hat", times=25)

            say("\n3. A page that the sitemap lists is left alone, even while it is a 404.")
            crawler.get("new-boots")
            crawler.get("new-boots")

            say("\n4. The dead page comes back. A stale answer starts a re-check, which finds it.")
            shop.in_stock.add("old-hat")
            time.sleep(max(0, stale_at - time.monotonic()))
            crawler.get("old-hat")
            cache.runtime.rechecks.wait(30)
            crawler.get("old-hat")
        finally:
            cache.close()
    saved = crawler.requests - shop.renders
    say(f"\n{crawler.requests} requests took {shop.renders} renders: {saved} renders saved.")
