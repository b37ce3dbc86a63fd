"""A generated shop: its 404 page, its sitemaps and its crawlers' requests."""

import io
import itertools
import random
import string
import sys
from functools import cache

from negative_cache_wsgi import NegativeCache
from negative_cache_wsgi.request.crawlers import GOOGLEBOT

HOST = "shop.example"
URLS_PER_FILE = 50_000
_serial = itertools.count()


@cache
def page(size=200_000):
    """Markup that gzips to about a sixth, as real pages do."""
    chance = random.Random(size)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(900)
    ]
    cards = (
        f'<li class="product-card"><a class="product-link" href="/products/{chance.choice(words)}">'
        f"{' '.join(chance.choices(words, k=5))}</a></li>\n"
        for _ in range(size // 80 + 1)
    )
    return "".join(cards).encode()[:size]


def slug(number):
    """Unordered, as real slugs are."""
    return f"{number * 2654435761 % 2**32:08x}-wool-hat-{number}"


def listed_url(number):
    return f"https://{HOST}/products/{slug(number)}"


def new_paths(count, prefix="/products/old-"):
    return [f"{prefix}{slug(next(_serial))}" for _ in range(count)]


def write_sitemaps(folder, urls, base="", per_file=URLS_PER_FILE):
    """Returns the index's path. `base` goes before each child's name."""
    folder.mkdir(exist_ok=True)
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<{} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n'
    starts = range(0, urls, per_file)
    for start in starts:
        records = "".join(
            f"<url><loc>{listed_url(number)}</loc><lastmod>2026-12-01</lastmod>"
            "<changefreq>daily</changefreq><priority>0.5</priority></url>\n"
            for number in range(start, min(urls, start + per_file))
        )
        (folder / f"{start}.xml").write_text(f"{head.format('urlset')}{records}</urlset>")
    children = "".join(f"<sitemap><loc>{base}{start}.xml</loc></sitemap>\n" for start in starts)
    (folder / "index.xml").write_text(f"{head.format('sitemapindex')}{children}</sitemapindex>")
    return folder / "index.xml"


def shop(environ, start_response):
    """Costs next to nothing, so that what is timed is the cache. The path chooses the answer."""
    path = environ["PATH_INFO"]
    if "/old-" not in path:
        start_response("200 OK", [("Content-Type", "text/html"), ("Content-Length", "4")])
        return [b"live"]
    body = dead_page(path)
    headers = [("Content-Type", "text/html; charset=utf-8"), ("Content-Length", str(len(body)))]
    start_response("404 Not Found", headers)
    return [body]


def dead_page(path):
    body = page(2_000 if "-small-" in path else 1_000_000 if "-large-" in path else 200_000)
    return body + path.encode() if "-own-" in path else body


def environ(path, agent=GOOGLEBOT, encoding="gzip, deflate, br"):
    """As gunicorn makes it behind a TLS proxy."""
    return {
        "wsgi.errors": sys.stderr,
        "wsgi.version": (1, 0),
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
        "wsgi.input": io.BytesIO(),
        "wsgi.url_scheme": "https",
        "REQUEST_METHOD": "GET",
        "QUERY_STRING": "",
        "RAW_URI": path,
        "SERVER_PROTOCOL": "HTTP/1.1",
        "HTTP_HOST": HOST,
        "HTTP_USER_AGENT": agent.encode().decode(),  # a new string, whose hash is not yet known
        "HTTP_ACCEPT": "text/html,*/*;q=0.8",
        "HTTP_ACCEPT_ENCODING": encoding,
        "HTTP_X_FORWARDED_FOR": "192.0.2.1",
        "HTTP_X_FORWARDED_PROTO": "https",
        "REMOTE_ADDR": "127.0.0.1",
        "REMOTE_PORT": "50000",
        "SERVER_NAME": "127.0.0.1",
        "SERVER_PORT": "8000",
        "PATH_INFO": path,
        "SCRIPT_NAME": "",
    }


def serve(app, environs):
    """Each request's status, headers and body, got as a server would get them."""
    heads, bodies = [], []

    def start_response(status, headers, exc_info=None):
        heads.append((status, headers))

    for each in environs:
        chunks = app(each, start_response)
        bodies.append(b"".join(chunks))
        if hasattr(chunks, "close"):
            chunks.close()
    return zip(heads, bodies, strict=True)


def cache_for(settings, **more):
    clock = more.pop("clock", None)
    return NegativeCache(shop, {**settings, **more}, clock=clock)
