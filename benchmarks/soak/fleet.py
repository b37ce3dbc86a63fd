"""Two gunicorn hosts of two workers, the servers that they use, and their faults."""

import contextlib
import mmap
import os
import signal
import socket
import threading
import time
from typing import NamedTuple

import redis

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from tests.support.faults import paused
from tests.support.servers import Memcached, PostgreSQL, Redis
from tests.support.site import urlset
from tests.support.statsd import StatsdServer
from tests.support.wsgi_servers import WsgiServer

from ..processes import children_of
from ..workload import HOST, page

FRESH_S, LIFE_S = 10, 30
FAULTS = ("kill", "pause", "restart")
# A page's byte in the shared file. The last byte says whether the deploy is broken.
DEAD, ALIVE, REFUSES_AHREFS = range(3)
# Their threads are started when first needed, and stay.
RECHECK_THREADS = 2
# Two for each worker's cache. One is the site's, and one more may still be closing.
MAX_CONNECTIONS = 4 * 2 + 2
# The log keeps the sessions through a kill. Managed services evict by this policy.
REDIS_OPTIONS = "--maxmemory", "9mb", "--maxmemory-policy", "volatile-lru", "--appendonly", "yes"


def url_of(number):
    return f"http://{HOST}/products/{number}"


class Reply(NamedTuple):
    status: int
    from_storage: bool
    rendered_at: float
    is_whole: bool
    body: bytes


def send(host, method, target, agent=GOOGLEBOT):
    """Raises OSError if no response comes. http.client would cost more than the cache does."""
    request = f"{method} {target} HTTP/1.0\r\nHost: {HOST}\r\nUser-Agent: {agent}\r\n\r\n"
    with socket.socket() as connection:
        connection.settimeout(40)
        connection.connect(("127.0.0.1", host.port))
        connection.sendall(request.encode())
        head, _, body = b"".join(iter(lambda: connection.recv(65536), b"")).partition(b"\r\n\r\n")
    if not head:
        raise ConnectionError("no response")
    stamp = head.partition(b"X-Rendered-At: ")[2].partition(b"\r")[0]
    is_whole = bool(stamp) and body == page(2_000)
    return Reply(int(head[9:12]), b"Cache-Status" in head, float(stamp or 0), is_whole, body)


class _LoadedRedis(Redis):
    def _is_up(self):
        with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return super()._is_up() and client.ping()


class Fleet(contextlib.ExitStack):
    def __init__(self, folder, pages, store, sabotage):
        super().__init__()
        self.folder, self._pages, self._sabotage = folder, pages, sabotage
        self.away, self.all_up = None, threading.Event()
        self.all_up.set()
        self._store, self._back_at = store, {}

    def start(self):
        enter, folder = self.enter_context, self.folder
        (folder / "pages").write_bytes(bytes(self._pages + 1))
        self.alive = mmap.mmap(enter((folder / "pages").open("r+b")).fileno(), 0)
        self.publish([])
        self.redis = enter(_LoadedRedis("--dir", folder, *REDIS_OPTIONS))
        self.database = database = PostgreSQL()
        database.command += ["-c", f"max_connections={MAX_CONNECTIONS}"]
        enter(database)
        if self._store == "redis":
            nodes, store = {"Redis": self.redis}, self.redis.url
        else:
            nodes = {f"memcached {number}": enter(Memcached()) for number in (1, 2)}
            store = [node.address for node in nodes.values()]
        self.settings = {
            "enabled": True,
            "dry_run": False,
            "routes": [{"prefix": "/products/", "negative_cache": True}],
            "fresh_ms": FRESH_S * 1000,
            "life_ms": LIFE_S * 1000,
            "max_concurrent_checks": RECHECK_THREADS,
            "sitemaps": [folder / "sitemap.xml"],
            "sitemap_refresh_ms": 20_000,
            self._store: store,
            "database": database.new_database(),
            "statsd": enter(StatsdServer()).address,
            "reopen": {"dry_run": False},
        }
        options = {"pages": folder / "pages", "settings": self.settings, "sabotage": self._sabotage}
        options["sessions"] = self.redis.url
        log = enter((folder / "hosts.log").open("a"))
        self.hosts = [
            enter(WsgiServer("gunicorn-sync", "benchmarks.soak.shop:app", options, log))
            for _ in range(2)
        ]
        self.stores = {**nodes, "PostgreSQL": database}

    def publish(self, numbers):
        (self.folder / "next.xml").write_text(urlset(map(url_of, numbers)))
        (self.folder / "next.xml").replace(self.folder / "sitemap.xml")

    @contextlib.contextmanager
    def broken_deploy(self):
        self.alive[-1] = True
        yield
        self.alive[-1] = False

    def pick_host(self, chance):
        """As a load balancer does."""
        away = self.away
        return chance.choice([host for host in self.hosts if host is not away])

    def was_away(self, host, since):
        return host is self.away or self._back_at.get(host, 0) > since

    def workers(self):
        return [pid for host in self.hosts for pid in children_of(host.process.pid)]

    def inflict(self, fault, part, seconds):
        """Returns when the part listens again."""
        self.away = part
        self.all_up.clear()
        if fault == "pause":
            with paused(part):
                time.sleep(seconds)
        else:
            if fault == "kill":
                _kill(part)
                time.sleep(seconds)
            else:
                part.process.send_signal(
                    signal.SIGINT if isinstance(part, PostgreSQL) else signal.SIGTERM
                )
                part.process.wait(60)
            part.stop()
            part.start()
        self._back_at[part] = time.monotonic()
        self.away = None
        self.all_up.set()


def _kill(part):
    part.pause()  # or it would replace its children
    for pid in [*children_of(part.process.pid), part.process.pid]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    part.process.wait(30)
