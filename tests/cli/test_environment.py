"""`serve` and the other commands, set up by environment variables."""

import os
import sys

import pytest
import requests

from negative_cache_wsgi.cli.config_file import cache_from_config
from negative_cache_wsgi.request.crawlers import GOOGLEBOT

from ..support.servers import Server, free_port, wait_until
from .test_cli import error_of, run


def variables(**values):
    return {f"NEGATIVE_CACHE_{key.upper()}": str(value) for key, value in values.items()}


@pytest.mark.parametrize(("health", "status"), [({}, 502), ({"health_path": "/healthz"}, 200)])
def test_serve_and_purge_run_from_variables_alone(tmp_path, health, status):
    origin_port, port = free_port(), free_port()
    base = f"http://127.0.0.1:{port}"
    given = variables(
        origin=f"http://127.0.0.1:{origin_port}",
        preserve_host="true",
        bind=f"127.0.0.1:{port}",
        enabled="true",
        dry_run="false",
        sitemaps="[]",
        routes='[{"prefix": "/", "negative_cache": true}]',
        database=tmp_path / "cache.sqlite3",
        store_timeout_ms="10s",
        **health,
    )
    files = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, origin_port]
    serve = [sys.executable, "-m", "negative_cache_wsgi", "serve"]

    def crawl(path):
        return requests.get(base + path, headers={"User-Agent": GOOGLEBOT})

    with Server(serve, port, env={**os.environ, **given}):
        with Server(files, origin_port):
            wait_until(lambda: "Cache-Status" in crawl("/dead").headers)
        assert (crawl("/healthz").status_code, crawl("/healthz/a").status_code) == (status, 502)
        assert run("purge", f"{base}/dead", env=given).output.startswith("Purged")
        assert crawl("/dead").status_code == 502


def test_a_variable_wins_over_the_file_and_kubernetes_own_are_left_alone(tmp_path, monkeypatch):
    (config := tmp_path / "cache.toml").write_text("freshMs = '2h'\nlife_ms = '1d'")
    links = ("port", "port_80_tcp_addr", "service_host", "memcached_service_port_main")
    for name, value in variables(fresh_ms="3h", **dict.fromkeys(links, "1")).items():
        monkeypatch.setenv(name, value)

    settings = cache_from_config(config).settings

    assert (settings.fresh_ms, settings.life_ms) == (10_800_000, 86_400_000)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"origin": ""}, "set NEGATIVE_CACHE_ORIGIN"),
        ({"dryrun": "false"}, "Did you mean 'dry_run'?"),
        ({"preserve_host": "maybe"}, "'preserve_host' must be true or false"),
        ({"health_path": "healthz"}, "such as '/healthz'"),
        ({"health_path": "/"}, "a plain path that is no page"),
    ],
)
def test_serve_refuses_a_bad_variable(given, message):
    given = {"origin": f"http://127.0.0.1:{free_port()}", **given}

    assert message in error_of(run("serve", env=variables(**given)))


def test_a_stray_variable_does_not_stand_in_for_a_forgotten_app():
    assert "--app module:app" in error_of(run("invalidate", env=variables(enabled="true")))
