"""Each example under gunicorn with two workers, memcached and StatsD, taking a real access log."""

import gzip
import http.client
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager

import pytest

from negative_cache_wsgi.request.crawlers import GOOGLEBOT, Crawlers
from negative_cache_wsgi.settings.loading import load_settings

from ..support.servers import ROOT, Server, free_port, wait_until
from ..support.site import urlset

LOGGED_GET = re.compile(r'"GET (\S+) HTTP/[\d.]+" (\d+) \S+ "[^"]*" "([^"\n]*)')


@contextmanager
def statsd_server():
    counts = Counter()
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        server.bind(("127.0.0.1", 0))

        def listen():
            while packet := server.recv(65536):
                for name, value in re.findall(r"(?m)^prerender\.(.+):(\d+)\|c$", packet.decode()):
                    counts[name] += int(value)

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        yield f"127.0.0.1:{server.getsockname()[1]}", counts
        server.sendto(b"", server.getsockname())
        listener.join()


@contextmanager
def example(name, folder, settings):
    settings = {"database": str(folder / "cache.sqlite3"), "store_timeout_ms": 10_000, **settings}
    environment = {
        **os.environ,
        **{f"FLASK_NEGATIVE_CACHE__{key}": json.dumps(value) for key, value in settings.items()},
        "MORE_SETTINGS": json.dumps(settings),
        "ORIGIN_LOG": str(folder / "origin.log"),
        "PYTHONPATH": f"{ROOT}/examples/{name}{os.pathsep}{ROOT}",
    }
    app, port = f"tests.support.logged_shop:{name}()", free_port()
    sync = [sys.executable, "-m", "negative_cache_wsgi", "--app", app, "sitemaps", "sync"]
    subprocess.run(sync, env=environment, check=True, cwd=folder)
    command = [sys.executable, "-m", "gunicorn", "-w", 2, "-b", f"127.0.0.1:{port}", app]
    with Server(command, port, env=environment, cwd=folder) as server:
        yield server
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(30)


def from_storage(server, target, status, agent):
    connection = http.client.HTTPConnection(server.address, timeout=60)
    connection.request("GET", target, headers={"User-Agent": agent, "X-Logged-Status": status})
    response = connection.getresponse()
    response.read()
    connection.close()
    assert response.status == int(status)
    return "Cache-Status" in response.headers


def total(counts, series):
    return sum(value for name, value in list(counts.items()) if name.startswith(series))


@pytest.mark.parametrize("name", ["flask_shop", "django_shop"])
def test_the_example_stores_a_dead_page_and_not_a_listed_one(name, tmp_path):
    with example(name, tmp_path, {}) as server:
        for product, is_answered in [("old-hat", True), ("coming-soon", False)]:
            answers = [
                from_storage(server, f"/products/{product}", "404", GOOGLEBOT) for _ in "123"
            ]
            assert answers == [False, is_answered, is_answered]


@pytest.mark.parametrize(("name", "all_clients"), [("flask_shop", True), ("django_shop", False)])
def test_a_real_log(name, all_clients, tmp_path, memcached, shared_data):
    log = gzip.decompress((shared_data / "logs/elastic-apache-2015.log.gz").read_bytes())
    gets = LOGGED_GET.findall(log.decode())
    dead = Counter(target for target, status, _ in gets if status == "404")
    # Every request for a page that was ever dead, and a fifth of the rest.
    gets = [get for number, get in enumerate(gets) if get[0] in dead or number % 5 == 0]
    listed = [target for target, _ in dead.most_common(6)[1::2]]
    (tmp_path / "dead.xml").write_text(urlset(f"http://semicomplete.com{t}" for t in listed))
    with statsd_server() as (statsd, counts):
        settings = {
            "routes": [{"prefix": "/", "negative_cache": True}],
            "sitemaps": [
                str(shared_data / "sitemaps/traf-sitemap.xml.gz"),
                str(tmp_path / "dead.xml"),
            ],
            "memcached": [memcached.address],
            "namespace": secrets.token_hex(8),
            "statsd": statsd,
            "all_clients": all_clients,
        }
        with example(name, tmp_path, settings) as server:
            answered = [get[0] for get in gets if from_storage(server, *get)]
        wait_until(lambda: total(counts, "bot_serve.negative.") >= len(answered))

    origin_saw = (tmp_path / "origin.log").stat().st_size
    identify = Crawlers(load_settings({"all_clients": all_clients})).identify
    untouched = sum(identify(agent) is None for _, _, agent in gets)
    print(name, f"{all_clients=} {len(gets)=} {len(answered)=} {origin_saw=} {untouched=}")
    print({key: n for key, n in counts.items() if not key.startswith("bot_serve")})
    assert answered
    assert not set(answered) & set(listed)
    assert total(counts, "bot_serve.negative.") == len(answered) == len(gets) - origin_saw
    assert (
        total(counts, "origin_fetch.")
        == total(counts, "bot_serve.origin.")
        == origin_saw - untouched
    )
    if all_clients:
        skipped = counts["prerender_ops.negative_cache.skipped-listed"]
        assert skipped >= sum(
            target in listed and bool(identify(agent)) for target, _, agent in gets
        )
