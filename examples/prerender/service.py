"""The renderer behind the cache. nginx sends it crawlers' requests for pages, and PURGE."""

import os
import shutil
from urllib.parse import quote, urlsplit

import requests
from flask import Flask, request
from renderer import Renderer

from negative_cache_wsgi.flask import init_app

SITE = os.environ.get("SITE", "http://127.0.0.1:8000")


def exists(url: str) -> bool | None:
    """Asks the API what the page's script would ask it. None means that it could not say."""
    response = requests.get(f"{SITE}/api{urlsplit(url).path}", timeout=2)
    return {200: True, 404: False, 410: False}.get(response.status_code)


def create_app() -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["NEGATIVE_CACHE"] = {
        "enabled": True,
        "dry_run": False,
        "routes": [{"prefix": "/products/", "negative_cache": True, "answer_unseen": True}],
        "sitemaps": [f"{SITE}/sitemap.xml"],
        "exists": exists,
        "purge_token": os.environ.get("PURGE_TOKEN"),
        "reopen": {"dry_run": False},
    }
    # Any setting can be a variable too, such as PRERENDER_NEGATIVE_CACHE__redis.
    app.config.from_prefixed_env("PRERENDER")

    chromium = shutil.which(name := app.config.get("CHROMIUM", "chromium"))
    if chromium is None:
        raise RuntimeError(
            f"{name} was not found. Install Chromium, or set PRERENDER_CHROMIUM to its path."
        )
    renderer = app.extensions["renderer"] = Renderer(chromium, SITE)

    @app.get("/")
    @app.get("/<path:_>")
    def render(_=""):
        # Only the path and query are the client's, so no other site can be rendered.
        query = quote(request.query_string, safe="%&=+,/:;?@")
        return renderer.render(SITE + quote(request.path) + (query and f"?{query}"))

    init_app(app)
    return app
