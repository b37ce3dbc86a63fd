"""Where bodies lie in memcached, and how many round trips a hit takes to fetch one."""

import random

import pytest
from pymemcache.client.base import Client

from ..support.model_faults import Relay
from ..support.servers import Memcached
from ..support.site import GOOGLEBOT, GOOGLEBOT_MOBILE

PATHS = [f"/hat-{number}" for number in range(20)]
PAGE = random.Random(0).randbytes(50_000)


@pytest.fixture
def node():
    with Memcached() as server:
        yield server


@pytest.fixture
def site(make_site, node):
    return make_site(memcached=[node.address])


def store(site, path, body, **request):
    site.origin.answers(404, body)
    assert not site.crawl(path, **request).from_storage


def answered(site, path, **request):
    reply = site.crawl(path, **request)
    return reply.body if reply.from_storage else None


def copies_of_the_page(node):
    client = Client(node.address)
    stored = client.stats()[b"bytes"]
    client.close()
    return stored // len(PAGE)


@pytest.mark.parametrize(("own", "round_trips"), [(False, 1), (True, 2)])
def test_a_hit_fetches_only_a_body_that_the_worker_does_not_hold(make_site, node, own, round_trips):
    relay = Relay(node)
    site = make_site(memcached=[relay.address])
    bodies = {path: PAGE + path.encode() * own for path in PATHS}
    for path, body in bodies.items():
        store(site, path, body)
    for path in PATHS[:3]:
        assert answered(site, path) == bodies[path]
    before = relay.requests

    for path in PATHS[3:]:
        assert answered(site, path) == bodies[path]

    assert relay.requests - before == round_trips * len(PATHS[3:])
    relay.close()


def test_bodies_that_are_read_once_leave_room_for_a_shared_one(site):
    for path in PATHS:
        store(site, path, PAGE if path in PATHS[:2] else path.encode())

    assert all(answered(site, path) for path in PATHS)

    assert list(site.cache.runtime.bodies.held.values()) == [PAGE]


def test_a_shared_page_is_stored_once(site, node):
    for path in PATHS:
        store(site, path, PAGE)

    assert copies_of_the_page(node) == 1


def test_both_devices_share_a_urls_own_body(site, node):
    for agent in (GOOGLEBOT, GOOGLEBOT_MOBILE):
        store(site, "/hat", PAGE, agent=agent)

    assert copies_of_the_page(node) == 1
    assert answered(site, "/hat") == answered(site, "/hat", agent=GOOGLEBOT_MOBILE) == PAGE


def test_one_variants_own_body_does_not_replace_anothers(site):
    store(site, "/hat", b"Gone, on desktop")
    store(site, "/hat", b"Gone, on mobile", agent=GOOGLEBOT_MOBILE)

    assert answered(site, "/hat") == b"Gone, on desktop"
    assert answered(site, "/hat", agent=GOOGLEBOT_MOBILE) == b"Gone, on mobile"


def test_urls_keep_a_shared_page_when_the_first_to_have_it_changes(site):
    for path in ("/first", "/second"):
        store(site, path, b"Gone")
    site.clock.advance(hours=5)
    site.crawl("/second")
    site.clock.advance(hours=1)

    store(site, "/first", b"Gone for good")

    assert [answered(site, path) for path in ("/first", "/second")] == [b"Gone for good", b"Gone"]
