"""The same site, with its scripted origin and its crawlers speaking ASGI."""

import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from werkzeug.datastructures import Headers
from werkzeug.test import run_wsgi_app

from negative_cache_wsgi.asgi import NegativeCacheMiddleware

from .site import Reply, Site

SOURCE = "negative_cache.source"


@functools.cache
def server_loop():
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(32))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def on_loop(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, server_loop()).result(60)


def scope_of(environ):
    headers = [
        (key[5:].lower().replace("_", "-").encode(), value.encode("latin-1"))
        for key, value in environ.items()
        if key.startswith("HTTP_")
    ]
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": environ["REQUEST_METHOD"],
        "scheme": environ["wsgi.url_scheme"],
        "root_path": environ["SCRIPT_NAME"],
        "path": environ["PATH_INFO"].encode("latin-1").decode(errors="replace"),
        "raw_path": environ["RAW_URI"].partition("?")[0].encode("latin-1"),
        "query_string": environ["QUERY_STRING"].encode("latin-1"),
        "headers": headers,
        "server": (environ["SERVER_NAME"], int(environ["SERVER_PORT"])),
        "user": SimpleNamespace(is_authenticated="REMOTE_USER" in environ),
        "client": (environ["REMOTE_ADDR"], 1) if "REMOTE_ADDR" in environ else None,
    }


def as_asgi(wsgi_app):
    async def app(scope, receive, send):
        query = scope["query_string"].decode("latin-1")
        environ = {
            "REQUEST_METHOD": scope["method"],
            "PATH_INFO": scope["path"],
            "RAW_URI": scope["raw_path"].decode("latin-1") + ("?" + query if query else ""),
            **({"REMOTE_ADDR": scope["client"][0]} if scope["client"] else {}),
        }
        for name, value in scope["headers"]:
            environ["HTTP_" + name.decode().upper().replace("-", "_")] = value.decode("latin-1")

        def noting_the_source(environ, start_response):
            body = wsgi_app(environ, start_response)
            scope[SOURCE] = environ.get(SOURCE)
            return body

        body, status, headers = await asyncio.to_thread(
            run_wsgi_app, noting_the_source, environ, True
        )
        raw = [(name.encode(), value.encode("latin-1")) for name, value in headers]
        await send({"type": "http.response.start", "status": int(status[:3]), "headers": raw})
        for chunk in body:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    return app


async def call(app, scope):
    """Returns the messages that the app sent."""
    sent, received = [], asyncio.Queue()
    received.put_nowait({"type": "http.request", "body": b""})

    async def send(message):
        sent.append(message)

    await app(scope, received.get, send)
    return sent


def reply_of(messages):
    start, *rest = messages
    headers = [(name.decode().title(), value.decode("latin-1")) for name, value in start["headers"]]
    return Reply(start["status"], Headers(headers), b"".join(m.get("body", b"") for m in rest))


class AsgiSite(Site):
    def make_cache(self):
        return NegativeCacheMiddleware(as_asgi(self.origin), self.settings, clock=self.clock)

    def scope(self, target, **options):
        return scope_of(self.environ(target, **options))

    def request(self, target, **options):
        return reply_of(on_loop(call(self.cache, self.scope(target, **options))))
