"""The servers and the index that the benchmarks share, each made when first needed."""

import shutil
import socket
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from tests.support.servers import Memcached, PostgreSQL, Redis

from . import workload


class World(ExitStack):
    def __init__(self, urls):
        super().__init__()
        self.urls = urls
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)  # nginx and Varnish drop root

    def new_memcached(self):
        return self.enter_context(Memcached(megabytes=4096))

    def cache(self, settings, **more):
        cache = workload.cache_for(settings, **more)
        self.callback(cache.close)
        return cache

    @cached_property
    def memcached(self):
        return self.new_memcached()

    @cached_property
    def postgresql(self):
        return self.enter_context(PostgreSQL())

    @cached_property
    def _statsd(self):
        listener = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"

    def indexed(self, urls, database=None):
        """Settings with every guard and the metrics on, whose index holds that many URLs."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        settings = {
            "enabled": True,
            "dry_run": False,
            "routes": [
                {"prefix": "/products/", "negative_cache": True, "ignore_params": ["utm_*"]}
            ],
            "sitemaps": [str(workload.write_sitemaps(folder, urls))],
            "database": database or str(folder / "cache.sqlite3"),
            "memcached": [self.memcached.address],
            "statsd": self._statsd,
        }
        cache = workload.cache_for(settings)
        assert cache.sync_sitemaps().urls == urls
        cache.close()
        return settings

    def apart(self, settings=None, **store):
        """On another store, and so with a copy of the index: a database vouches for one store."""
        settings = settings or self._unused_settings
        copy = shutil.copy(settings["database"], tempfile.mkdtemp(dir=self.folder))
        return {**settings, "database": copy, "memcached": None, **store}

    @cached_property
    def _unused_settings(self):
        return self.indexed(self.urls)

    @cached_property
    def settings(self):
        return self.apart(memcached=[self.memcached.address])

    @cached_property
    def embedded_settings(self):
        return self.apart()

    @cached_property
    def postgresql_settings(self):
        return self.indexed(self.urls, self.postgresql.new_database())

    @cached_property
    def redis_settings(self):
        return self.apart(redis=self.enter_context(Redis()).url)
