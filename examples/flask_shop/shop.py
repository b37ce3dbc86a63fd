"""A Flask shop behind the cache. See ../README.rst."""

import time
from pathlib import Path

from flask import Flask

from negative_cache_wsgi.flask import init_app

PRODUCTS = {"hat", "boots"}

app = Flask(__name__)
app.config["NEGATIVE_CACHE"] = {
    "enabled": True,
    "dry_run": False,
    "routes": [{"prefix": "/products/", "negative_cache": True, "ignore_params": ["utm_*"]}],
    "sitemaps": [Path(__file__).parent.parent / "sitemap.xml"],
}
# For example FLASK_NEGATIVE_CACHE__memcached=127.0.0.1:11211
app.config.from_prefixed_env()
init_app(app)


@app.get("/products/<name>")
def product(name):
    time.sleep(0.3)  # stands in for a render
    if name in PRODUCTS:
        return f"<h1>{name}</h1>"
    return "<h1>No such product</h1>", 404
