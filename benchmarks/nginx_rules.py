"""What nginx does with `proxy_cache_valid 404`, on an injected clock, and a check of that."""

import http.client
import itertools
import threading
import time
from types import SimpleNamespace
from wsgiref.simple_server import WSGIRequestHandler, make_server

from werkzeug.http import http_date, parse_date, parse_dict_header

from .proxies import nginx
from .workload import environ, serve


class NginxRules:
    """A WSGI app in front of another. It models only 404s, and no Vary."""

    def __init__(self, app, clock, valid_s=3600):
        self._app, self._clock, self._valid_s, self._kept = app, clock, valid_s, {}

    def __call__(self, request, start_response):
        key, now = request["RAW_URI"], self._clock()
        is_read = request["REQUEST_METHOD"] in ("GET", "HEAD")
        until, head, body = self._kept.get(key, (0, None, None))
        if is_read and now < until:
            start_response(head[0], [*head[1], ("X-Cache", "HIT")])
            return [body]
        ((head, body),) = serve(self._app, [request])
        if is_read and head[0].startswith("404"):
            self._kept[key] = _valid_until(dict(head[1]), now, self._valid_s), head, body
        start_response(*head)
        return [body]


def _valid_until(headers, now, valid_s):
    control = parse_dict_header(headers.get("Cache-Control", ""))
    if "Set-Cookie" in headers or control.keys() & {"no-cache", "no-store", "private"}:
        return 0
    if seconds := control.get("s-maxage") or control.get("max-age"):
        return now + int(seconds)
    if "Expires" in headers:
        return expires.timestamp() if (expires := parse_date(headers["Expires"])) else 0
    return now + valid_s


_CONTROLS = ("no-cache", "no-store", "private", "max-age=0", "max-age=2", "must-revalidate")
_WORDS = [
    [],
    *([("Cache-Control", each)] for each in (*_CONTROLS, "max-age=600, s-maxage=2")),
    [("Expires", http_date(0))],
    [("Expires", "0")],
    [("Set-Cookie", "id=1")],
    [("CDN-Cache-Control", "no-store")],
    [("Surrogate-Control", "no-store")],
]
# Each is sent for every word above. A number is a wait in seconds.
_TRACE = ["GET", "GET", "GET as a browser", "POST", "GET", 3.5, "GET", "GET with a cookie"]
_CLIENTS = {"as a browser": {"User-Agent": "Firefox"}, "with a cookie": {"Cookie": "id=1"}}


def _origin(request, start_response):
    status = "200 OK" if request["REQUEST_METHOD"] == "POST" else "404 Not Found"
    start_response(status, list(_WORDS[int(request["PATH_INFO"][1:])]))
    return [b"Hats"]


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def check_against_nginx(world):
    """Raises unless real nginx and the model agree on each hit. Returns the requests sent."""
    model, serial = NginxRules(_origin, time.time), itertools.count()
    with make_server("127.0.0.1", 0, _origin, handler_class=_Quiet) as origin:
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        server, _ = nginx(world, SimpleNamespace(address=f"127.0.0.1:{origin.server_port}"))
        with server:
            for step in _TRACE:
                if isinstance(step, float):
                    time.sleep(step)
                    continue
                method, _, client = step.partition(" ")
                for number, word in enumerate(_WORDS):
                    real = http.client.HTTPConnection(server.address, timeout=30)
                    real.request(method, f"/{number}", headers=_CLIENTS.get(client, {}))
                    is_hit = real.getresponse().getheader("X-Cache") == "HIT"
                    real.close()
                    request = {**environ(f"/{number}"), "REQUEST_METHOD": method}
                    (((_, headers), _),) = serve(model, [request])
                    assert is_hit == ("X-Cache" in dict(headers)), (step, word, is_hit)
                    next(serial)
        origin.shutdown()
    return next(serial)
