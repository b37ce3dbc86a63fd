"""One request, as each server logs it."""

import tracemalloc

from negative_cache_wsgi.replay.logs import Line, Logs

AT = 1_767_268_800_000
ISO = "2026-01-01T12:00:00Z"
AFTER_USER = '[01/Jan/2026:12:00:00 +0000] "GET /hat?x=1 HTTP/1.1" 404 9 "-" "bingbot/2"'
COMBINED = f"192.0.2.1 - - {AFTER_USER}"
HAT = Line(AT, "GET", "/hat?x=1", 404, "bingbot/2")

AWS = (
    "2026-01-01T12:00:00.000100Z app/shop/9f 192.0.2.1:51000 10.0.0.7:8000 0.000 0.336 0.000 "
    '404 404 90 9 "GET https://shop.example:443/hat?x=1 HTTP/2.0" "bingbot/2" ECDHE TLSv1.2'
)
ENVOY = (
    '[2026-01-01T12:00:00.000Z] "GET /hat?x=1 HTTP/2" 404 - 0 9 336 335 "192.0.2.1,10.0.0.1" '
    '"bingbot/2" "7c1e" "shop.example" "10.0.0.7:8000"'
)
ISTIO = ENVOY.replace("404 -", '404 - via_upstream - "-"') + " inbound|8000|| 127.0.0.6:1 - default"
ROUTER = (
    'at=info method=GET path="/hat?x=1" host=shop.example request_id=7c1e fwd="192.0.2.1, 10.0.0.1"'
    " dyno=web.1 connect=0ms service=336ms status=404 bytes=9 protocol=https"
)
HEROKU = f"2026-01-01T12:00:00.000100+00:00 heroku[router]: {ROUTER}"
# These three are shaped as HAProxy 2.6 and Caddy 2.6 write them.
HAPROXY = (
    "192.0.2.1:35138 [01/Jan/2026:12:00:00.000] web app/app1 0/0/0/1/1 404 100 - - ---- 1/1/0/0/0 "
    '0/0 {shop.example||bingbot/2} {Caddy} "GET /hat?x=1 HTTP/1.1"'
)
HAPROXY_CLF = (
    '192.0.2.1 - - [01/Jan/2026:12:00:00 +0000] "GET /hat?x=1 HTTP/1.1" 404 100 "" "" 48642 399 '
    '"web" "app" "app1" 0 0 0 0 0 ---- 1 1 0 0 0 0 0 "" "" "shop.example" "" "bingbot/2" "Caddy"'
)
CADDY = (
    "2026/01/01 12:00:00.000\t\x1b[31mERROR\x1b[0m\thttp.log.access.log0\thandled request\t"
    '{"request": {"remote_ip": "192.0.2.1", "proto": "HTTP/1.1", "method": "GET", '
    '"host": "shop.example", "uri": "/hat?x=1", "headers": {"User-Agent": ["bingbot/2"]}}, '
    '"user_id": "", "size": 0, "status": 404, "resp_headers": {"Content-Type": []}}'
)


def read(*paths, log_formats=()):
    logs = Logs(list(map(str, paths)), log_formats)
    return logs, list(logs.read())


def read_with_peak_memory(path):
    tracemalloc.start()
    try:
        return *read(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
