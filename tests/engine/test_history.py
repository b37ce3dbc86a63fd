"""A page's time dead outlasts its entries and its store, and nothing but evidence changes it."""

import msgspec
import pytest

from negative_cache_wsgi.stores import histories

from ..database.tables import contents, engine_for
from ..support.faults import hits
from ..support.site import GOOGLEBOT_MOBILE, GROWING, SHOP

HOUR_MS, DAY_MS = 3_600_000, 86_400_000


def window_days(site, path):
    return (site.cache.explain(SHOP + path)["fresh_ms"] - HOUR_MS) / DAY_MS


def lose_the_store(site, *paths):
    site.tend()
    runtime = site.cache.runtime
    keys = [runtime.records.place(runtime.pages.of_url(SHOP + path))[1] for path in paths]
    for key in (*keys, runtime.nodes.only.epoch_key):
        runtime.nodes.only.run(lambda connection, key: connection.remove(key), key)


def test_after_a_lost_store_one_render_brings_the_window_back(make_site, store):
    site = make_site(**GROWING, **store)
    site.dead_for(30, "/hat")
    lose_the_store(site, "/hat")
    other = make_site(**GROWING, **store)

    assert [other.crawl("/hat").from_storage for _ in "12"] == [False, True]
    assert window_days(other, "/hat") == 30


@pytest.mark.parametrize("store_knew", [True, False])
@pytest.mark.parametrize("evidence", ["purge", "200", "301"])
def test_evidence_resets_it_in_the_database_too(make_site, database, evidence, store_knew):
    site = make_site(**GROWING, **database)
    site.dead_for(30, "/hat")
    site.clock.advance(days=31)
    if not store_knew:
        lose_the_store(site, "/hat")
    site.origin.answers(404 if evidence == "purge" else int(evidence))
    site.cache.purge(SHOP + "/hat") if evidence == "purge" else site.crawl("/hat")
    lose_the_store(site, "/hat")

    site.clock.advance(days=1)
    site.origin.answers(404)
    (other := make_site(**GROWING, **database)).crawl("/hat")

    assert window_days(other, "/hat") == 0


def test_a_purge_from_a_host_without_the_database_resets_it(make_site, memcached, tmp_path):
    shared = {"memcached": [memcached.address], **GROWING}
    site = make_site(**shared)
    site.dead_for(30, "/hat")
    site.tend()
    site.clock.advance(days=1)

    make_site(**shared, database=tmp_path / "none.sqlite3", sync=False).cache.purge(SHOP + "/hat")
    site.clock.advance(days=5)
    site.crawl("/hat")

    assert window_days(site, "/hat") == 0


def test_devices_share_it_but_an_altered_request_does_not_start_it(make_site):
    routes = [{"prefix": "/", "negative_cache": True, "ignore_params": ["utm_*"]}]
    site = make_site(routes=routes, **GROWING)
    site.crawl("/hat", agent=GOOGLEBOT_MOBILE)
    site.crawl("/cap?utm_id=1")
    site.clock.advance(days=10)
    hits(site, ["/hat", "/cap"])

    assert (window_days(site, "/hat"), window_days(site, "/cap")) == (10, 0)


def test_a_404_in_an_outage_starts_no_time_dead(make_site):
    site, listed = make_site(**GROWING), [f"/listed/{number}" for number in range(5)]
    site.lists(*listed)
    hits(site, ["/hat", *listed])

    for days in (30, 10):
        site.clock.advance(days=days)
        site.crawl("/hat")
    lose_the_store(site, "/hat")
    site.crawl("/hat")

    assert window_days(site, "/hat") == 10


@pytest.mark.parametrize("requests", [1, 3])
def test_a_clock_that_is_behind_makes_no_404_look_old(make_site, requests):
    site = make_site(**GROWING)
    site.clock.advance(days=-30)
    hits(site, [f"/hat-{number}" for number in reversed(range(requests))])

    site.clock.advance(days=30)
    site.crawl("/hat-0")

    assert window_days(site, "/hat-0") == 0


def test_a_clock_that_was_ahead_stops_windows_from_growing_for_a_day_only(make_site):
    site = make_site(**GROWING)
    site.clock.advance(days=400)
    site.crawl("/cap")
    site.clock.advance(days=-400)
    site.dead_for(1, "/other")

    site.dead_for(10, "/hat")

    assert window_days(site, "/hat") == 10


@pytest.mark.parametrize("path", ["/hat", "/hat?b=2&a=1"])
def test_a_record_of_format_2_hands_on_its_time_dead(make_site, store, path):
    site = make_site(**GROWING, **store)
    now, records = int(site.clock() * 1000), site.cache.runtime.records
    entry = [404, b"token", now - DAY_MS, now - DAY_MS, now - 50 * DAY_MS, {"googlebot": now}]
    entry += [
        "crawl",
        None,
        0,
        None,
        False,
        False,
        0,
        False,
        False,
        [],
        b"variant",
        "404 Not Found",
    ]
    entry += [[["Content-Type", "text/html"]], 0, b"digest", False, ""]
    record = msgspec.msgpack.encode([2, b"generation", [entry], 0, 0, 0, False, 0])
    node, key = records._place(SHOP + path)
    node.run(lambda connection, _: connection.write(key, record, 3600))

    assert [site.crawl(path).from_storage for _ in "12"] == [False, True]
    assert window_days(site, path) == 50


def test_a_flood_pushes_out_no_history(make_site, database, tmp_path, monkeypatch):
    monkeypatch.setattr(histories, "MAX_HISTORIES", 40)
    site = make_site(**GROWING, **database)
    site.dead_for(10, "/hat")
    site.crawl("/cap")
    site.clock.advance(days=5)
    hits(site, [f"/junk-{number}" for number in range(100)])
    lose_the_store(site, "/hat", "/cap")

    hits(site, ["/hat", "/cap"])

    assert (window_days(site, "/hat"), window_days(site, "/cap")) == (15, 5)
    assert len(contents(engine_for(database, tmp_path))["negative_cache_histories"]) <= 40


def test_a_recheck_counts_as_the_last_confirmation(make_site):
    site = make_site()
    site.crawl("/hat")
    site.clock.advance(hours=2)
    site.crawl("/hat")
    site.cache.purge(f"{SHOP}/hat")
    runtime = site.cache.runtime

    record = runtime.records.read(runtime.pages.of_url(f"{SHOP}/hat")).record

    assert record.history.dead_at == site.clock() * 1000
