"""The workers of one site, whose origin answers each request only when told to."""

import contextlib
import threading
import time
from http import HTTPStatus

from werkzeug.datastructures import Headers

from negative_cache_wsgi.errors import StoreError

from .model import CHECK_TIMEOUT_S, WORDS, Asked, Model
from .site import SHOP, Reply

ARMED, DRY, NEXT_RELEASE = (0, 1), 2, 3
# What an app may need to find a page, and what would make a re-check's status say nothing.
_NEEDED = {"HTTP_X_TENANT": "hats", "shop.tenant": "hats"}
_CONDITIONS = {"HTTP_IF_NONE_MATCH": '"old"', "HTTP_RANGE": "bytes=0-"}


class Fleet:
    """Two armed workers, one still in a dry run, and an armed one of another release."""

    def __init__(self, make_site, faults):
        self.faults = faults
        self.workers = [
            make_site(
                dry_run=worker == DRY,
                release="next" if worker == NEXT_RELEASE else "this",
                routes=[{"prefix": "/", "negative_cache": True, "ignore_params": ["utm_*"]}],
                exclude_bots=["bingbot"],
                check_timeout_ms=CHECK_TIMEOUT_S * 1000,
                max_concurrent_checks=2,
                max_wait_ms=0,  # a request would wait for one that the origin is holding
                reopen={"enabled": False},
                **faults.settings(),
            )
            for worker in (*ARMED, DRY, NEXT_RELEASE)
        ]
        for site in self.workers:
            # The machine does the housekeeping itself, so that a run can be repeated.
            site.cache.runtime._tending.stop()
            site.cache.runtime._saving.stop()
            site.cache.runtime._forwarding.stop()
            site.cache.runtime.engine.doubts.job.stop()
            site.cache.metrics.close()
        self.clock = self.workers[0].clock
        self.workers[0].origin.app = self._origin
        self.model = Model(self.clock)
        self.held = {}  # each call that the origin has yet to finish, and what moves it on
        self._thread, self._worker, self._latest = threading.current_thread(), None, None
        self.asked = None  # by the latest request
        self._arrived, self._arrival = set(), threading.Condition()
        self.blind_to = ()  # the methods for which a probe gets 404
        self.probes, self.faulty_asks, self._releasing = [], [], False

    def request(self, worker, path, **options):
        """The reply if it came from storage, or else the origin's call, which is now held."""
        site, head = self.workers[worker], []
        self._worker, self._latest = worker, None
        environ = site.environ(path, **options, **_NEEDED, **_CONDITIONS)
        self.asked = self._asked(environ)
        body = site.cache(environ, lambda *sent: head.extend(sent))
        if call := self._latest:
            self.held[call] = _ClientResponse(body)
            _await_writes(site)
            return call
        with self._arrival:
            assert self._arrival.wait_for(self._every_recheck_has_arrived, 30)
        return Reply(int(head[0][:3]), Headers(head[1]), b"".join(body))

    def release(self, call, headers_only):
        held, site = self.held[call], self.workers[call.worker]
        self._releasing = True
        if headers_only:
            held.send_headers()
        else:
            held.finish()
            del self.held[call]
        runtime = site.cache.runtime
        while runtime.asker.taken > len(runtime.rechecks.running):
            time.sleep(0.0002)
        self._releasing = False
        runtime.engine.doubts.drain()
        _await_writes(site)

    def tend(self):
        for site in self.workers:
            site.tend()
            site.cache.runtime.engine.doubts.drain()
            _await_writes(site)

    def stored_calls(self, path):
        record = self._reading(path).record
        return [int(dict(x.headers)["X-Call"]) for x in record.entries] if record else []

    def evict(self, what, path):
        runtimes = [site.cache.runtime for site in self.workers]
        reading = self._reading(path)
        if what == "epoch":
            self.faults.evict(reading.node.epoch_key)
        elif what == "record":
            self.faults.evict(reading.key)
        else:
            for runtime in runtimes:
                runtime.bodies.held.clear()
            for entry in reading.record.entries if reading.record else ():
                self.faults.evict(runtimes[0].bodies.key(entry.body))

    def back_up(self, paths):
        node = self._reading(paths[0]).node
        keys = [*(self._reading(path).key for path in paths), node.epoch_key, node.bans_key]
        return dict(zip(keys, node.run(lambda connection, _: connection.read(keys)), strict=True))

    def restore(self, backup):
        node = self.workers[0].cache.runtime.nodes.only
        for key, value in backup.items():
            self.faults.evict(key)
            if value is not None:
                node.run(lambda connection, item: connection.write(*item, 0), (key, value))

    def counted(self, *series):
        """The whole fleet's total under each series."""
        counts = [item for site in self.workers for item in site.counted().items()]
        return [sum(n for name, n in counts if name.startswith(each)) for each in series]

    def _reading(self, path):
        runtime = self.workers[0].cache.runtime
        return runtime.records.read(runtime.pages.of_url(SHOP + path))

    def _asked(self, environ):
        agent, release = environ["HTTP_USER_AGENT"], self.workers[self._worker].settings["release"]
        crawler = "Googlebot" if "Googlebot" in agent else agent
        altered = bool(environ["QUERY_STRING"])
        return Asked(environ["PATH_INFO"], "Mobile" in agent, altered, crawler, release)

    def _running_rechecks(self):
        return {
            each for site in self.workers for each in site.cache.runtime.rechecks.running.copy()
        }

    def _every_recheck_has_arrived(self):
        return self._running_rechecks() <= self._arrived

    def _origin(self, environ, start_response):
        is_ours, method = threading.current_thread() is not self._thread, environ["REQUEST_METHOD"]
        if is_ours and (not _NEEDED.items() <= environ.items() or _CONDITIONS.keys() & environ):
            self.faulty_asks.append(environ)
        # A request may start a re-check, and only a response may start a probe.
        if is_ours and self._releasing:
            self.probes.append(method)
            start_response("404 Not Found" if method in self.blind_to else "200 OK", [])
            return []
        call = self.model.begin(self._worker, self._asked(environ), method, is_recheck=is_ours)
        if is_ours:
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
    """A read on the same connection, so that the server has had the unacknowledged writes."""
    for node in site.cache.runtime.nodes.all:
        with contextlib.suppress(StoreError):
            node.run(lambda connection, _: connection.read([b"nothing"]))


def _respond(call, environ, start_response):
    if call.snapshot:
        environ["negative_cache.source"] = "snapshot"
    headers = [("Content-Type", "text/plain"), ("X-Call", str(call.began)), ("ETag", '"new"')]
    headers += WORDS[call.word][0].items()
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
