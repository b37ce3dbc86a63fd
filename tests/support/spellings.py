"""The ways in which a URL reaches the app: through each kind of server, and each sender."""

from urllib.parse import quote, urlsplit

from hypothesis import strategies as st
from werkzeug.test import run_wsgi_app

from .site import Reply

# gunicorn, waitress and gevent, by the key that holds the request line's target.
RAW_KEYS = ["RAW_URI", "REQUEST_URI", None]
SERVICE = "http://render.internal:3000"


def crawl(site, target, raw_key="RAW_URI", **options):
    """Like `Site.crawl`, on a server that passes the target on under `raw_key` alone."""
    environ = site.environ(target, **options)
    for key in {"RAW_URI", "REQUEST_URI"} - {raw_key}:
        del environ[key]
    body, status, headers = run_wsgi_app(site.cache, environ, buffered=True)
    site.settle()
    return Reply(int(status[:3]), headers, b"".join(body))


def is_cached(site, target, **options):
    crawl(site, target, **options)
    return crawl(site, target, **options).from_storage


def _with_port(url):
    parts = urlsplit(url)
    return parts._replace(scheme="http", netloc=f"{parts.netloc}:80").geturl()


# How each sender puts a page's URL into a request, and the `page_url` that finds it there.
SHAPES = {
    "as-it-is": ("path", lambda url: f"/{url}"),
    "nginx-rewrite": ("path", lambda url: "/" + quote(url, safe="/:=&+,;@")),
    "merged-slashes": ("path", lambda url: "/" + url.replace("://", ":/", 1)),
    "escaped": ("path", lambda url: "/render/" + quote(url, safe="")),
    "with-port": ("path", lambda url: "/render/" + _with_port(url)),
    "in-the-query": ("query:url", lambda url: "/render?url=" + quote(url, safe="")),
}

# Few enough characters that URLs often come out nearly equal.
texts = st.text("aA1-.~é中 /?&=+%#;:@", min_size=1, max_size=4)


@st.composite
def spellings(draw, text, literal=""):
    """`text` with some characters escaped, in either case of hex. `literal` ones may stay bare."""
    spelt = ""
    for character in text:
        escaped = "".join(f"%{octet:02X}" for octet in character.encode())
        may_stay = character.isalnum() or character in "-._~" + literal
        spelt += draw(st.sampled_from([character] * may_stay + [escaped, escaped.lower()]))
    return spelt
