"""Requests a second over HTTP on loopback, with one worker, and the space that entries take."""

import gzip
import http.client
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from pymemcache.client.base import Client

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from negative_cache_wsgi.sitemaps.memory import LEASE_S
from tests.support.servers import ROOT, Server, find_program, free_port

from . import proxies, workload
from .timing import heading, row

URLS, ROUNDS, SECONDS = 2_000, 5, 2
HEADERS = {"User-Agent": GOOGLEBOT, "Accept-Encoding": "gzip", "Host": workload.HOST}

# Checks each timed response: its status, its length, and a header that only a hit has.
SCRIPT = """
local paths, at, threads = {}, 0, {}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function init(args)
  for path in io.lines(args[1]) do paths[#paths + 1] = wrk.format(nil, path) end
  length, name, pattern = tonumber(args[2]), args[3], args[4]
end
function request() at = at % #paths + 1; return paths[at] end
function response(status, headers, body)
  local mark = headers[name] or headers[name:lower()] or ""
  if status ~= 404 or #body ~= length or not mark:find(pattern) then wrong = wrong + 1 end
end
function done() print("wrong: " .. threads[1]:get("wrong")) end
"""


def python_server(kind, app, settings):
    port, name = free_port(), f"benchmarks.apps:{app}_app"
    command = {
        "uvicorn": [
            *("uvicorn", "--factory", "--no-access-log", "--port", port),
            f"benchmarks.async_apps:{app}_app",
        ],
        "gunicorn": ["gunicorn", "-b", f"127.0.0.1:{port}", name],
        "granian": [
            "granian",
            "--interface",
            "wsgi",
            "--blocking-threads",
            1,
            "--port",
            port,
            name,
        ],
    }[kind]
    environment = {**os.environ, "SETTINGS": json.dumps(settings)}
    return Server(
        [sys.executable, "-m", *command], port, env=environment, cwd=ROOT, **proxies.QUIET
    )


def get_all(server, paths):
    """Returns the last response and its body."""
    connection = http.client.HTTPConnection(server.address)
    for path in paths:
        connection.request("GET", path, headers=HEADERS)
        response = connection.getresponse()
        body = response.read()
    connection.close()
    return response, body


class Load:
    """A server that has stored its URLs, and the way to tell its hits."""

    def __init__(self, world, server, header, pattern):
        paths = workload.new_paths(URLS)
        get_all(server, paths)
        _, body = get_all(server, paths[:1])
        assert gzip.decompress(body) == workload.page()
        self.server, self._paths = server, paths
        listing, script = world.folder / f"paths-{server.port}", world.folder / "check.lua"
        listing.write_text("\n".join(paths))
        script.write_text(SCRIPT)
        self.command = [find_program("wrk"), "-t1", "-c8", f"-d{SECONDS}s", "-s", script]
        self.command += [f"-H{name}: {value}" for name, value in HEADERS.items()]
        self.command += [f"http://{server.address}", "--", listing, str(len(body)), header, pattern]
        if header == "Cache-Status":
            self.warm_up(1 + world.urls * 5e-6)  # Our workers copy the listing meanwhile.

    def warm_up(self, seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            get_all(self.server, self._paths[:100])

    def rate(self):
        self.warm_up(LEASE_S / 2)  # A worker that has been idle has to renew its lease.
        output = subprocess.run(self.command, capture_output=True, text=True, check=True).stdout
        assert "wrong: 0\n" in output, output
        return float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1])

    def renders_since_filling(self):
        """For Flask-Caching, whose hits bear no mark: a new URL shows its count of renders."""
        response, _ = get_all(self.server, workload.new_paths(1))
        return int(response.getheader("X-Render")) - URLS - 1


def median_rates(loads):
    rates, shuffling = {name: [] for name in loads}, random.Random(0)
    for _ in range(ROUNDS):
        for name in shuffling.sample(list(loads), len(loads)):
            rates[name].append(loads[name].rate())
    return {name: statistics.median(each) for name, each in rates.items()}


