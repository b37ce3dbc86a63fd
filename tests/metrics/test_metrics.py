import pytest
from statsd import StatsClient

from negative_cache_wsgi.metrics import catalog
from negative_cache_wsgi.settings import Route

from ..support.servers import ROOT


@pytest.mark.parametrize("as_client", [False, True])
def test_counts_and_gaps_reach_statsd_by_themselves(make_site, udp, as_client):
    host, port = udp.getsockname()
    site = make_site(
        statsd=StatsClient(host, port) if as_client else f"{host}:{port}", statsd_prefix="a.b"
    )
    site.crawl("/old-hat")
    site.clock.advance(seconds=5)
    site.crawl("/old-hat")

    lines = set()
    while len(lines) < 5:
        lines.update(udp.recv(2048).decode().splitlines())

    assert lines == {
        "a.b.bot_serve.origin.miss.googlebot:1|c",
        "a.b.origin_fetch.miss:1|c",
        "a.b.prerender_ops.negative_cache.stored:1|c",
        "a.b.bot_serve.negative.negative.googlebot:1|c",
        "a.b.prerender_ops.negative_gap:5000.000000|ms",
    }


def test_an_app_counts_its_own_cache_through_the_catalog(make_site):
    site = make_site()
    site.cache.metrics.count("prerender_ops.raw_cache", "hit")

    assert site.counted() == {"prerender_ops.raw_cache.hit": 1}


@pytest.mark.parametrize(
    "name",
    [
        ("made.up",),
        (catalog.CACHE,),
        (catalog.CACHE, "made-up"),
        (catalog.BOT_MISS, "x:1|c"),
        (catalog.GAP,),
    ],
)
def test_nothing_undeclared_can_be_emitted(make_site, name):
    site = make_site()
    with pytest.raises(ValueError, match=r"declared|labels"):
        site.cache.metrics.count(*name)

    assert site.counted() == {}


def test_each_route_has_a_label_of_its_own_whatever_the_other_routes():
    patterns = ["/", "/a/b", "/a-b", "/A/b", "/帽子/", "/靴/", "/x:1|c\n", "/" + "a" * 500]
    routes = [Route(**{kind: text}) for text in patterns for kind in ("exact", "prefix")]

    labels = catalog.route_labels(routes)

    names = {catalog.counter_name(catalog.AUDITS, "entry", "dead", it) for it in labels.values()}
    assert len(names) == len(routes) and max(map(len, names)) < 100
    changed = Route(prefix="/a/b", negative_cache=True)
    assert catalog.route_labels([changed])[changed] == labels[Route(prefix="/a/b")]


def test_workers_add_up_their_counts_in_the_database_until_the_retention(make_site, database):
    def totals():
        return one.cache.runtime.counters.totals()

    one, two = make_site(statsd=None, **database), make_site(statsd=None, **database)
    one.crawl("/old-hat")
    one.clock.advance(minutes=50)
    for site in (one, two):
        site.crawl("/old-hat")
        site.cache.close()
    assert totals().counts["bot_serve.negative.negative.googlebot"] == 2
    assert totals().gaps == {45 * 60_000: 2}

    one.clock.advance(days=36)
    one.cache.metrics.count(catalog.RAW_CACHE, "hit")
    one.cache.close()

    assert totals().counts == {"prerender_ops.raw_cache.hit": 1}


def test_the_docs_hold_the_catalog():
    from docs.catalog_tables import PAGE, tables

    assert (ROOT / PAGE).read_text().endswith(tables()), "run python -m docs.catalog_tables"
