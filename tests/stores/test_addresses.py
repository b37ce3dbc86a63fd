"""A name that stands for one server is used, and one that stands for several is refused."""

import contextlib
import itertools
import socket

import pytest

from negative_cache_wsgi import StoreError

from ..support.model_faults import Relay
from ..support.servers import Memcached, Redis
from ..support.site import SHOP


def resolving(monkeypatch, *addresses):
    resolve = socket.getaddrinfo

    def getaddrinfo(host, *rest, **options):
        hosts = addresses if host == "cache.test" else [host]
        return [info for each in hosts for info in resolve(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


def test_a_host_whose_ipv6_address_comes_first_is_reached(make_site, memcached, monkeypatch):
    resolving(monkeypatch, "::1", "127.0.0.1")
    site = make_site(memcached=[f"cache.test:{memcached.port}"])
    site.crawl("/hat")

    assert site.crawl("/hat").from_storage


def test_a_name_with_several_addresses_is_refused(make_site, memcached, monkeypatch):
    resolving(monkeypatch, "127.0.0.1", "127.0.0.2")
    site = make_site(memcached=[f"cache.test:{memcached.port}"])

    assert [site.crawl("/hat").from_storage for _ in "12"] == [False, False]
    with pytest.raises(StoreError, match=r"cache.test has several addresses .* each server"):
        site.cache.purge(f"{SHOP}/hat")


@pytest.mark.parametrize("kind", [Memcached, Redis])
def test_a_load_balancer_over_several_servers_is_refused(make_site, kind):
    with kind() as first, kind() as second:
        upstreams = itertools.cycle(("127.0.0.1", each.port) for each in (first, second))

        class Balancer(Relay):
            upstream = property(lambda _: next(upstreams), lambda *_: None)

        with contextlib.closing(Balancer(first)) as balancer:
            at = balancer.address
            site = make_site(**{"redis": f"redis://{at}"} if kind is Redis else {"memcached": [at]})
            with pytest.raises(StoreError, match="reach several servers"):
                site.cache.purge(f"{SHOP}/hat")
