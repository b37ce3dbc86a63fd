"""When somebody else gets the page, the next crawler is sent to the origin."""

import contextlib

import pytest

from negative_cache_wsgi.engine import doubts

from ..support.model_faults import Relay
from ..support.servers import wait_until
from ..support.site import BROWSER, GOOGLEBOT_MOBILE, SHOP
from .test_storing import slow_request

PERSON = {"agent": BROWSER}


def visit(site, status, path="/hat", **request):
    site.origin.answers(status)
    site.crawl(path, **{**PERSON, **request})
    site.origin.answers(404)


@pytest.mark.parametrize(
    ("status", "request_", "doubted"),
    [
        (200, {}, True),
        (304, {}, True),
        (301, {"method": "HEAD"}, True),
        (200, {"headers": {"Cookie": "id=1"}}, True),
        (200, {"agent": GOOGLEBOT_MOBILE, "headers": {"Authorization": "x"}}, True),
        (201, {"method": "PUT"}, True),
        (303, {"method": "POST"}, True),
        (404, {}, False),
        (500, {"method": "POST"}, False),
        (204, {"method": "OPTIONS"}, False),
        (200, {"headers": {"X-Staging": "1"}}, False),
    ],
    ids=str,
)
def test_what_raises_a_doubt(make_site, status, request_, doubted):
    site = make_site()
    site.crawl("/hat")

    visit(site, status, **request_)

    assert site.crawl("/hat").from_storage is not doubted


def test_a_doubt_reaches_other_workers_by_itself(make_site, store):
    site, other = make_site(**store), make_site(**store)
    site.crawl("/hat")
    site.origin.answers(200)

    site.request("/hat", **PERSON)

    wait_until(lambda: other.crawl("/hat").status == 200, what="the doubt")


def test_a_refuted_doubt_keeps_the_time_dead_and_rests_for_fresh_ms(make_site):
    site = make_site(max_fresh_ms=6 * 3_600_000)
    site.crawl("/hat")
    site.clock.advance(days=2)
    site.crawl("/hat")

    answered = []
    for _ in range(7):
        visit(site, 200)
        answered.append(site.crawl("/hat").from_storage)
        site.clock.advance(minutes=20)

    assert answered == [False, True, True, False, True, True, False]
    assert site.cache.explain(f"{SHOP}/hat")["fresh_ms"] > 3 * 3_600_000


def test_a_write_raises_a_doubt_even_just_after_one_was_refuted(make_site):
    site = make_site()
    site.crawl("/hat")
    visit(site, 200)
    site.crawl("/hat")

    visit(site, 201, method="PUT")

    assert not site.crawl("/hat").from_storage


def test_a_404_that_was_under_way_does_not_refute_a_doubt(site):
    with slow_request(site, "/hat"):
        visit(site, 200)

    assert not site.crawl("/hat").from_storage


@pytest.mark.wsgi_only
def test_the_doubt_is_about_the_url_that_was_asked_for_whatever_the_app_makes_of_it(make_site):
    def rewriting(environ, start_response):
        environ.update(PATH_INFO="/other", RAW_URI="/other")
        start_response("200 OK", [])
        return body

    site, body = make_site(), [b"Hat"]
    site.crawl("/hat")
    site.origin.app = rewriting

    assert site.cache(site.environ("/hat", **PERSON), lambda *_: None) is body
    site.settle()
    assert site.crawl("/hat").status == 200


def test_doubts_past_the_bound_are_shed(make_site, monkeypatch):
    monkeypatch.setattr(doubts, "MAX_WAITING", 3)
    site = make_site()
    site.cache.runtime.engine.doubts.job.stop()
    site.origin.answers(200)

    for number in range(5):
        site.request(f"/hat-{number}", **PERSON)

    assert site.outcomes == {"doubt-shed": 2}


def test_a_doubt_waits_for_a_store_that_is_away(make_site, memcached):
    with contextlib.closing(Relay(memcached)) as relay:
        site = make_site(memcached=[relay.address])
        site.crawl("/hat")
        relay.is_cut = True
        visit(site, 200)
        relay.is_cut = False
        site.tend()
        site.settle()

        assert site.cache.explain(f"{SHOP}/hat")["outcome"] == "doubted"
