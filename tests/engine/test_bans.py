"""A ban ends entries and their witnesses, and costs other pages nothing."""

import contextlib
import random

import pytest

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.rules import bans

from ..support.faults import hits
from ..support.model_faults import Relay
from ..support.site import AHREFS, BROWSER, GOOGLEBOT, GROWING, SHOP

EVENTS = {
    "invalidation": lambda site: site.cache.invalidate(),
    "prefix": lambda site: site.cache.invalidate("/hats/"),
    "person": lambda site: site.crawl("/hats/red", agent=BROWSER),
}


@pytest.mark.parametrize("event", EVENTS)
def test_one_crawlers_404_does_not_bring_the_old_witnesses_back(make_site, store, event):
    site = make_site(**GROWING, **store)
    site.dead_for(40, "/hats/red", agents=(GOOGLEBOT, AHREFS))
    site.origin.answers_by(lambda environ: 404 if environ["HTTP_USER_AGENT"] == AHREFS else 200)

    EVENTS[event](site)
    assert not site.crawl("/hats/red", agent=AHREFS).from_storage
    site.clock.advance(days=30)

    assert site.crawl("/hats/red", agent=AHREFS).from_storage
    assert site.crawl("/hats/red").status == 200


def test_a_doubt_just_after_a_refuted_one_is_put_off_and_not_lost(make_site, store):
    site = make_site(**GROWING, **store)
    site.dead_for(30, "/hat")
    site.origin.answers_by(lambda environ: 200 if environ["HTTP_USER_AGENT"] == BROWSER else 404)
    site.crawl("/hat", agent=BROWSER)
    site.crawl("/hat")
    site.clock.advance(minutes=10)

    site.origin.answers(200)
    site.crawl("/hat", agent=BROWSER)

    assert site.crawl("/hat").from_storage
    site.clock.advance(minutes=50)
    assert site.crawl("/hat").status == 200


def test_a_thousand_bans_cost_other_pages_no_entry_and_no_round_trip(make_site, memcached):
    with contextlib.closing(Relay(memcached)) as relay:
        site, editor = (
            make_site(memcached=[relay.address]),
            make_site(memcached=[memcached.address]),
        )
        site.cache.runtime._forwarding.stop()
        others = ["/products/", "/products/hat", "/products/1", "/about"]
        hits(site, [*others, "/products/1/red", "/products/999/"])

        for number in range(1, 1001):
            editor.cache.invalidate(f"/products/{number}/{'x' * (number == 1)}")
        hits(site, others)  # The worker then has the list of bans, and the body.
        before = relay.requests

        assert hits(site, others) == set(others)
        assert relay.requests - before == len(others)
        assert hits(site, ["/products/1/red", "/products/999/"]) == {"/products/1/red"}


def test_past_the_limit_only_entries_older_than_every_ban_go(site, monkeypatch):
    monkeypatch.setattr(bans, "MAX_BANS", 4)
    site.crawl("/old")
    for number in range(6):
        site.cache.invalidate(f"/{number}/")
        site.crawl(f"/after-{number}")

    assert hits(site, ["/old", "/after-0", "/after-3", "/after-5"]) == {"/after-3", "/after-5"}


def test_a_lost_list_of_bans_refuses_every_entry(make_site, store):
    site = make_site(**store)
    hits(site, ["/hats/red", "/caps/red"])
    site.cache.invalidate("/hats/")
    node = site.cache.runtime.nodes.only
    node.run(lambda connection, _: connection.remove(node.bans_key))

    assert hits(make_site(**store), ["/hats/red", "/caps/red"]) == set()


def test_a_prefix_that_missed_its_node_is_sent_later_by_any_worker(make_site, memcached):
    site = make_site(memcached=[memcached.address])
    hits(site, ["/h%C3%BCte/rot", "/caps/red"])
    with contextlib.closing(Relay(memcached)) as relay:
        script, relay.is_cut = make_site(memcached=[relay.address]), True
        with pytest.raises(StoreError):
            script.cache.invalidate("/hüte/")
        script.cache.close()

    site.tend()

    assert hits(site, ["/h%C3%BCte/rot", "/caps/red"]) == {"/caps/red"}


def test_a_release_governs_only_a_pages_first_day_dead(make_site):
    old, new = (make_site(release=name, **GROWING) for name in "12")
    old.dead_for(2, "/old-hat")
    old.crawl("/new-hat")

    assert hits(new, ["/old-hat", "/new-hat"]) == {"/old-hat"}


def test_ordinary_churn_costs_old_entries_nothing(make_site):
    site, chance, gone = make_site(**GROWING), random.Random(0), set()
    products, dead = [f"/products/{n}" for n in range(40)], [f"/old/{n}" for n in range(8)]
    site.lists(*products)
    site.origin.answers_by(lambda it: 404 if it["PATH_INFO"] in {*gone, *dead} else 200)
    site.dead_for(1, *dead)
    saved = 0
    for _ in range(8):
        gone = set(chance.sample(products, 10))
        hits(site, products)
        site.clock.advance(hours=2)
        saved += len(hits(site, dead))
        site.clock.advance(hours=3)
        gone = set()
        hits(site, products)
        site.clock.advance(hours=19)

    assert site.outcomes["breaker-suspected"] > 4
    assert saved == 6 * len(dead)  # Windows that double take two renders in these days.


def test_a_purge_covers_every_order_of_parameters_which_share_no_entry(site):
    site.crawl("/p?b=2&a=1")
    assert hits(site, ["/p?b=2&a=1", "/p?a=1&b=2"]) == {"/p?b=2&a=1"}

    assert site.cache.purge(f"{SHOP}/p?a=1&b=2")

    assert hits(site, ["/p?b=2&a=1", "/p?a=1&b=2"]) == set()


@pytest.mark.parametrize("stored", [False, True])
def test_a_purge_of_all_spellings_takes_three_round_trips(site, stored):
    runtime, operations = site.cache.runtime, []
    for job in (runtime._tending, runtime._forwarding):
        job.stop()
    site.crawl("/hat" if stored else "/cap")
    run = runtime.nodes.only.run
    runtime.nodes.only.run = lambda *operation: operations.append(operation) or run(*operation)

    assert site.cache.purge(f"{SHOP}/hat") is stored
    assert len(operations) == 3
