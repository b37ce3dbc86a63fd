"""Verdicts, strikes, claims and discovery, on each database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from negative_cache_wsgi.targets.rendering import render_verdict

from ..support.site import BINGBOT, SHOP

HAT = f"{SHOP}/hat"
DAY = 86_400
DISCOVERING = [
    {"prefix": "/p/", "discover_targets": True, "ignore_params": ["utm_*"]},
    {"prefix": "/"},
]


@pytest.fixture
def site(make_site, database):
    return make_site(**database)


def test_a_listed_url_is_a_target_that_is_due_at_once(site):
    assert site.targets.get(HAT) is None
    site.lists("/hat")

    target = site.targets.get("HTTPS://Shop.example:443/%68at")

    assert (target.url, target.state, target.reason, target.listed) == (HAT, "active", None, True)
    assert site.targets.due() == [HAT]
    assert site.targets.get(f"{HAT}/") is None


@pytest.mark.parametrize(
    ("verdict", "reason", "days"),
    [
        ("indexable", None, 1),
        ("http-gone", "http-gone", 14),
        ("noindex", "noindex", 7),
        ("canonical-mismatch", "canonical-mismatch", 7),
        ("redirect", "redirect", 7),
    ],
)
def test_a_verdict_sets_the_state_and_the_next_render(site, verdict, reason, days):
    site.targets.record(HAT, verdict)

    target = site.targets.get(HAT)
    assert (target.state, target.reason) == ("suppressed" if reason else "active", reason)
    assert target.due_at == site.clock() + days * DAY
    assert site.targets.due() == []
    site.clock.advance(days=days)
    assert site.targets.due() == [HAT]


def test_errors_change_nothing_and_back_off(site):
    site.targets.record(HAT, "noindex")
    waits = []
    for _ in range(13):
        site.targets.record(HAT, "error")
        waits.append(site.targets.get(HAT).due_at - site.clock())

    assert waits[:3] == [60, 120, 240]
    assert waits[-1] == DAY
    assert (site.targets.get(HAT).reason, site.targets.get(HAT).strikes) == ("noindex", 1)
    assert site.counted("prerender_ops.suppression") == {}


@pytest.mark.parametrize(
    "verdicts",
    [
        ["http-gone", "http-gone"],
        ["http-gone", "error", "http-gone"],
        ["http-gone", "indexable", "http-gone", "http-gone"],
        ["noindex", "redirect", "canonical-mismatch", "noindex"],
        ["noindex", "noindex", "noindex", "http-gone", "http-gone"],
    ],
)
def test_strikes_in_a_row_delete_an_unlisted_target_only(site, verdicts):
    site.lists("/listed")
    for verdict in verdicts[:-1]:
        site.targets.record(HAT, verdict)
    assert site.targets.get(HAT) is not None

    site.targets.record(HAT, verdicts[-1])
    for verdict in verdicts:
        site.targets.record(f"{SHOP}/listed", verdict)

    assert site.targets.get(HAT) is None
    assert site.targets.get(f"{SHOP}/listed").state == "suppressed"


def test_lifted_and_held_are_counted_by_reason_and_age(site):
    site.lists("/hat")
    site.targets.record(HAT, "http-gone")
    for days, verdict in [
        (0, "http-gone"),
        (1, "noindex"),
        (3, "redirect"),
        (7, "http-gone"),
        (14, "indexable"),
    ]:
        site.clock.advance(days=days)
        site.targets.record(HAT, verdict)

    assert site.counted("prerender_ops.suppression_") == {
        "held.http-gone.0-1d": 1,
        "held.http-gone.1d-3d": 1,
        "held.noindex.3d-7d": 1,
        "held.redirect.7d-14d": 1,
        "lifted.http-gone.14d-plus": 1,
    }


def test_an_indexable_verdict_drops_the_entry(site):
    site.crawl("/hat")
    site.targets.record(HAT, "indexable")

    assert not site.crawl("/hat").from_storage


@pytest.mark.parametrize(
    ("url", "verdict", "message"),
    [
        (HAT, "gone", "Unknown verdict 'gone'"),
        (HAT, None, "Unknown verdict None"),
        ("/hat", "indexable", "not an absolute http"),
        ("ftp://shop.example/hat", "indexable", "not an absolute http"),
        ("https:///hat", "indexable", "not an absolute http"),
        (None, "indexable", "not an absolute http"),
        (HAT + "x" * 9000, "indexable", "longer than 8192"),
    ],
)
def test_bad_arguments_change_nothing(make_site, url, verdict, message):
    site = make_site()
    with pytest.raises(ValueError, match=message):
        site.targets.record(url, verdict)

    assert list(site.targets.all()) == []


def test_skip_targets_any_guards_unlisted_targets(make_site, database):
    site = make_site(skip_targets="any", **database)
    site.crawl("/hat")
    site.targets.record(HAT, "noindex")

    assert not site.crawl("/hat").from_storage
    assert site.outcomes == {"stored": 1, "guarded-target": 1, "skipped-target": 1}


def test_by_default_a_gone_target_is_answered(site):
    site.targets.record(HAT, "http-gone")
    site.crawl("/hat")

    assert site.crawl("/hat").from_storage


def test_a_claim_holds_until_its_lease_runs_out(site):
    site.lists("/hat")
    (first,) = site.targets.claim(5, lease_ms=60_000)
    site.clock.advance(seconds=50)
    assert site.targets.renew([first]) == [first]
    site.clock.advance(seconds=50)
    assert (site.targets.claim(), site.targets.due()) == ([], [])

    site.clock.advance(seconds=10)
    (second,) = site.targets.claim()

    assert site.targets.renew([first]) == []
    assert not site.targets.complete(first, "http-gone")
    assert site.targets.complete(second, "indexable")
    assert site.targets.get(HAT).state == "active"


def test_a_released_claim_is_due_again(site):
    site.lists("/hat")
    site.targets.release(site.targets.claim())

    assert site.targets.due() == [HAT]


def test_workers_that_claim_together_share_nothing(make_site, database):
    workers = [make_site(**database) for _ in range(4)]
    workers[0].lists(*(f"/p/{n}" for n in range(200)))

    def claim_all(worker):
        return [claim.url for batch in iter(lambda: worker.targets.claim(7), []) for claim in batch]

    with ThreadPoolExecutor(4) as pool:
        claimed = [url for urls in pool.map(claim_all, workers) for url in urls]

    assert sorted(claimed) == sorted(f"{SHOP}/p/{n}" for n in range(200))


def test_all_pages_through_every_target_of_its_own_namespace(make_site, database):
    site, other = make_site(**database), make_site(namespace="other", **database)
    site.lists(*(f"/p/{n}" for n in range(2100)))
    site.targets.record(HAT, "noindex")

    assert len({target.url for target in site.targets.all()}) == 2101
    assert [target.url for target in site.targets.all("suppressed")] == [HAT]
    assert (list(other.targets.all()), other.targets.due(), other.targets.get(HAT)) == (
        [],
        [],
        None,
    )


def test_a_chosen_crawlers_200_discovers_a_target(make_site, database):
    site = make_site(routes=DISCOVERING, discovery_bots=["googlebot"], **database)
    site.crawl("/p/dead")
    site.origin.answers(200, snapshot=True)
    site.crawl("/p/snapshot")
    site.origin.answers(200)
    site.crawl("/p/bing", agent=BINGBOT)
    site.crawl("/p/head", method="HEAD")
    site.crawl("/elsewhere")
    site.crawl("/p/new?utm_source=x")

    assert site.targets.due() == [f"{SHOP}/p/new"]


def test_discovery_neither_revives_a_target_nor_trusts_a_forged_host(make_site, database):
    site = make_site(routes=DISCOVERING, **database)
    site.lists("/p/1")
    site.targets.record(f"{SHOP}/p/1", "noindex")
    site.origin.answers(200)

    site.crawl("/p/1", base="http://shop.example")
    site.crawl("/p/2", base="https://forged.example")
    site.crawl("/p/3")

    assert site.targets.due() == [f"{SHOP}/p/3"]
    assert site.targets.get(f"{SHOP}/p/1").reason == "noindex"


@pytest.mark.parametrize(
    ("path", "seen"), [("/shop/hat", ("/shop", "/hat")), ("/shops", ("", "/shops"))]
)
def test_a_mounted_app_is_rendered_under_its_script_name(make_site, monkeypatch, path, seen):
    monkeypatch.setenv("SCRIPT_NAME", "/shop")
    site = make_site()
    render_verdict(site.cache, SHOP + path)

    assert (site.origin.environs[0]["SCRIPT_NAME"], site.origin.environs[0]["PATH_INFO"]) == seen
