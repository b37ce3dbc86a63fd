"""A JavaScript shop. Every product URL is a 200 with an empty shell, which a script fills in.

It stands in for your app. It keeps its products in memory, and lets anybody change them.
"""

import os
from urllib.parse import quote

import requests
from flask import Flask, abort, redirect, render_template_string

SITE = os.environ.get("SITE", "http://127.0.0.1:8000")

SHELL = """<!doctype html>
<html lang="en">
<head><meta charset="utf-8"><title>Shop</title></head>
<body>
<h1></h1>
<script type="module">
  const addToHead = (tag, properties) =>
    document.head.append(Object.assign(document.createElement(tag), properties));
  const response = await fetch("/api" + location.pathname);
  if (response.ok) {
    const product = await response.json();
    document.querySelector("h1").textContent = product.name;
    addToHead("link", { rel: "canonical", href: location.origin + location.pathname });
  } else {
    document.querySelector("h1").textContent = "Not available";
    addToHead("meta", { name: "prerender-status-code", content: response.status });
  }
  window.prerenderReady = true;
</script>
</body>
</html>
"""
SITEMAP = """<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
{% for url in urls %}<url><loc>{{ url }}</loc></url>{% endfor %}
</urlset>
"""


def url_of(slug: str) -> str:
    return f"{SITE}/products/{quote(slug)}"


def purge(url: str) -> None:
    """Tells the cache that the page is there. Call it once the API has the product."""
    headers = {"Authorization": f"Bearer {os.environ['PURGE_TOKEN']}"}
    requests.request("PURGE", url, headers=headers, timeout=5).raise_for_status()


def create_app() -> Flask:
    app = Flask(__name__)
    on_sale = {"felt-hat", "wool-scarf"}

    @app.get("/")
    def home():
        return redirect(url_of("felt-hat"))

    @app.get("/products/<slug>")
    def page(slug):
        return SHELL

    @app.get("/api/products/<slug>")
    def product(slug):
        if slug not in on_sale:
            abort(404)
        return {"name": slug.replace("-", " ").capitalize()}

    @app.put("/api/products/<slug>")
    def put_on_sale(slug):
        on_sale.add(slug)
        purge(url_of(slug))
        return "", 204

    @app.delete("/api/products/<slug>")
    def withdraw(slug):
        on_sale.discard(slug)
        return "", 204

    @app.get("/sitemap.xml")
    def sitemap():
        urls = [url_of(slug) for slug in sorted(on_sale)]
        return render_template_string(SITEMAP, urls=urls), {"Content-Type": "application/xml"}

    return app
