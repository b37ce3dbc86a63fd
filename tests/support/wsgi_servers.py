"""Production servers on loopback."""

import http.client
import json
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

from werkzeug.datastructures import Headers

from negative_cache_wsgi.request.crawlers import GOOGLEBOT

from .servers import ROOT, Server, free_port
from .site import Reply

_GUNICORN = "gunicorn --bind 127.0.0.1:{port} --workers 2 --no-control-socket {app}"
COMMANDS = {
    "gunicorn-sync": _GUNICORN,
    "gunicorn-gthread": _GUNICORN + " --threads 4",
    "gunicorn-gevent": _GUNICORN + " --worker-class gevent",
    "gunicorn-preload": _GUNICORN + " --preload",
    "gunicorn-gevent-preload": _GUNICORN + " --worker-class gevent --preload",
    "uwsgi": "uwsgi --http-socket 127.0.0.1:{port} --master --processes 2 --die-on-term "
    "--need-app --virtualenv {prefix} --module {app}",
    "waitress": "waitress-serve --listen 127.0.0.1:{port} {app}",
    "granian": "granian --interface wsgi --host 127.0.0.1 --port {port} --workers 2 "
    "--blocking-threads 4 {app}",
    "uvicorn": "uvicorn --host 127.0.0.1 --port {port} --workers 2 {app}_on_asgi",
    "granian-asgi": "granian --interface asgi --host 127.0.0.1 --port {port} --workers 2 "
    "{app}_on_asgi",
}


class WsgiServer(Server):
    """Serves `app`, which finds `options` as JSON in the variable APP_OPTIONS."""

    def __init__(self, name, app, options, log):
        port = free_port()
        program, *arguments = (
            word.format(port=port, app=app, prefix=sys.prefix) for word in COMMANDS[name].split()
        )
        environment = {**os.environ, "APP_OPTIONS": json.dumps(options, default=str)}
        command = [Path(sys.executable).with_name(program), *arguments]
        super().__init__(command, port, cwd=ROOT, env=environment, stdout=log, stderr=log)
        # waitress has no handler for SIGTERM.
        self.quit_signal = signal.SIGINT if name == "waitress" else signal.SIGTERM

    def request(self, path, agent=GOOGLEBOT, method="GET", timeout=30):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout)) as connection:
            connection.request(method, path, headers={"Host": "shop.example", "User-Agent": agent})
            response = connection.getresponse()
            return Reply(response.status, Headers(response.getheaders()), response.read())
