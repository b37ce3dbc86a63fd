"""`demo`: a slow shop behind the cache, crawled over HTTP. Every figure is measured as it runs."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection

import click
from werkzeug import Response
from werkzeug.serving import make_server

from ..middleware import NegativeCache
from ..request.crawlers import GOOGLEBOT
from ..support.background import spawn
from ..testing import empty_cache
from ..wsgi.protocol import Environ, StartResponse

_RENDER_S = 0.3
_FRESH_S = 2
_SETTINGS = {
    "routes": [{"prefix": "/products/", "negative_cache": True}],
    "fresh_ms": f"{_FRESH_S}s",
}


class _Shop:
    def __init__(self) -> None:
        self.in_stock: set[str] = set()
        self.port = self.requests = self.renders = 0

    def render(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        self.renders += 1
        time.sleep(_RENDER_S)
        is_there = environ["PATH_INFO"].removeprefix("/products/") in self.in_stock
        response = Response("In stock") if is_there else Response("No such product", 404)
        return response(environ, start_response)

    def crawl(self, name: str, times: int = 1) -> None:
        started, seen = time.perf_counter(), set()
        for _ in range(times):
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
                connection.request("GET", f"/products/{name}", headers={"User-Agent": GOOGLEBOT})
                (response := connection.getresponse()).read()
            source = "answered from storage" if "Cache-Status" in response.headers else "rendered"
            seen.add(f"{response.status}  {source}")
        self.requests += times
        each_ms = (time.perf_counter() - started) * 1000 / times
        asked = f"GET /products/{name}" + (f" x{times}" if times > 1 else "")
        click.echo(f"   {asked:<28}{each_ms:>5.0f} ms  {', '.join(sorted(seen))}")


@click.command()
def demo() -> None:
    """Crawl a slow shop behind the cache, and show what happens."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    shop, say = _Shop(), click.echo
    cache = NegativeCache(shop.render, _SETTINGS)
    server = make_server("127.0.0.1", 0, cache, threaded=True)
    spawn("demo", lambda: server.serve_forever(poll_interval=0.05))
    click.get_current_context().call_on_close(server.shutdown)
    shop.port, shop_url = server.server_port, f"http://127.0.0.1:{server.server_port}"
    with empty_cache(cache, listed=[f"{shop_url}/products/new-boots"]):
        say(f"A shop at {shop_url} simulates a {_RENDER_S * 1000:.0f} ms render.")
        say(f"Googlebot crawls it. Entries stay fresh for {_FRESH_S} s here, not an hour.")

        say("\n1. The first ask for a dead page costs a render.")
        shop.crawl("old-hat")
        stale_at = time.monotonic() + _FRESH_S

        say("\n2. The next ones do not.")
        shop.crawl("old-hat", times=25)

        say("\n3. A page that the sitemap lists is left alone, even while it is a 404.")
        shop.crawl("new-boots")
        shop.crawl("new-boots")

        say("\n4. The dead page comes back. A stale answer starts a re-check, which finds it.")
        shop.in_stock.add("old-hat")
        time.sleep(max(0, stale_at - time.monotonic()))
        shop.crawl("old-hat")
        cache.runtime.rechecks.wait(30)
        shop.crawl("old-hat")
    saved = shop.requests - shop.renders
    say(f"\n{shop.requests} requests took {shop.renders} renders: {saved} renders saved.")
