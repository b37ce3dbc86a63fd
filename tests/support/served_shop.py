"""An app for real servers to load. Its clock and its pages are files that the test writes."""

import asyncio
import json
import os
import time
from pathlib import Path

from negative_cache_wsgi import NegativeCache
from negative_cache_wsgi.asgi import NegativeCacheMiddleware

options = json.loads(os.environ["APP_OPTIONS"])
folder = Path(options["folder"])


def clock():
    return (folder / "clock").stat().st_mtime


def shop(environ, start_response):
    page = folder / environ["PATH_INFO"].lstrip("/")
    if page.with_suffix(".hangs").exists():
        page.with_suffix(".hanging").touch()
        time.sleep(3600)
    start_response("200 OK" if page.exists() else "404 Not Found", [("Content-Type", "text/html")])
    return [] if environ["REQUEST_METHOD"] == "HEAD" else [b"<h1>Hats</h1>"]


async def async_shop(scope, receive, send):
    if scope["type"] == "lifespan":
        for event in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{event}.complete"})
        return
    page = folder / scope["path"].lstrip("/")
    if page.with_suffix(".hangs").exists():
        page.with_suffix(".hanging").touch()
        await asyncio.sleep(3600)
    status, headers = 200 if page.exists() else 404, [(b"content-type", b"text/html")]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    body = b"" if scope["method"] == "HEAD" else b"<h1>Hats</h1>"
    await send({"type": "http.response.body", "body": body})


app_on_asgi = NegativeCacheMiddleware(async_shop, options["settings"], clock=clock)
app = NegativeCache(shop, options["settings"], clock=clock)
if options["syncs_on_load"]:
    app.sync_sitemaps()
