"""Evictions and outages for the state machine, made in the real stores."""

import contextlib
import select
import socket
import socketserver
import sqlite3
import threading

from pymemcache.client.base import Client
from redis import Redis

from negative_cache_wsgi.database import schema


class _Forwarder(socketserver.BaseRequestHandler):
    def handle(self):
        relay, near = self.server, self.request
        with socket.create_connection(relay.upstream) as far, contextlib.suppress(OSError):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                data = source.recv(1 << 16)
                if not data or relay.is_cut:
                    relay.has_lost_data |= bool(data)
                    return
                relay.requests += source is near
                (far if source is near else near).sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    """One worker's way to a server. While it is cut, the server keeps its data."""

    daemon_threads = True
    is_cut = has_lost_data = False
    requests = 0

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream = "127.0.0.1", server.port
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class SQLiteFaults:
    """Entries and the guard's index in one file."""

    def __init__(self, path):
        self._connection = sqlite3.connect(path, timeout=30, isolation_level=None)
        self._connection.execute("PRAGMA synchronous = OFF")

    def settings(self):
        """For one more worker."""
        return {}

    def evict(self, key):
        self._connection.execute(f"DELETE FROM {schema.items.name} WHERE key = ?", (key,))

    def guard_outage(self):
        return self._hiding(schema.listings.name)

    def store_outage(self, worker):
        """A store that cannot be read, or for odd workers one that cannot be written."""
        return self._refusing_writes() if worker % 2 else self._hiding(schema.items.name)

    def close(self):
        self._connection.close()

    @contextlib.contextmanager
    def _hiding(self, table):
        self._connection.execute(f"ALTER TABLE {table} RENAME TO hidden")
        yield
        self._connection.execute(f"ALTER TABLE hidden RENAME TO {table}")

    @contextlib.contextmanager
    def _refusing_writes(self):
        for write in ("INSERT", "UPDATE"):
            self._connection.execute(
                f"CREATE TRIGGER no_{write} BEFORE {write} ON {schema.items.name} "
                "BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
            )
        yield
        self._connection.executescript("DROP TRIGGER no_INSERT; DROP TRIGGER no_UPDATE")


class ServerFaults(SQLiteFaults):
    """Entries in a TCP server, and the guard's index in the file.

    `client` has `delete` and `close`, and `settings_for` gives the settings for an address.
    """

    def __init__(self, path, server, client, settings_for):
        super().__init__(path)
        self._server, self._client, self._settings_for = server, client, settings_for
        self._relays = []

    def settings(self):
        self._relays.append(Relay(self._server))
        return self._settings_for(self._relays[-1].address)

    def evict(self, key):
        self._client.delete(key)

    @contextlib.contextmanager
    def store_outage(self, worker):
        """One worker loses the server, and the others go on using it."""
        self._relays[worker].is_cut = True
        yield
        self._relays[worker].is_cut = False

    def close(self):
        super().close()
        self._client.close()
        for relay in self._relays:
            relay.close()


class MemcachedFaults(ServerFaults):
    def __init__(self, path, memcached):
        client = Client(memcached.address, default_noreply=False)
        super().__init__(path, memcached, client, lambda address: {"memcached": [address]})


class RedisFaults(ServerFaults):
    def __init__(self, path, redis):
        client = Redis.from_url(redis.url, protocol=2)
        super().__init__(path, redis, client, lambda address: {"redis": f"redis://{address}"})
