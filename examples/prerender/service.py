"""A prerender service for the shop, behind the cache: GET /render?url=..."""

import shutil

from flask import Flask, abort, request
from renderer import Renderer

from negative_cache_wsgi.flask import init_app


def create_app() -> Flask:
    app = Flask(__name__)
    app.config.update(SHOP="http://127.0.0.1:8001", CHROMIUM="chromium")
    app.config["NEGATIVE_CACHE"] = {
        "enabled": True,
        "dry_run": False,
        "page_url": "query:url",
        "routes": [{"prefix": "/products/", "negative_cache": True}],
        "reopen": {"dry_run": False},
    }
    # PRERENDER_SHOP, PRERENDER_CHROMIUM, PRERENDER_NEGATIVE_CACHE__fresh_ms, ...
    app.config.from_prefixed_env("PRERENDER")
    shop = app.config["SHOP"].rstrip("/")
    app.config["NEGATIVE_CACHE"].setdefault("sitemaps", [f"{shop}/sitemap.xml"])

    chromium = shutil.which(app.config["CHROMIUM"])
    if chromium is None:
        raise RuntimeError(
            f"{app.config['CHROMIUM']} was not found. "
            "Install Chromium, or set PRERENDER_CHROMIUM to its path."
        )
    renderer = app.extensions["renderer"] = Renderer(chromium, shop)

    @app.get("/render")
    def render():
        url = request.args["url"]
        if not renderer.is_on_site(url):
            abort(403, f"Only pages of {shop} are rendered.")
        return renderer.render(url)

    init_app(app)
    return app
