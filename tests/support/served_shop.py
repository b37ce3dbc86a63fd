"""An app for real servers to load. Its clock and its pages are files that the test writes."""

import json
import os
import time
from pathlib import Path

from negative_cache_wsgi import NegativeCache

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


app = NegativeCache(shop, options["settings"], clock=clock)
if options["syncs_on_load"]:
    app.sync_sitemaps()
