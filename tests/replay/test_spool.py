from negative_cache_wsgi.replay.logs import Line
from negative_cache_wsgi.replay.site import site_settings
from negative_cache_wsgi.replay.spool import temporary_spool
from negative_cache_wsgi.replay.traffic import Traffic

from ..support.site import BINGBOT, BROWSER, SHOP


def test_requests_come_back_by_time_and_those_of_dead_pages_by_page():
    lines = [
        Line(4, "GET", "/dead", 200, BROWSER, SHOP),
        Line(3, "GET", "/live", 200, BINGBOT, SHOP),
        Line(2, "GET", "/dead", 404, BINGBOT, SHOP),
        Line(1, "POST", "/live", 200, BROWSER, SHOP),
        Line(5, "GET", "/hat.png", 404, BINGBOT, SHOP),
        Line(6, "GET", "/dead", 404, BINGBOT, SHOP, from_edge=True),
    ]

    with temporary_spool() as spool:
        spool.add(Traffic(site_settings(None), pages_only=True).rows(lines))
        by_time = [(url, ask.at, bool(ask.crawler)) for url, ask, _ in spool.by_time()]
        by_page = [(url, [ask.status for ask in asks]) for url, asks in spool.by_page()]

    live, dead = f"{SHOP}/live", f"{SHOP}/dead"
    assert by_time == [(live, 1, False), (dead, 2, True), (live, 3, True), (dead, 4, False)]
    assert by_page == [(dead, [404, 200])]
