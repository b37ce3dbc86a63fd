"""The peers, and the apps that the HTTP benchmark serves."""

import gzip
import json
import os

from . import workload


def bare():
    """The least that a WSGI app can do to send the page."""
    body = gzip.compress(workload.page())
    headers = [
        ("Content-Type", "text/html; charset=utf-8"),
        ("Content-Encoding", "gzip"),
        ("Content-Length", str(len(body))),
    ]

    def app(environ, start_response):
        start_response("404 Not Found", list(headers))
        return [body]

    return app


def flask_caching(memcached=None, gzipped=True, redis=None):
    """At its best: the response is cached already gzipped, through one plain client."""
    from flask import Flask, Response, request
    from flask_caching import Cache
    from pymemcache.client.base import Client
    from pymemcache.serde import pickle_serde

    app = Flask(__name__)
    app.renders = 0
    address = memcached or json.loads(os.environ["SETTINGS"])["memcached"][0]
    client = Client(address, serde=pickle_serde, no_delay=True, default_noreply=False)
    config = {"CACHE_TYPE": "MemcachedCache", "CACHE_MEMCACHED_SERVERS": client}
    if redis:
        config = {"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": redis}
    cache = Cache(app, config=config)
    shared = gzip.compress(workload.page())

    @app.get("/products/<name>")
    @cache.cached(timeout=3600)
    def product(name):
        app.renders += 1
        if not gzipped:
            return Response(workload.dead_page(request.path), 404)
        return Response(shared, 404, {"Content-Encoding": "gzip", "X-Render": app.renders})

    return app


def ours():
    return workload.cache_for(json.loads(os.environ["SETTINGS"]))


def through_flask(settings):
    from flask import Flask

    from negative_cache_wsgi.flask import init_app

    app = Flask(__name__)
    app.config["NEGATIVE_CACHE"] = settings
    return app, init_app(app)


def through_django(settings):
    from django.conf import settings as django_settings

    from negative_cache_wsgi.django import get_wsgi_application

    django_settings.configure(NEGATIVE_CACHE=settings)
    return get_wsgi_application()


def __getattr__(name):
    """`bare_app`, `ours_app` and `flask_caching_app`, for servers that take no factory."""
    if not name.endswith("_app"):
        raise AttributeError(name)
    return globals()[name.removesuffix("_app")]()
