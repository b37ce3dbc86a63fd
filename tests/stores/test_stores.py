"""One contract for memcached and for the embedded store on each database."""

import os
from unittest.mock import ANY

import msgspec
import pytest

from negative_cache_wsgi.stores import embedded

from ..support.site import BODY, SHOP


def reading(site):
    runtime = site.cache.runtime
    return runtime.records.read(runtime.pages.of_url(f"{SHOP}/old-hat"))


@pytest.fixture
def items(site):
    return site.cache.runtime.nodes.all[0].run(lambda connection, _: connection)


@pytest.fixture
def key():
    return os.urandom(8).hex().encode()


def test_set_get_and_delete(site, items, key):
    assert items.get(key) is None
    items.set(key, b"\x00one\r\nEND\r\n", 60)
    items.set(site.cache.runtime.nodes.epoch_key, b"two")

    assert items.look_up((key, 1, None)) == (b"\x00one\r\nEND\r\n", b"two", ANY, None)
    items.delete(key)
    assert items.look_up((key, 1, None))[:2] == (None, b"two")


def test_only_the_first_add_wins(items, key):
    assert items.add(key, b"one", 60)
    assert not items.add(key, b"two", 60)
    assert items.get(key) == b"one"


def test_cas_wins_only_over_the_value_that_it_read(items, key):
    items.set(key, b"one", 60)
    _, version = items.gets_many((key,))[key]

    assert items.cas(key, b"two", version, 60)
    assert not items.cas(key, b"three", version, 60)
    _, version = items.gets_many((key,))[key]
    items.delete(key)
    assert not items.cas(key, b"four", version, 60)
    assert items.get(key) is None


def test_touch_tells_whether_an_item_is_there(items, key):
    assert not items.touch(key, 60)
    items.set(key, b"one", 60)
    assert items.touch(key, 60)


@pytest.mark.parametrize(
    "unknown",
    [
        b"",
        b"\x80\x04pickle",
        msgspec.msgpack.encode([2, b"generation", []]),
        b"\x93\x01\xa1\xff\x90",
    ],
)
def test_a_record_in_an_unknown_format_is_a_miss_and_is_replaced(site, items, unknown):
    site.crawl("/old-hat")
    items.set(reading(site).key, unknown, 60)

    assert [site.crawl("/old-hat").from_storage for _ in "12"] == [False, True]


@pytest.mark.parametrize("damage", [None, b"not what was stored"])
@pytest.mark.parametrize("sharers", [[], ["/old-cap"]])
def test_a_lost_or_damaged_body_is_a_miss_and_is_replaced(site, items, damage, sharers):
    for path in [*sharers, "/old-hat"]:
        site.crawl(path)
    (entry,) = reading(site).record.entries
    body_key = site.cache.runtime.bodies.key(reading(site), entry.body, entry.beside)
    items.set(body_key, damage, 60) if damage else items.delete(body_key)

    replies = [site.crawl("/old-hat") for _ in "12"]

    assert [(reply.from_storage, reply.body) for reply in replies] == [(False, BODY), (True, BODY)]


def test_a_lost_epoch_refuses_every_entry(site, items):
    site.crawl("/old-hat")
    items.delete(site.cache.runtime.nodes.epoch_key)

    assert [site.crawl("/old-hat").from_storage for _ in "12"] == [False, True]


def test_the_values_of_varied_headers_are_not_stored(site, items):
    site.crawl("/old-hat", headers={"X-Api-Key": "open sesame"})
    key = reading(site).key

    stored = items.get(key)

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


def test_two_keys_with_one_row_number_never_read_each_other(make_site, database, monkeypatch):
    monkeypatch.setattr(embedded, "xxh3_64_intdigest", lambda key: 42)
    nodes = make_site(**database).cache.runtime.nodes
    items = nodes.all[0].run(lambda connection, _: connection)
    items.set(nodes.epoch_key, b"epoch")
    items.set(b"first", b"one", 60)

    assert items.look_up((b"second", 1, None))[:2] == (None, b"epoch")
    items.set(b"second", b"two", 60)
    assert (items.get(b"first"), items.get(b"second")) == (None, b"two")
