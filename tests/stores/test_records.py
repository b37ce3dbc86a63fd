"""Records that are lost, damaged or in another format, on every store."""

import msgspec
import pytest
from msgspec.structs import replace

from negative_cache_wsgi.rules.history import purged

from ..support.site import BODY, SHOP


def reading(site):
    runtime = site.cache.runtime
    return runtime.records.read(runtime.pages.of_url(f"{SHOP}/old-hat"))


@pytest.fixture
def items(site):
    return site.cache.runtime.nodes.all[0].run(lambda connection, _: connection)


@pytest.mark.parametrize(
    "unknown",
    [
        b"",
        b"\x80\x04pickle",
        msgspec.msgpack.encode([1, b"generation", []]),
        b"\x93\x01\xa1\xff\x90",
    ],
)
def test_a_record_in_an_unknown_format_is_a_miss_and_is_replaced(site, items, unknown):
    site.crawl("/old-hat")
    items.write(reading(site).key, unknown, 60)

    assert [site.crawl("/old-hat").from_storage for _ in "12"] == [False, True]


@pytest.mark.parametrize("damage", [None, b"not what was stored"])
@pytest.mark.parametrize("sharers", [[], ["/old-cap"]])
def test_a_lost_or_damaged_body_is_a_miss_and_is_replaced(site, items, damage, sharers):
    for path in [*sharers, "/old-hat"]:
        site.crawl(path)
    (entry,) = reading(site).record.entries
    body_key = site.cache.runtime.bodies.key(entry.body)
    items.write(body_key, damage, 60) if damage else items.remove(body_key)

    replies = [site.crawl("/old-hat") for _ in "12"]

    assert [(reply.from_storage, reply.body) for reply in replies] == [(False, BODY), (True, BODY)]


def test_a_lost_epoch_refuses_every_entry(site, items):
    site.crawl("/old-hat")
    items.remove(site.cache.runtime.nodes.only.epoch_key)

    assert [site.crawl("/old-hat").from_storage for _ in "12"] == [False, True]


def test_the_values_of_varied_headers_are_not_stored(site, items):
    site.crawl("/old-hat", headers={"X-Api-Key": "open sesame"})
    key = reading(site).key

    (stored,) = items.read([key])

    assert b"text/html" in stored
    assert b"sesame" not in stored


def test_a_life_longer_than_memcacheds_longest_expiry_works(make_site, memcached):
    site = make_site(memcached=[memcached.address], life_ms=90 * 86_400_000)
    site.crawl("/old-hat")

    assert site.crawl("/old-hat").from_storage


@pytest.mark.parametrize(
    "tail", ["#", "%23", "+", " ", "\r\nget x", "\0", "\x7f", "é", "?x", "x" * 100, "x" * 300]
)
def test_a_url_and_its_own_body_have_keys_of_their_own(site, tail):
    paths = ["/hat", f"/hat{tail}"]
    for path in paths:
        site.origin.answers(404, path.encode())
        site.crawl(path)

    replies = [site.crawl(path) for path in paths]

    assert [reply.body.decode() for reply in replies if reply.from_storage] == paths


def test_a_query_is_not_stored_in_a_key(site):
    runtime = site.cache.runtime

    assert b"sesame" not in runtime.records.read(runtime.pages.of_url(f"{SHOP}/?key=sesame")).key


@pytest.mark.parametrize("status", [200, 404])
def test_a_record_that_nobody_else_has_changed_is_read_once(site, items, monkeypatch, status):
    key, read, reads = reading(site).key, type(items).read, []
    monkeypatch.setattr(type(items), "read", lambda it, keys: reads.extend(keys) or read(it, keys))
    site.origin.answers(status)

    site.crawl("/old-hat")

    assert reads.count(key) == 1
    record = reading(site).record
    assert (bool(record.alive_at), bool(record.entries)) == (status == 200, status == 404)


def test_a_change_is_not_declined_on_an_old_reading(site):
    records, old = site.cache.runtime.records, reading(site)
    records.reserve(old)
    site.crawl("/old-hat")

    assert records.update(old, lambda it: replace(it, entries=[]) if it.entries else None)
    assert not site.crawl("/old-hat").from_storage


def test_a_200_counts_its_drop_of_an_entry_that_came_during_the_render(site):
    runtime, old = site.cache.runtime, reading(site)
    runtime.records.reserve(old)
    site.crawl("/old-hat")

    runtime.records.drop(runtime.pages.of_url(f"{SHOP}/old-hat"), old, lambda it: purged(it, 0))

    new = reading(site)
    assert (new.record.entries, new.epoch.serial) == ([], old.epoch.serial + 1)
