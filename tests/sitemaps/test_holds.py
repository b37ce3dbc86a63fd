"""A walk that would unlist most of a site is believed only after a day, or when told to."""

import json

import pytest
from click.testing import CliRunner

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.cli import main
from negative_cache_wsgi.sitemaps.sweep import Held, held_unlisting
from negative_cache_wsgi.sitemaps.walker import Walker

from ..support.faults import hits, warnings_about
from .web import index, listed, pages

PATHS = [f"/p/{number}" for number in range(50)]


@pytest.fixture
def site(make_site, database):
    site = make_site(**database)
    publish(site, PATHS)
    return site


def publish(site, paths):
    site.sitemap.write_text(pages(*paths))
    return site.cache.sync_sitemaps()


def held(site):
    return held_unlisting(site.cache.runtime.database)


def test_an_empty_sitemap_leaves_every_page_guarded_until_it_is_repaired(site, caplog):
    report = publish(site, [])

    assert report.held == held(site) == Held(50, site.clock())
    assert warnings_about("sitemaps sync --accept", caplog)
    assert hits(site, [*PATHS[:3], "/dead"] * 2) == {"/dead"}

    assert publish(site, PATHS[2:]).held is held(site) is None
    assert listed(site) == set(PATHS[2:])


@pytest.mark.parametrize(
    ("before", "after", "is_held"),
    [(1, 0, True), (50, 24, True), (50, 25, False), (21, 1, True), (20, 1, False)],
)
def test_it_takes_all_urls_or_more_than_half_and_twenty(make_site, before, after, is_held):
    site = make_site()
    publish(site, PATHS[:before])

    publish(site, PATHS[:after])

    assert listed(site) == set(PATHS[: before if is_held else after])


def test_walks_that_agree_for_a_day_unlist_while_other_urls_come_and_go(site):
    began = site.clock()
    for hour in range(0, 24, 6):
        assert publish(site, [*PATHS[:5], f"/news/{hour}"]).held.since == began
        site.clock.advance(hours=6)

    assert publish(site, PATHS[:5]).held is None
    assert listed(site) == set(PATHS[:5])


def test_a_later_loss_gets_a_day_of_its_own(site):
    publish(site, PATHS[:20])
    site.clock.advance(hours=23)
    publish(site, [])
    site.clock.advance(hours=1)

    assert publish(site, []).held == Held(20, site.clock() - 3600)
    assert listed(site) == set(PATHS[:20])


def test_a_walk_that_finds_the_urls_again_starts_the_day_anew(site):
    publish(site, [])
    site.clock.advance(hours=23)
    publish(site, PATHS)
    site.clock.advance(hours=2)

    assert publish(site, []).held == Held(50, site.clock())


def test_a_walk_that_fails_agrees_to_nothing(site):
    publish(site, [])
    site.sitemap.write_text("<html>Sorry</html>")
    site.clock.advance(days=2)

    with pytest.raises(SitemapError):
        site.cache.sync_sitemaps()

    assert listed(site) == set(PATHS)


def test_wrong_urls_in_their_place_neither_hide_the_loss_nor_outlive_the_repair(site):
    wrong = [f"/undefined{path}" for path in PATHS]
    assert [publish(site, wrong).held.count for _ in range(2)] == [50, 50]

    assert publish(site, PATHS).held is None
    assert listed(site) == set(PATHS)


def test_an_index_that_loses_its_children_is_held_and_one_that_renames_them_is_not(
    make_site, database, web
):
    web.update({"/index": index("/old"), "/old": pages(*PATHS), "/new": pages(*PATHS)})
    site = make_site(sitemaps=[f"{web.url}/index"], **database)

    web["/index"] = index("/new")
    assert site.cache.sync_sitemaps().held is None
    web["/index"] = index()
    assert site.cache.sync_sitemaps().held.count == 50
    web["/index"] = index("/new")
    assert site.cache.sync_sitemaps().held is None
    assert listed(site) == set(PATHS)

    web["/index"] = index()
    site.cache.sync_sitemaps()
    site.clock.advance(days=1)
    site.cache.sync_sitemaps()
    assert listed(site) == set()


def test_each_walk_that_holds_tells_its_listener(site):
    told = []
    walker = Walker(
        site.cache.settings, site.cache.runtime.database, lambda: 5000, len, told.append
    )
    walker.walk_now()
    site.sitemap.write_text(pages())

    walker.walk_now()

    assert told == [Held(50, 5)]


def test_the_command_shows_a_hold_and_accepts_it(make_site, tmp_path):
    site = make_site()
    publish(site, PATHS)
    site.sitemap.write_text(pages())
    keys = ("sitemaps", "database", "namespace")
    config = tmp_path / "cache.toml"
    config.write_text("\n".join(f"{k} = {json.dumps(site.settings[k], default=str)}" for k in keys))

    def sync(*options):
        return CliRunner().invoke(main, ["--config", config, "sitemaps", "sync", *options]).stdout

    assert "run `sitemaps sync --accept`" in sync()
    assert json.loads(sync("--json"))["held"]["count"] == 50
    assert json.loads(sync("--json", "--accept"))["held"] is None
    assert listed(site) == set()


@pytest.mark.parametrize(("moved", "count"), [(24, 26), (25, None)])
def test_a_url_counts_once_however_many_files_list_it_and_a_moved_one_is_kept(
    make_site, database, web, moved, count
):
    web.update({"/a": pages(*PATHS), "/b": pages(*PATHS), "/c": pages(*PATHS[:10])})
    site = make_site(sitemaps=[f"{web.url}/{file}" for file in "abc"], **database)

    web.update({"/a": pages(*PATHS[:5]), "/b": pages(), "/c": pages(*PATHS[:moved])})

    report = site.cache.sync_sitemaps()
    assert (report.held and report.held.count) == count


def test_a_hold_counts_urls_that_came_and_went_since_it_began(site):
    publish(site, ["/stays", "/goes"])

    assert publish(site, ["/stays"]).held.count == len(PATHS) + 1
