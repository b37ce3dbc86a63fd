"""The app that every worker loads. A shared file says which pages are alive, a byte for each."""

import json
import mmap
import os
import time
from urllib.parse import parse_qsl

import psycopg
import redis

from negative_cache_wsgi import NegativeCache, SitemapError, StoreError

from ..workload import page
from .fleet import ALIVE, REFUSES_AHREFS

options = json.loads(os.environ["APP_OPTIONS"])
with open(options["pages"], "rb") as file:
    alive = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def shop(environ, start_response):
    if environ["REQUEST_METHOD"] == "POST":
        start_response(operate(environ), [])
        return []
    *_, section, last = environ["PATH_INFO"].split("/")
    if section != "products":
        status, body = (
            ("404 Not Found", os.urandom(20_000)) if section == "junk" else account(section, last)
        )
        start_response(status, [("Content-Length", f"{len(body)}")])
        return [body]
    number = int(last)
    found = (ALIVE,) if "Ahrefs" in environ["HTTP_USER_AGENT"] else (ALIVE, REFUSES_AHREFS)
    status = "200 OK" if alive[number] in found and not alive[-1] else "404 Not Found"
    # Stored with the response, so that a hit tells when the origin gave it.
    rendered_at = time.monotonic()
    if number % 50 == 0:
        time.sleep(0.005)  # A slow render, which other requests overtake.
    body = page(2_000)
    start_response(
        status, [("X-Rendered-At", repr(rendered_at)), ("Content-Length", f"{len(body)}")]
    )
    return [body]


def account(action, session):
    """Connects for each request, as Django does by default."""
    try:
        with psycopg.connect(options["settings"]["database"], autocommit=True) as database:
            database.execute("SELECT 1")
        with redis.Redis.from_url(options["sessions"]) as sessions:
            if action == "login":
                sessions.set(f"session:{session}", bytes(10_000), ex=86_400)
            elif not sessions.delete(f"session:{session}"):
                return "401 Unauthorized", b""
    except (psycopg.Error, redis.RedisError) as error:
        return "500 Internal Server Error", str(error).encode()
    return "200 OK", b""


def operate(environ):
    name = environ["PATH_INFO"].lstrip("/")
    operations = {
        "purge": app.purge,
        "invalidate": app.invalidate,
        "sync": app.sync_sitemaps,
        "record": app.targets.record,
    }
    try:
        if name != options["sabotage"]:
            operations[name](**dict(parse_qsl(environ["QUERY_STRING"])))
    except (StoreError, SitemapError):
        return "409 Not Carried Out"
    return "204 No Content"


app = NegativeCache(shop, options["settings"])
