"""One contract for every kind of store."""

import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from negative_cache_wsgi.stores import embedded
from negative_cache_wsgi.stores.contract import FOREVER, NoRoom
from negative_cache_wsgi.stores.servers import servers_for


def connect(site):
    (server,) = servers_for(site.cache.settings, site.cache.runtime.database)
    return contextlib.closing(server.connect())


@pytest.fixture
def connection(site):
    with connect(site) as connection:
        yield connection


@pytest.fixture
def key():
    return os.urandom(8).hex().encode()


def value_of(connection, key):
    (value,) = connection.read([key])
    return value


@pytest.mark.parametrize("keep_s", [60, 400 * 86_400, FOREVER])
def test_values_are_read_in_the_order_of_their_keys(connection, key, keep_s):
    connection.write(key, b"\x00one\r\nEND\r\n", keep_s)
    connection.write(key + b"2", b"two", keep_s)

    found = connection.read([key + b"2", key + b"3", key])

    assert list(found) == [b"two", None, b"\x00one\r\nEND\r\n"]


def test_many_values_are_written_at_once(connection, key):
    keeps = [60, 86_400 * 20, 86_400 * 400, FOREVER]
    items = [(b"%s%d" % (key, n), b"value %d" % n, keeps[n % 4]) for n in range(50)]
    connection.write(items[7][0], b"older", 60)

    connection.write_all(items)
    connection.write_all([])

    keys, values, _ = zip(*items, strict=True)
    assert tuple(connection.read(keys)) == values


def test_one_refused_value_among_many_is_told(make_site, memcached, key):
    with connect(make_site(memcached=[memcached.address])) as connection:
        with pytest.raises(NoRoom):
            connection.write_all([(key, bytes(2 << 20), 60), (key + b"2", b"two", 60)])
        assert value_of(connection, key) is None


def test_a_removed_value_is_gone(connection, key):
    connection.write(key, b"one", 60)
    connection.remove(key)

    assert value_of(connection, key) is None


def test_only_the_first_offer_wins(connection, key):
    connection.offer(key, b"one", 60)
    connection.offer(key, b"two", 60)

    assert value_of(connection, key) == b"one"


def test_a_swap_wins_only_over_the_value_that_it_names(connection, key):
    connection.write(key, b"one", 60)

    assert connection.swap(key, b"one", b"two", 60)
    assert not connection.swap(key, b"one", b"three", 60)
    assert value_of(connection, key) == b"two"
    connection.remove(key)
    assert not connection.swap(key, b"two", b"four", 60)
    assert value_of(connection, key) is None


def test_only_a_value_that_is_there_is_prolonged(connection, key):
    assert not connection.prolong(key, 60)
    connection.write(key, b"one", 60)
    assert connection.prolong(key, 60)


ROOM, YEAR_S = 1 << 18, 365 * 86_400
PATIENT = {"store_timeout_ms": 5000}


@pytest.fixture(params=["sqlite", "postgresql", "redis"])
def rings(request, make_site):
    """A connection to a store that bounds itself."""
    settings = {}
    if request.param != "sqlite":
        server = request.getfixturevalue(request.param)
        is_redis = request.param == "redis"
        settings = {"redis": server.url} if is_redis else {"database": server.new_database()}
    with connect(make_site(max_store_bytes=ROOM, **settings)) as connection:
        yield connection


def test_a_few_busy_keys_push_no_other_out(rings, key):
    quiet = [b"%s%d" % (key, n) for n in range(20)]
    rings.write_all([(each, b"quiet", (60, YEAR_S)[n % 2]) for n, each in enumerate(quiet)])
    chance = random.Random(0)

    for _ in range(500):
        busy, value = b"%s:%d" % (key, chance.randrange(8)), bytes(chance.randrange(1000))
        keep_s, old = chance.choice([60, YEAR_S]), value_of(rings, busy)
        if old is None or chance.random() < 0.5:
            rings.write(busy, value, keep_s)
        else:
            assert rings.swap(busy, old, value, keep_s)
        assert value_of(rings, busy) == value

    assert list(rings.read(quiet)) == [b"quiet"] * 20


def test_values_that_grow_stay_within_the_room(rings, key):
    keys = [b"%s%d" % (key, n) for n in range(100)]
    rings.write(key, b"for ever", FOREVER)

    for size in (1, 500, 8000):
        for each in keys:
            rings.write(each, bytes(size), YEAR_S)

    assert ROOM / 4 < sum(len(value or b"") for value in rings.read(keys)) <= ROOM
    assert value_of(rings, key) == b"for ever"


def test_writers_that_overlap_stay_within_the_room(make_site, postgresql):
    url = postgresql.new_database()
    sites = [make_site(database=url, max_store_bytes=4 * ROOM, **PATIENT) for _ in range(6)]
    sites[0].cache.invalidate()

    def flood(site):
        with connect(site) as connection:
            for _ in range(80):
                connection.write(os.urandom(8).hex().encode(), os.urandom(8000), YEAR_S)

    with psycopg.connect(url, autocommit=True) as server, ThreadPoolExecutor(6) as threads:
        # A slow disk: until a write is committed, no other writer sees its position.
        server.execute(
            "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM pg_sleep(0.005); RETURN NULL; END'; CREATE TRIGGER slowly "
            "AFTER INSERT ON negative_cache_items EXECUTE FUNCTION slowly()"
        )
        list(threads.map(flood, sites))
        (used,) = server.execute("SELECT sum(length(value)) FROM negative_cache_items").fetchone()

    assert ROOM < used <= 4 * ROOM


def test_a_key_in_use_outlasts_a_flood(rings, key):
    rings.write(key, b"0", YEAR_S)

    for number in range(100):
        rings.write(b"%s%d" % (key, number), bytes(5000), YEAR_S)
        assert rings.swap(key, b"%d" % number, b"%d" % (number + 1), YEAR_S)

    assert value_of(rings, key + b"0") is None


def test_two_keys_with_one_row_number_never_read_each_other(make_site, database, monkeypatch):
    monkeypatch.setattr(embedded, "xxh3_64_intdigest", lambda key: 42)
    with connect(make_site(**database)) as connection:
        connection.write(b"first", b"one", 60)
        assert value_of(connection, b"second") is None
        connection.write(b"second", b"two", 60)
        assert list(connection.read([b"first", b"second"])) == [None, b"two"]
