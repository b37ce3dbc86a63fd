"""The prerender example as its one command starts it: nginx, gunicorn, the shop and Chromium."""

import json
import signal
import subprocess
import sys

import pytest
import requests

from negative_cache_wsgi.request.crawlers import GOOGLEBOT

from ..support.servers import ROOT, Server, free_port, wait_until
from ..support.site import BROWSER

EXAMPLE = ROOT / "examples" / "prerender"
SETTING = "PRERENDER_NEGATIVE_CACHE__"
TOKEN = "the-token-of-these-tests-0123456789"
EMPTY_SHELL = "<h1></h1>"


class Example(Server):
    stop_signal = signal.SIGTERM

    def __init__(self, log):
        self.ports = ports = [free_port() for _ in range(3)]
        command = [sys.executable, EXAMPLE / "start.py", "--ports", *ports]
        super().__init__(command, ports[0], stdout=log)
        self.url, self._log, self._marks = f"http://{self.address}", log, 0

    def _is_up(self):
        return super()._is_up() and "Ready at" in self.printed()

    def printed(self):
        with open(self._log.name) as log:
            return log.read()

    def ask(self, path, agent=GOOGLEBOT, method="GET", **headers):
        headers["User-Agent"] = agent
        return requests.request(
            method, self.url + path, headers=headers, allow_redirects=False, timeout=60
        )

    def publish(self, path):
        assert self.ask(f"/api{path}", BROWSER, "PUT").status_code == 204

    def withdraw(self, path):
        assert self.ask(f"/api{path}", BROWSER, "DELETE").status_code == 204

    def renders(self, path):
        """How often the page's script has run in the renderer's browser, by nginx's log."""
        self._marks += 1
        self.ask(mark := f"/api/mark-{self._marks}.", BROWSER)
        wait_until(lambda: mark in self.printed(), what="the log to catch up")
        lines = self.printed().splitlines()
        return sum(it.startswith(f"GET /api{path} ") and it.endswith("Prerender") for it in lines)


def is_hit(response):
    return response.headers.get("Cache-Status", "").startswith("negative-cache; hit")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prerender")
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        site = Example(log)
        patch.syspath_prepend(EXAMPLE)
        patch.setenv("SITE", site.url)
        patch.setenv("PURGE_TOKEN", TOKEN)
        patch.setenv(f"{SETTING}database", str(folder / "db"))
        patch.setenv(f"{SETTING}sitemap_refresh_ms", "0")
        for patience in ("store_timeout_ms", "exists_timeout_ms"):
            patch.setenv(SETTING + patience, "10s")
        with site:
            yield site
        from start import is_listening

        assert not any(map(is_listening, site.ports)), "a server outlived the command"


@pytest.fixture
def make_service(site, monkeypatch):
    """One more copy of the service, in this process."""
    from service import create_app

    apps = []

    def make(**settings):
        for key, value in settings.items():
            monkeypatch.setenv(SETTING + key, str(value))
        apps.append(create_app())
        return apps[-1].test_client(), apps[-1].extensions["negative_cache"]

    yield make
    for app in apps:
        app.extensions["negative_cache"].close()
        app.extensions["renderer"].close()


@pytest.fixture
def cache(make_service):
    """On the running example's database, as a command is."""
    return make_service()[1]


def run_worker():
    command = ["--app", "service:create_app()", "targets", "run", "--once", "--json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "negative_cache_wsgi", *command], cwd=EXAMPLE, timeout=180
    )
    return {verdict: count for verdict, count in json.loads(printed).items() if count}


