"""Windows of weeks, on every store."""

import contextlib

import pytest
from pymemcache.client.base import Client

from negative_cache_wsgi.settings import DAY_MS

from ..support.site import SHOP

WEEKS = {"max_fresh_ms": 90 * DAY_MS, "fresh_growth": 1}


def test_the_window_grows_to_its_cap_and_has_no_stale_answer_after_it(make_site, store):
    site = make_site(**WEEKS, **store)
    site.crawl("/old-hat")
    site.clock.advance(days=183)
    assert not site.crawl("/old-hat").from_storage

    site.clock.advance(days=90, seconds=-1)
    assert make_site(**WEEKS, **store).crawl("/old-hat").from_storage
    site.clock.advance(seconds=1)
    site.origin.answers(200)
    assert site.crawl("/old-hat").status == 200
    assert site.origin.requests == ["GET /old-hat"] * 3
    site.cache.close()
    assert site.cache.runtime.counters.totals().gaps == {90 * DAY_MS: 1, 180 * DAY_MS: 1}


def test_memcached_is_asked_to_keep_a_record_and_its_body_that_long(make_site, memcached):
    site = make_site(memcached=[memcached.address], **WEEKS)
    site.crawl("/old-hat")
    runtime = site.cache.runtime
    reading = runtime.records.read(runtime.pages.of_url(f"{SHOP}/old-hat"))

    with contextlib.closing(Client(memcached.address)) as client:
        for key in (reading.key, runtime.bodies.key(reading.record.entries[0].body)):
            assert client.raw_command(b"mg " + key + b" t").split()[-1] == b"t-1"


def test_crawls_of_live_pages_push_no_entry_out_of_the_database(make_site, database):
    site = make_site(max_store_bytes=1 << 16, **WEEKS, **database)
    site.crawl("/old-hat")
    site.origin.answers(200)
    for number in range(300):
        site.request(f"/hat-{number}")

    assert make_site(**WEEKS, **database).crawl("/old-hat").from_storage


@pytest.mark.parametrize(
    ("prefix", "refused"),
    [
        ("/hats/", {"/hats", "/hats/red", "/hats/r%C3%B8d?x=1"}),
        (f"{SHOP}/hats/rø", {"/hats/r%C3%B8d?x=1"}),
        ("/hats", {"/hats", "/hats/red", "/hats/r%C3%B8d?x=1", "/hatstand"}),
    ],
)
def test_a_section_is_invalidated_for_every_worker(make_site, store, prefix, refused):
    site, paths = make_site(**store), {"/hats", "/hats/red", "/hats/r%C3%B8d?x=1", "/hatstand", "/"}
    for path in paths:
        site.crawl(path)

    make_site(**store).cache.invalidate(prefix=prefix)

    assert {path for path in paths if not site.crawl(path).from_storage} == refused
    assert all(site.crawl(path).from_storage for path in paths)


def test_more_sections_than_a_lookup_can_carry_are_widened_and_never_forgotten(make_site):
    site, paths = make_site(), [f"/shop/{number}/hat" for number in range(50)]
    for path in [*paths, "/blog/hat"]:
        site.crawl(path)

    for path in paths:
        site.cache.invalidate(prefix=path.removesuffix("hat"))

    assert not any(site.crawl(path).from_storage for path in paths)
    assert site.crawl("/blog/hat").from_storage


@pytest.mark.parametrize("prefix", ["", "hats/", "/hats/*"])
def test_what_is_no_prefix_is_refused(make_site, prefix):
    with pytest.raises(ValueError, match="/products/"):
        make_site().cache.invalidate(prefix=prefix)
