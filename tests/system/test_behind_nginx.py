"""A real nginx that caches 404s, in front of the cache, gives none of our hits to a browser."""

import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from werkzeug.http import http_date
from werkzeug.serving import make_server

from benchmarks.proxies import nginx

from ..support.site import BROWSER, GOOGLEBOT, SHOP

KEEP_IT = [
    {},
    {"Cache-Control": "public, max-age=600, s-maxage=600"},
    {"Expires": http_date(4_000_000_000)},
    {"X-Accel-Expires": "600"},
]


@pytest.fixture
def site(make_site):
    """Its `direct` and `through_nginx` are URLs."""
    site = make_site()

    def one_host(environ, start_response):
        return site.cache({**environ, "HTTP_HOST": SHOP.rpartition("/")[2]}, start_response)

    origin = make_server("127.0.0.1", 0, one_host)
    address = f"127.0.0.1:{origin.server_port}"
    threading.Thread(target=origin.serve_forever, args=(0.02,), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # nginx drops root
        with nginx(SimpleNamespace(folder=folder), SimpleNamespace(address=address))[0] as proxy:
            site.direct, site.through_nginx = f"http://{address}", f"http://{proxy.address}"
            yield site
    origin.shutdown()
    origin.server_close()


def get(url, agent):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, headers={"User-Agent": agent}, timeout=30)


def test_nginx_keeps_no_hit_whatever_the_origin_allowed(site):
    for number, headers in enumerate(KEEP_IT):
        site.origin.answers(404, headers=headers)
        get(f"{site.direct}/{number}", GOOGLEBOT)
        assert "Cache-Status" in get(f"{site.through_nginx}/{number}", GOOGLEBOT).headers
        site.origin.answers(200)

        assert get(f"{site.through_nginx}/{number}", BROWSER).status_code == 200, headers


def test_nginx_does_keep_a_404_that_the_origin_gave_itself(site):
    get(f"{site.through_nginx}/hat", GOOGLEBOT)
    site.origin.answers(200)

    reply = get(f"{site.through_nginx}/hat", BROWSER)

    assert (reply.status_code, reply.headers["X-Cache"]) == (404, "HIT")