def test_a_product_is_listed_removed_answered_from_storage_and_comes_back(site, cache):
    path = "/products/felt-hat"
    hat = site.url + path

    # Listed. Only a browser that ran the script can have written the name.
    assert cache.targets.get(hat).listed
    page = site.ask(path)
    assert page.status_code == 200
    assert "<h1>Felt hat</h1>" in page.text

    # Removed. While the sitemap's last walk still lists it, each request is rendered.
    site.withdraw(path)
    assert [site.ask(path).status_code for _ in range(2)] == [404, 404]
    assert site.renders(path) == 3

    # Gone.
    assert run_worker() == {"indexable": 1, "http-gone": 1}
    cache.sync_sitemaps()
    target = cache.targets.get(hat)
    assert (target.state, target.reason, target.listed) == ("suppressed", "http-gone", False)
    assert cache.targets.due() == []

    # Rendered once more, then answered from storage.
    rendered = site.ask(path)
    wait_until(lambda: cache.explain(hat)["answered_by"] == "storage", what="the entry")
    stored = site.ask(path)
    assert (stored.status_code, stored.text) == (404, rendered.text)
    assert "<h1>Not available</h1>" in stored.text
    assert is_hit(stored)
    assert site.renders(path) == 5

    # Back. The shop's PURGE has dropped the entry before any crawler asks.
    site.publish(path)
    assert cache.explain(hat)["status"] is None

    # Reopened by a crawler's 200: due now, not in 14 days.
    assert site.ask(path).status_code == 200
    wait_until(lambda: cache.targets.get(hat).reopened, what="the target to reopen")
    assert cache.targets.get(hat).state == "suppressed"
    assert cache.targets.due() == [hat]

    # Lifted.
    assert run_worker() == {"indexable": 1}
    assert cache.targets.get(hat).state == "active"
    counts = cache.runtime.counters.totals().counts
    assert counts["prerender_ops.suppression_lifted.http-gone.0-1d"] == 1


def crawl(service, url):
    return service.get(url, headers={"User-Agent": GOOGLEBOT}, buffered=True)


def test_exists_brings_back_a_page_whose_purge_was_lost(site, make_service, tmp_path):
    service, cache = make_service(database=tmp_path / "no-purge-reaches-this")
    cache.sync_sitemaps()
    cap = f"{site.url}/products/flat-cap"
    assert [is_hit(crawl(service, cap)) for _ in range(2)] == [False, True]

    site.publish("/products/flat-cap")

    assert cache.explain(cap)["outcome"] == "exists-true"
    assert "<h1>Flat cap</h1>" in crawl(service, cap).text


def test_a_recheck_uses_the_same_browser_from_its_own_thread(site, make_service, tmp_path):
    service, cache = make_service(database=tmp_path / "db", exists="", fresh_ms=0)
    hat = f"{site.url}/products/top-hat"
    cache.sync_sitemaps()
    cache.targets.record(hat, "http-gone")
    assert crawl(service, hat).status_code == 404

    site.publish("/products/top-hat")

    assert is_hit(crawl(service, hat))
    wait_until(lambda: cache.targets.get(hat).reopened, 90, "the re-check to reopen the target")
    assert "<h1>Top hat</h1>" in crawl(service, hat).text


def test_purge_needs_its_token(site, cache):
    path = "/products/straw-hat"
    site.ask(path)
    wait_until(lambda: cache.explain(site.url + path)["status"], what="the entry")

    for headers in ({}, {"Authorization": f"Bearer not-{TOKEN}"}):
        assert site.ask(path, BROWSER, "PURGE", **headers).status_code == 401
    assert is_hit(site.ask(path))

    assert site.ask(path, BROWSER, "PURGE", Authorization=f"Bearer {TOKEN}").status_code == 200
    assert not is_hit(site.ask(path))


@pytest.mark.parametrize("agent", [BROWSER, f"{GOOGLEBOT} Prerender"])
def test_people_and_the_renderers_browser_get_the_app(site, agent):
    page = site.ask("/products/no-hat", agent)

    assert (page.status_code, page.headers["Vary"]) == (200, "User-Agent")
    assert EMPTY_SHELL in page.text


def test_crawlers_get_what_is_no_page_from_the_app(site):
    assert site.ask("/sitemap.xml").text.startswith("<urlset")
    assert site.ask("/api/products/wool-scarf").json() == {"name": "Wool scarf"}


def test_a_redirect_reaches_the_crawler(site):
    moved = site.ask("/")

    assert (moved.status_code, moved.headers["Location"]) == (302, f"{site.url}/products/felt-hat")


def test_only_the_shop_is_rendered_whatever_the_host(site):
    page = site.ask("/products/wool-scarf", Host=f"127.0.0.1:{free_port()}")

    assert "<h1>Wool scarf</h1>" in page.text
