"""The ASGI apps that the HTTP benchmark serves: ours and its peers, each on FastAPI and Redis."""

import gzip
import json
import os

from fastapi import FastAPI, Response

from . import workload

SETTINGS = json.loads(os.environ["SETTINGS"])
PACKED = gzip.compress(workload.page())


def _shop(caching=lambda view: view):
    """At a peer's best: the response is cached already gzipped."""
    app, renders = FastAPI(), []

    @app.get("/products/{name}")
    @caching
    async def product(name: str):
        renders.append(name)
        return Response(PACKED, 404, {"Content-Encoding": "gzip", "X-Render": str(len(renders))})

    return app


def cashews_app():
    from cashews import cache

    cache.setup(SETTINGS["redis"], suppress=False)
    return _shop(cache(ttl=3600, key="cashews:{name}", protected=False))


def fastapi_cache_app():
    from fastapi_cache import FastAPICache
    from fastapi_cache.backends.redis import RedisBackend
    from fastapi_cache.coder import PickleCoder
    from fastapi_cache.decorator import cache
    from redis.asyncio import from_url

    FastAPICache.init(RedisBackend(from_url(SETTINGS["redis"])), coder=PickleCoder)
    return _shop(cache(expire=3600))


def ours_app():
    from negative_cache_wsgi.asgi import NegativeCacheMiddleware

    app = _shop()
    app.add_middleware(NegativeCacheMiddleware, settings=SETTINGS)
    return app
