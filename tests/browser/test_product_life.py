"""The prerender example, with a real shop, a real Chromium and the real worker command."""

import json
import subprocess
import sys
import threading

import pytest
from werkzeug.serving import make_server

from negative_cache_wsgi.request.crawlers import GOOGLEBOT

from ..support.servers import ROOT, wait_until

EXAMPLE = ROOT / "examples" / "prerender"


class Shop:
    """The example's shop on loopback. Only Chromium loads its pages, so it counts the renders."""

    def __init__(self, app):
        self.app, self.staff, self.renders = app, app.test_client(), 0
        self.server = make_server("127.0.0.1", 0, self, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __call__(self, environ, start_response):
        if environ["PATH_INFO"].startswith("/products/"):
            self.renders += 1
        return self.app(environ, start_response)


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    from shop import create_app

    shop = Shop(create_app())
    threading.Thread(target=shop.server.serve_forever, daemon=True).start()
    yield shop
    shop.server.shutdown()
    shop.server.server_close()


@pytest.fixture
def start_service(shop, monkeypatch, tmp_path):
    from service import create_app

    apps = []

    def start(**settings):
        # Through the environment, which the worker's process inherits.
        monkeypatch.setenv("PRERENDER_SHOP", shop.url)
        settings.update(database=tmp_path / "db", sitemap_refresh_ms=0, store_timeout_ms=10_000)
        for key, value in settings.items():
            monkeypatch.setenv(f"PRERENDER_NEGATIVE_CACHE__{key}", str(value))
        apps.append(create_app())
        return apps[-1], apps[-1].extensions["negative_cache"]

    yield start
    for app in apps:
        app.extensions["negative_cache"].close()
        app.extensions["renderer"].close()


def crawl(service, url):
    return service.test_client().get(
        "/render", query_string={"url": url}, headers={"User-Agent": GOOGLEBOT}, buffered=True
    )


def run_worker():
    command = ["--app", "service:create_app()", "targets", "run", "--once", "--json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "negative_cache_wsgi", *command], cwd=EXAMPLE, timeout=180
    )
    return {verdict: count for verdict, count in json.loads(printed).items() if count}


def test_a_product_is_listed_removed_answered_from_storage_and_comes_back(shop, start_service):
    service, cache = start_service()
    hat = f"{shop.url}/products/felt-hat"

    # Listed. Only a browser that ran the script can have written the name.
    cache.sync_sitemaps()
    assert cache.targets.get(hat).listed
    page = crawl(service, hat)
    assert page.status_code == 200
    assert "<h1>Felt hat</h1>" in page.text

    # Removed. While the index still lists it, each request is rendered.
    shop.staff.delete("/api/products/felt-hat")
    assert [crawl(service, hat).status_code for _ in range(2)] == [404, 404]
    assert shop.renders == 3

    # Gone.
    assert run_worker() == {"indexable": 1, "http-gone": 1}
    cache.sync_sitemaps()
    target = cache.targets.get(hat)
    assert (target.state, target.reason, target.listed) == ("suppressed", "http-gone", False)
    assert run_worker() == {}

    # Rendered once more, then answered from storage.
    rendered, renders = crawl(service, hat), shop.renders
    stored = crawl(service, hat)
    assert (stored.status_code, stored.text) == (404, rendered.text)
    assert "<h1>Not available</h1>" in stored.text
    assert stored.headers["Cache-Status"].startswith("negative-cache; hit")
    assert shop.renders == renders == 6

    # Back, and reopened: due now, not in 14 days.
    shop.staff.put("/api/products/felt-hat")
    cache.sync_sitemaps()
    assert crawl(service, hat).status_code == 200
    target = cache.targets.get(hat)
    assert (target.state, target.reopened) == ("suppressed", True)
    assert cache.targets.due() == [hat]

    # Lifted.
    assert run_worker() == {"indexable": 1}
    assert cache.targets.get(hat).state == "active"
    counts = cache.runtime.counters.totals().counts
    assert counts["prerender_ops.suppression_lifted.http-gone.0-1d"] == 1


def test_a_recheck_uses_the_same_browser_from_its_own_thread(shop, start_service):
    service, cache = start_service(fresh_ms=0)
    hat = f"{shop.url}/products/top-hat"
    cache.sync_sitemaps()
    cache.targets.record(hat, "http-gone")
    assert crawl(service, hat).status_code == 404

    shop.staff.put("/api/products/top-hat")

    assert "Cache-Status" in crawl(service, hat).headers
    wait_until(lambda: cache.targets.get(hat).reopened, 90, "the re-check to reopen the target")
    assert "<h1>Top hat</h1>" in crawl(service, hat).text


def test_only_the_shops_urls_are_rendered(shop, start_service):
    service, _ = start_service()
    address = shop.url.removeprefix("http://")

    for url in (f"https://{address}/products/a", f"{shop.url}@{address}/products/a", "/products/a"):
        assert crawl(service, url).status_code == 403
    assert shop.renders == 0
