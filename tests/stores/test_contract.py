"""One contract for every kind of store."""

import contextlib
import os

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


def test_connections_to_one_server_agree_on_its_identity(site, connection):
    with connect(site) as other:
        assert other.identity() == connection.identity()


def test_two_keys_with_one_row_number_never_read_each_other(make_site, database, monkeypatch):
    monkeypatch.setattr(embedded, "xxh3_64_intdigest", lambda key: 42)
    with connect(make_site(**database)) as connection:
        connection.write(b"first", b"one", 60)
        assert value_of(connection, b"second") is None
        connection.write(b"second", b"two", 60)
        assert list(connection.read([b"first", b"second"])) == [None, b"two"]
