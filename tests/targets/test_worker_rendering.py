"""The request that a render makes, and what the `render` setting may return."""

import gzip
import io
import itertools
import sys
import threading
from wsgiref.validate import validator

import flask
import pytest
import requests
from werkzeug.serving import make_server
from werkzeug.test import Client
from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

from negative_cache_wsgi import SettingsError
from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from negative_cache_wsgi.targets.rendering import render_through_origin, render_verdict
from negative_cache_wsgi.targets.worker import Worker

from ..support.site import SHOP

HAT = f"{SHOP}/hat"
NOINDEX = b'<meta name="robots" content="noindex">'


@pytest.fixture
def site(make_site):
    return make_site()


def test_the_request_is_googlebots_and_conforms_to_wsgi(site):
    site.origin.app = validator(Response("Hat"))

    render_through_origin(site.cache, "https://Shop.example:8443/café/a%2Fb?q=é#top")

    environ = site.origin.environs[0]
    request = Request(environ)
    assert (request.method, request.host_url) == ("GET", "https://shop.example:8443/")
    assert (request.path, request.args["q"]) == ("/café/a/b", "é")
    assert (environ["SERVER_NAME"], environ["SERVER_PORT"]) == ("shop.example", "8443")
    assert environ["RAW_URI"] == "/caf%C3%A9/a%2Fb?q=%C3%A9"
    assert (environ["HTTP_USER_AGENT"], environ["negative_cache.render"]) == (GOOGLEBOT, True)


def test_a_render_is_never_answered_from_storage(site):
    site.crawl("/hat")
    site.origin.answers(200)
    assert site.crawl("/hat").from_storage

    assert render_verdict(site.cache, HAT) == "indexable"
    assert site.counted("origin_fetch.") == {"miss": 1, "render": 1}


@pytest.mark.parametrize(
    ("settings", "request_line"),
    [
        ({"page_url": "path"}, "localhost /https://shop.example/hat?a=1&b=2"),
        (
            {"page_url": "query:page"},
            "localhost /render?page=https%3A%2F%2Fshop.example%2Fhat%3Fa%3D1%26b%3D2",
        ),
        (
            {"page_url": lambda environ: None, "render_url": "http://renderer:3000/r/{url}"},
            "renderer:3000 /r/https://shop.example/hat?a=1&b=2",
        ),
    ],
)
def test_a_prerender_service_is_asked_in_its_own_way(make_site, settings, request_line):
    site = make_site(**settings)
    site.origin.answers(200, b'<link rel="canonical" href="/hat?a=1&amp;b=2">')

    assert render_verdict(site.cache, f"{HAT}?a=1&b=2") == "indexable"
    assert "{HTTP_HOST} {RAW_URI}".format(**site.origin.environs[0]) == request_line


def test_a_callable_page_url_needs_a_way_to_render(make_site):
    with pytest.raises(SettingsError, match=r"Set 'render_url'.* or set 'render'"):
        Worker(make_site(page_url=lambda environ: None).cache)
    site = make_site(page_url=lambda environ: None, render=lambda url: "noindex")
    assert render_verdict(site.cache, HAT) == "noindex"


def test_the_routes_ignored_parameters_are_no_mismatch(make_site):
    site = make_site(routes=[{"prefix": "/", "ignore_params": ["utm_*"]}])
    site.origin.answers(200, b'<link rel="canonical" href="/hat?utm_source=page">')

    assert render_verdict(site.cache, HAT) == "indexable"


def test_gzip_is_undone(site):
    site.origin.answers(200, gzip.compress(NOINDEX), {"Content-Encoding": "gzip"})

    assert render_through_origin(site.cache, HAT) == (200, [("Content-Type", "text/html")], NOINDEX)


def test_an_endless_body_is_cut_and_closed(site):
    closed = []
    site.origin.app = Response(itertools.repeat(NOINDEX + b" " * 65_536), mimetype="text/html")
    site.origin.app.call_on_close(lambda: closed.append(True))

    assert render_verdict(site.cache, HAT) == "noindex"
    assert closed == [True]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ({"status": 200, "snapshot": True}, "it is a snapshot"),
        ({"status": 404, "snapshot": True}, "it is a snapshot"),
        ({"status": 200, "headers": {"Content-Length": "900"}}, "of 900 bytes"),
        ({"status": 200, "headers": {"Content-Encoding": "br"}}, "encoded as 'br'"),
        ({"status": 503}, "its status is 503"),
    ],
)
def test_what_is_no_render_is_an_error(site, script, cause, caplog):
    site.origin.answers(**script)

    assert render_verdict(site.cache, HAT) == "error"
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("render", "expected"),
    [
        (lambda url: "redirect", "redirect"),
        (lambda url: (410, None, None), "http-gone"),
        (lambda url: ("200 OK", [("X-Robots-Tag", "none")], b"Hat"), "noindex"),
        (lambda url: (200, {}, NOINDEX.decode()), "noindex"),
        (lambda url: flask.Response(NOINDEX), "noindex"),
        (lambda url: flask.Response(io.BytesIO(NOINDEX), direct_passthrough=True), "noindex"),
        (lambda url: Client(flask.Response(NOINDEX)).get(url), "noindex"),
        (lambda url: redirect("/cap"), "redirect"),
    ],
)
def test_what_the_render_setting_may_return(make_site, render, expected):
    site = make_site(render=render)

    assert render_verdict(site.cache, HAT) == expected
    assert site.origin.requests == []


def test_a_response_of_requests_is_read_as_the_server_first_sent_it(make_site):
    @Request.application
    def renderer(request):
        if request.path == "/old-hat":
            return redirect("/hat")
        return flask.Response(gzip.compress(NOINDEX), headers={"Content-Encoding": "gzip"})

    with make_server("127.0.0.1", 0, renderer) as server, requests.Session() as session:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        session.trust_env, address = False, f"http://127.0.0.1:{server.server_port}"
        site = make_site(render=lambda url: session.get(url.replace(SHOP, address)))
        verdicts = [render_verdict(site.cache, url) for url in (HAT, f"{SHOP}/old-hat")]
        server.shutdown()

    assert verdicts == ["noindex", "redirect"]


@pytest.mark.parametrize(
    ("render", "cause"),
    [
        (lambda url: 1 / 0, "ZeroDivisionError"),
        (lambda url: sys.exit("no browser"), "SystemExit: no browser"),
        (lambda url: "gone", "Unknown verdict 'gone'"),
        (lambda url: None, "'render' returned a NoneType"),
        (lambda url: (200, {}, None), "no body"),
    ],
)
def test_a_crash_or_any_other_result_is_an_error(make_site, render, cause, caplog):
    assert render_verdict(make_site(render=render).cache, HAT) == "error"
    assert cause in caplog.text


def test_a_render_keeps_the_callers_flask_context(make_site):
    site = make_site(render=lambda url: flask.g.verdict)

    with flask.Flask(__name__).app_context():
        flask.g.verdict = "noindex"
        assert render_verdict(site.cache, HAT) == "noindex"


def test_unavailable_after_is_judged_by_the_caches_clock(make_site):
    site = make_site()
    site.origin.answers(200, headers={"X-Robots-Tag": "unavailable_after: 2090-01-01"})
    assert render_verdict(site.cache, HAT) == "indexable"

    site.clock.advance(days=70 * 365)
    assert render_verdict(site.cache, HAT) == "noindex"
