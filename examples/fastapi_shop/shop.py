"""A FastAPI shop behind the cache. See ../README.rst."""

import asyncio
import os
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from negative_cache_wsgi.asgi import NegativeCacheMiddleware, get_cache

PRODUCTS = {"hat", "boots"}

app = FastAPI()
app.add_middleware(
    NegativeCacheMiddleware,
    settings={
        "enabled": True,
        "dry_run": False,
        "routes": [{"prefix": "/products/", "negative_cache": True, "ignore_params": ["utm_*"]}],
        "sitemaps": [Path(__file__).parent.parent / "sitemap.xml"],
        "redis": os.environ.get("REDIS_URL"),
    },
)


@app.get("/products/{name}")
async def product(name: str):
    await asyncio.sleep(0.3)  # stands in for a render
    if name in PRODUCTS:
        return HTMLResponse(f"<h1>{name}</h1>")
    return HTMLResponse("<h1>No such product</h1>", 404)


async def publish(name: str):
    PRODUCTS.add(name)
    await asyncio.to_thread(get_cache(app).purge, f"https://shop.example/products/{name}")