def over_asgi(world):
    heading("ASGI on uvicorn, FastAPI and Redis: one worker, 8 connections, requests a second")
    peers = ("cashews", "fastapi_cache")
    marks = {**dict.fromkeys(peers, ("X-Render", "%d")), "ours": ("Cache-Status", "hit")}
    with ExitStack() as running:
        loads = {}
        for app, mark in marks.items():
            server = running.enter_context(python_server("uvicorn", app, world.redis_settings))
            loads[app] = Load(world, server, *mark)
        rate = median_rates(loads)
        assert [loads[peer].renders_since_filling() for peer in peers] == [0, 0]
    for app, each in rate.items():
        ratio = each / max(rate[peer] for peer in peers)
        row(app, f"{each:,.0f}", f"{ratio:.1f}x the faster peer" if app == "ours" else "")


def over_http(world):
    heading(f"Over HTTP: one worker, 8 connections, {URLS:,} URLs in turn, requests a second")
    marks = {
        "bare": ("Content-Encoding", "gzip"),
        "flask_caching": ("X-Render", "%d"),
        "ours": ("Cache-Status", "hit"),
    }
    with ExitStack() as running:
        loads = {
            (kind, app): Load(
                world, running.enter_context(python_server(kind, app, world.settings)), *mark
            )
            for kind in ("gunicorn", "granian")
            for app, mark in marks.items()
        }
        origin = loads["gunicorn", "bare"].server
        nginx = running.enter_context(proxies.nginx(world, origin)[0])
        loads["nginx", "proxy_cache"] = Load(world, nginx, "X-Cache", "HIT")
        varnish = running.enter_context(proxies.varnish(world, origin))
        loads["Varnish", "default"] = Load(world, varnish, "X-Varnish", "%d %d")
        rate = median_rates(loads)
        for kind in ("gunicorn", "granian"):
            assert loads[kind, "flask_caching"].renders_since_filling() == 0
    for (kind, app), each in rate.items():
        note = ""
        if app == "ours":
            peer, bare = rate[kind, "flask_caching"], rate[kind, "bare"]
            note = f"{each / peer:.1f}x Flask-Caching, {each / bare:.0%} of bare"
        row(f"{kind}, {app}", f"{each:,.0f}", note)


def space(world):
    dead = world.urls // 10
    heading(f"Space for {dead:,} dead URLs that share a 200 KB page")
    paths, memcached = workload.new_paths(dead), world.new_memcached()
    file = world.folder / "space.sqlite3"
    for settings in (
        world.apart(memcached=[memcached.address]),
        {**world.embedded_settings, "database": file, "sitemaps": []},
    ):
        cache = world.cache(settings)
        for path in paths:
            workload.serve(cache, [workload.environ(path)])
        for path in paths:
            (((_, headers), _),) = workload.serve(cache, [workload.environ(path)])
            assert "Cache-Status" in dict(headers)
        cache.close()
    client = Client(memcached.address)
    slabs = client.stats("slabs")
    client.close()
    classes = [key.partition(b":")[0] for key in slabs if key.endswith(b":used_chunks")]
    in_memcached = sum(slabs[c + b":used_chunks"] * slabs[c + b":chunk_size"] for c in classes)
    with python_server("granian", "bare", {}) as origin:
        server, folder = proxies.nginx(world, origin)
        with server:
            get_all(server, paths)
            assert get_all(server, paths[:1])[0].getheader("X-Cache") == "HIT"
            in_nginx = proxies.disk_usage(folder)
    row("nginx proxy_cache, given the page gzipped", f"{in_nginx / 1e6:,.0f} MB")
    for name, size in [
        ("memcached's chunks", in_memcached),
        ("the SQLite file", file.stat().st_size),
    ]:
        row(name, f"{size / 1e6:.1f} MB", f"{in_nginx / size:.0f}x less")
