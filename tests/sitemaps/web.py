"""A site's sitemaps, served over real HTTP."""

import contextlib
import hashlib
import threading

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from ..support.site import SHOP, urlset


def pages(*paths):
    return urlset(SHOP + path for path in paths)


def index(*children):
    named = "".join(f"<sitemap><loc>{child}</loc></sitemap>" for child in children)
    return f"<sitemapindex>{named}</sitemapindex>"


def listed(site):
    return {target.url.removeprefix(SHOP) for target in site.targets.all() if target.listed}


def is_open(site):
    site.crawl("/unlisted")
    return site.crawl("/unlisted").from_storage


def walk_if_due(site):
    """What the background thread does every two seconds."""
    site.cache.runtime.walker.walk_if_due()


class Web(dict):
    """Paths, each with its text, its status, both, or a function of the request that gives one."""

    def __init__(self):
        self.sends_etags, self.statuses, self.requests = True, [], []

    def __call__(self, environ, start_response):
        request = Request(environ)
        self.requests.append(request)
        found = self.get(request.path, 404)
        found = found(request) if callable(found) else found
        status, body = {int: (found, ""), str: (200, found)}.get(type(found), found)
        response = Response(body, status)
        if self.sends_etags and status == 200:
            response.set_etag(hashlib.sha256(body.encode()).hexdigest())
            response.make_conditional(request)
        self.statuses.append(response.status_code)
        return response(environ, start_response)


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


@contextlib.contextmanager
def serving():
    web = Web()
    server = make_server("127.0.0.1", 0, web, threaded=True, request_handler=_Quiet)
    web.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield web
    finally:
        server.shutdown()
