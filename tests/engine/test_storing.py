"""Refusals, and that no stale write wins."""

import gzip
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ..support.site import BODY, GOOGLEBOT_MOBILE, SHOP

COOKIE, PRIVATE = {"Set-Cookie": "id=1"}, {"Cache-Control": "Private"}


@contextmanager
def slow_request(site, path):
    """A request that has its answer from the origin, and delivers it after the block."""
    with ThreadPoolExecutor(1) as pool:
        with site.origin.holding_next_answer() as arrived:
            request = pool.submit(site.request, path)
            assert arrived.wait(30)
            yield
        request.result()


@pytest.mark.parametrize(
    ("refusal", "headers", "body"),
    [
        ("has-cookie", {**COOKIE, **PRIVATE}, BODY),
        ("private", {"cache-control": 'no-store, private="X-User"'}, BODY),
        ("no-store", {"Cache-Control": "max-age=0,NO-STORE", "Vary": "*"}, BODY),
        ("vary-all", {"Vary": "Accept, *"}, b""),
        ("oversize", {}, b"x" * 101),
        ("oversize", {"Content-Length": "101"}, b"x" * 101),
        ("oversize", {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 10_000, mtime=0)),
        ("empty", {}, b""),
        ("empty", {"Content-Length": "0"}, b""),
    ],
)
def test_a_refusal_is_named_and_the_response_is_unchanged(make_site, refusal, headers, body):
    site = make_site(max_bytes=100)
    site.origin.answers(404, body, headers)

    replies = [site.crawl("/old-hat") for _ in "12"]

    assert [(reply.body, reply.from_storage) for reply in replies] == [(body, False)] * 2
    assert site.outcomes == {refusal: 2}


def test_a_body_of_exactly_max_bytes_is_stored(make_site):
    site = make_site(max_bytes=len(BODY))
    site.crawl("/old-hat")

    assert site.outcomes == {"stored": 1}


def test_a_body_that_memcached_has_no_room_for_fails_alone(make_site, memcached):
    site = make_site(memcached=[memcached.address])
    site.crawl("/old-hat")
    site.origin.answers(404, os.urandom(1 << 20))
    site.crawl("/huge")

    assert site.crawl("/old-hat").from_storage
    assert site.outcomes == {"stored": 1, "write-failed": 1}


def test_a_cut_off_gzip_body_is_not_stored(make_site):
    site = make_site()
    site.origin.answers(404, gzip.compress(BODY)[:-4], {"Content-Encoding": "gzip"})
    site.crawl("/old-hat")

    assert not site.crawl("/old-hat").from_storage


def test_waivers_store_but_never_replay_a_cookie(make_site):
    site = make_site(assume_shared=True, ignore_no_store=True)
    site.origin.answers(404, headers={**COOKIE, "Cache-Control": "private, no-store"})
    site.crawl("/old-hat")

    reply = site.crawl("/old-hat")

    assert reply.from_storage
    assert "Set-Cookie" not in reply.headers
    assert site.outcomes == {"stored-unshared": 1}
    assert not make_site().crawl("/old-hat").from_storage


def test_a_staging_request_is_neither_answered_nor_stored(make_site):
    site = make_site()
    site.crawl("/old-hat", headers={"X-Staging": ""})
    assert not site.crawl("/old-hat").from_storage

    assert not site.crawl("/old-hat", headers={"X-Staging": "1"}).from_storage
    assert site.outcomes == {"staging": 2, "stored": 1}


def test_only_the_chosen_statuses_are_stored_or_answered(make_site):
    make_site().crawl("/old-hat")
    site = make_site(statuses=[410])

    assert not site.crawl("/old-hat").from_storage
    assert site.outcomes == {}


@pytest.mark.wsgi_only
def test_captures_past_the_bound_are_shed(make_site):
    def streaming(environ, start_response):
        start_response("404 Not Found", [])
        return iter([b"one", b"two"])

    site = make_site(max_concurrent_captures=1)
    site.origin.app = streaming
    unfinished = site.cache(site.environ("/a"), lambda *_: None)
    site.crawl("/b")
    unfinished.close()
    site.crawl("/b")

    assert site.outcomes == {"capture-busy": 1, "stored": 1}


def test_a_snapshot_is_never_stored_and_a_live_one_drops_the_entry(make_site):
    site = make_site()
    site.crawl("/old-hat")
    site.origin.answers(404, snapshot=True)
    site.crawl("/old-hat", agent=GOOGLEBOT_MOBILE)
    assert site.outcomes == {"stored": 1}

    site.origin.answers(200, snapshot=True)
    site.crawl("/old-hat", agent=GOOGLEBOT_MOBILE)

    assert site.crawl("/old-hat").status == 200


def test_purge_drops_one_url_on_every_device_and_worker(make_site, store):
    site, other = make_site(**store), make_site(**store)
    requests = [{}, {"agent": GOOGLEBOT_MOBILE}, {"base": "http://shop.example"}]
    for options in requests:
        site.crawl("/old-hat", **options)
    site.crawl("/old-boots")

    other.cache.purge(f"{SHOP}/old-hat")

    assert not any(site.crawl("/old-hat", **options).from_storage for options in requests)
    assert site.crawl("/old-boots").from_storage


def test_invalidate_refuses_earlier_entries_of_its_own_namespace(make_site, store):
    site, neighbour = make_site(**store), make_site(namespace=os.urandom(4).hex(), **store)
    site.crawl("/old-hat")
    assert not neighbour.crawl("/old-hat").from_storage

    make_site(**store).cache.invalidate()

    assert [site.crawl("/old-hat").from_storage for _ in "12"] == [False, True]
    assert site.outcomes == {"stored": 2, "invalidated": 1}
    assert neighbour.crawl("/old-hat").from_storage


@pytest.mark.parametrize("later", ["200", "purge", "invalidate", "indexable"])
def test_a_slow_404_loses_to_what_came_after_it_began(site, later):
    with slow_request(site, "/hat"):
        site.origin.answers(200)
        {
            "200": lambda: site.crawl("/hat", agent=GOOGLEBOT_MOBILE),
            "purge": lambda: site.cache.purge(f"{SHOP}/hat"),
            "invalidate": site.cache.invalidate,
            "indexable": lambda: site.targets.record(f"{SHOP}/hat", "indexable"),
        }[later]()

    assert site.crawl("/hat").status == 200
    banned = {"stored": 1, "invalidated": 1}
    assert site.outcomes == (banned if later == "invalidate" else {"write-failed": 1})


def test_a_slow_404_and_another_devices_404_are_both_stored(site):
    with slow_request(site, "/hat"):
        site.crawl("/hat", agent=GOOGLEBOT_MOBILE)

    assert site.crawl("/hat").from_storage
    assert site.crawl("/hat", agent=GOOGLEBOT_MOBILE).from_storage
