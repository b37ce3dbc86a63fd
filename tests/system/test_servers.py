"""The cache's whole life under each production server."""

import os
from contextlib import closing

import pytest

from negative_cache_wsgi import NegativeCache

from ..support.servers import wait_until
from ..support.site import BROWSER, SHOP, Clock, urlset
from ..support.statsd import StatsdServer
from ..support.wsgi_servers import COMMANDS, WsgiServer

OUTCOME = "prerender_ops.negative_cache."
# Less than the 30 s after which gunicorn gives up on a worker, and kills it.
SHUTDOWN_S = 20


@pytest.mark.parametrize(
    ("name", "store"),
    [(name, "sqlite") for name in COMMANDS]
    + [("gunicorn-gevent-preload", "memcached"), ("gunicorn-gevent-preload", "postgresql")],
    indirect=["store"],
)
def test_a_life_under(name, store, tmp_path):
    clock, sitemap, log = Clock(), tmp_path / "sitemap.xml", tmp_path / "server.log"

    def advance(**amount):
        clock.advance(**amount)
        os.utime(tmp_path / "clock", (clock(), clock()))

    def wait_for_a_hit(path):
        return wait_until(lambda: (reply := server.request(path)).from_storage and reply)

    def wait_for(outcome):
        wait_until(lambda: statsd.counts()[OUTCOME + outcome], what=outcome)

    (tmp_path / "clock").touch()
    advance()
    sitemap.write_text(urlset([SHOP + "/listed"]))
    with StatsdServer() as statsd, log.open("w") as output:
        settings = {
            "enabled": True,
            "dry_run": False,
            "routes": [{"prefix": "/", "negative_cache": True}],
            "sitemaps": [sitemap],
            "sitemap_refresh_ms": 200,
            "database": tmp_path / "cache.sqlite3",
            "namespace": str(tmp_path),
            "statsd": statsd.address,
            "store_timeout_ms": 10_000,
            **store,
        }
        options = {"folder": tmp_path, "settings": settings, "syncs_on_load": "preload" in name}
        with WsgiServer(name, "tests.support.served_shop:app", options, output) as server:
            hit = wait_for_a_hit("/returns")
            assert (hit.status, hit.content) == (404, b"<h1>Hats</h1>")
            assert not server.request("/returns", agent=BROWSER).from_storage
            assert not any(server.request("/listed").from_storage for _ in range(3))
            wait_for_a_hit("/gets-listed")
            wait_for_a_hit("/slow")

            sitemap.with_suffix(".new").write_text(urlset([SHOP + "/gets-listed"]))
            sitemap.with_suffix(".new").replace(sitemap)

            advance(milliseconds=200)
            wait_until(lambda: not server.request("/gets-listed").from_storage, what="a walk")
            wait_for("guarded-listed")

            (tmp_path / "returns").touch()
            # This waits for the workers' walk. A jump of the clock in it would put off the next.
            with closing(NegativeCache(None, settings, clock=clock)) as operator:
                operator.sync_sitemaps()
            advance(hours=2)
            wait_for_a_hit("/once-the-listing-is-refreshed")
            assert server.request("/returns").from_storage
            wait_for("recheck-live")
            assert server.request("/returns").status == 200

            (tmp_path / "slow.hangs").touch()
            assert server.request("/slow").from_storage
            wait_until((tmp_path / "slow.hanging").exists, what="the re-check")
            server.process.send_signal(server.quit_signal)
            assert server.process.wait(SHUTDOWN_S) == 0

    assert "Traceback" not in log.read_text()
