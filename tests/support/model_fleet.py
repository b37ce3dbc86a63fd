"""The workers of one site, whose origin answers each request only when told to."""

import contextlib
import threading
from http import HTTPStatus

from werkzeug.datastructures import Headers

from negative_cache_wsgi.errors import StoreError

from .model import CHECK_TIMEOUT_S, Model
from .site import SHOP, Reply

ARMED, DRY = (0, 1), 2


class Fleet:
    """Two armed workers, and one still in a dry run."""

    def __init__(self, make_site, faults):
        self.faults = faults
        self.workers = [
            make_site(
                dry_run=worker == DRY,
                exclude_bots=["bingbot"],
                check_timeout_ms=CHECK_TIMEOUT_S * 1000,
                max_concurrent_checks=2,
                reopen={"enabled": False},
                **faults.settings(),
            )
            for worker in (*ARMED, DRY)
        ]
        for site in self.workers:
            # The machine does the housekeeping itself, so that a run can be repeated.
            site.cache.runtime._tending.stop()
            site.cache.metrics.close()
        self.clock = self.workers[0].clock
        self.workers[0].origin.app = self._origin
        self.model = Model(self.clock)
        self.held = {}  # each call that the origin has yet to finish, and what moves it on
        self._thread, self._worker, self._latest = threading.current_thread(), None, None
        self._arrived, self._arrival = set(), threading.Condition()

    def request(self, worker, path, **options):
        """The reply if it came from storage, or else the origin's call, which is now held."""
        site, head = self.workers[worker], []
        self._worker, self._latest = worker, None
        body = site.cache(site.environ(path, **options), lambda *sent: head.extend(sent))
        if call := self._latest:
            self.held[call] = _ClientResponse(body)
            _await_writes(site)
            return call
        with self._arrival:
            assert self._arrival.wait_for(self._every_recheck_has_arrived, 30)
        return Reply(int(head[0][:3]), Headers(head[1]), b"".join(body))

    def release(self, call, headers_only):
        held = self.held[call]
        if headers_only:
            held.send_headers()
        else:
            held.finish()
            del self.held[call]
        _await_writes(self.workers[call.worker])

    def evict(self, what, path):
        runtimes = [site.cache.runtime for site in self.workers]
        reading = runtimes[0].records.read(runtimes[0].pages.of_url(SHOP + path))
        if what == "epoch":
            self.faults.evict(reading.node.epoch_key)
        elif what == "record":
            self.faults.evict(reading.key)
        else:
            for runtime in runtimes:
                runtime.bodies.held.clear()
            for entry in reading.record.entries if reading.record else ():
                self.faults.evict(runtimes[0].bodies.key(entry.body))

    def counted(self, *series):
        """The whole fleet's total under each series."""
        counts = [item for site in self.workers for item in site.counted().items()]
        return [sum(n for name, n in counts if name.startswith(each)) for each in series]

    def _running_rechecks(self):
        return {
            each for site in self.workers for each in site.cache.runtime.rechecks.running.copy()
        }

    def _every_recheck_has_arrived(self):
        return self._running_rechecks() <= self._arrived

    def _origin(self, environ, start_response):
        is_recheck = threading.current_thread() is not self._thread
        mobile, method = "Mobile" in environ["HTTP_USER_AGENT"], environ["REQUEST_METHOD"]
        call = self.model.begin(self._worker, environ["PATH_INFO"], mobile, method, is_recheck)
        if is_recheck:
            with self._arrival:
                (recheck,) = self._running_rechecks() - self._arrived
                held = self.held[call] = _RecheckResponse(recheck.done)
                self._arrived.add(recheck)
                self._arrival.notify()
            held.released.wait()
        else:
            self._latest = call
        return _respond(call, environ, start_response)


def _await_writes(site):
    """A read on the same connection, so that memcached has had the unacknowledged writes."""
    for node in site.cache.runtime.nodes.all:
        with contextlib.suppress(StoreError):
            node.run(lambda connection, _: connection.read([b"nothing"]))


def _respond(call, environ, start_response):
    if call.snapshot:
        environ["negative_cache.source"] = "snapshot"
    headers = [("Content-Type", "text/plain"), ("X-Call", str(call.began))]
    start_response(f"{call.status} {HTTPStatus(call.status).phrase}", headers)
    yield b"call "
    yield b"%d" % call.began


class _ClientResponse:
    def __init__(self, body):
        self._body = body

    def send_headers(self):
        next(iter(self._body))

    def finish(self):
        list(self._body)
        self._body.close()


class _RecheckResponse:
    def __init__(self, done):
        self._done, self.released = done, threading.Event()

    def finish(self):
        self.released.set()
        assert self._done.wait(30)
