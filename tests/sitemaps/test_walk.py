"""Walks over real HTTP, on each database."""

import json

import pytest
from sqlalchemy import select

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.database.schema import listings

from ..support.servers import wait_until
from ..support.site import SHOP
from .web import index, is_open, listed, pages


@pytest.fixture
def site(make_site, database, web):
    web.update(
        {"/index": index(f"{web.url}/one", "/two"), "/one": pages("/a"), "/two": pages("/b")}
    )
    return make_site(sitemaps=[f"{web.url}/index"], sync=False, **database)


def test_the_guard_is_shut_until_the_first_walk(site):
    assert not is_open(site)
    assert site.outcomes == {"guard-error": 2}

    report = site.cache.sync_sitemaps()

    assert (report.files, report.urls, listed(site)) == (3, 2, {"/a", "/b"})
    assert is_open(site)


def test_a_url_that_becomes_listed_loses_its_entry_and_one_that_leaves_is_stored(site, web):
    site.cache.sync_sitemaps()
    site.crawl("/c")
    site.crawl("/a")
    web["/one"] = pages("/c")
    site.cache.sync_sitemaps()

    assert [site.crawl(path).from_storage for path in ("/c", "/a", "/a")] == [False, False, True]
    assert site.outcomes == {"stored": 2, "skipped-listed": 2, "guarded-listed": 1}
    assert site.targets.get(f"{SHOP}/a").listed is False


def test_a_url_stays_listed_while_any_file_lists_it(site, web):
    web["/two"] = pages("/a", "/a", "/b")
    site.cache.sync_sitemaps()
    web["/index"] = index("/one")
    site.cache.sync_sitemaps()

    assert listed(site) == {"/a"}


@pytest.mark.parametrize(
    "failure", [404, 503, "", "<urlset><url><loc>https://sh", "<html>Sorry</html>"]
)
@pytest.mark.parametrize("path", ["/index", "/one"])
def test_a_file_that_fails_keeps_what_it_listed(site, web, path, failure):
    site.cache.sync_sitemaps()
    web.update({path: failure, "/two": pages("/c")})

    with pytest.raises(SitemapError, match=f"{web.url}{path} "):
        site.cache.sync_sitemaps()

    assert listed(site) == {"/a", "/c"}
    assert is_open(site)


@pytest.mark.parametrize(("status", "opens"), [(404, True), (410, True), (503, False)])
@pytest.mark.parametrize("walked_before", [False, True])
def test_a_child_never_read_holds_the_guard_shut_unless_it_is_gone(
    site, web, status, opens, walked_before
):
    if walked_before:
        site.cache.sync_sitemaps()
    web.update({"/index": index("/one", "/new"), "/new": status})

    with pytest.raises(SitemapError, match=f"/new answered {status}"):
        site.cache.sync_sitemaps()

    assert is_open(site) is opens


def test_a_configured_file_that_is_missing_holds_the_guard_shut(site, web):
    del web["/index"]
    with pytest.raises(SitemapError, match="Nothing is answered from storage until"):
        site.cache.sync_sitemaps()

    assert not is_open(site)


@pytest.mark.parametrize("sends_etags", [True, False])
def test_an_unchanged_file_is_not_written_again(site, web, sends_etags):
    def rows():
        with site.cache.runtime.database.read() as connection:
            return sorted(connection.execute(select(listings)))

    web.sends_etags = sends_etags
    site.cache.sync_sitemaps()
    before = rows()

    assert site.cache.sync_sitemaps().changed == 0
    assert rows() == before
    assert web.statuses[3:] == [304 if sends_etags else 200] * 3


def test_robots_txt_leads_to_sitemaps_and_a_cycle_ends(make_site, web):
    web.update({"/robots.txt": f"Sitemap: {web.url}/index\n", "/one": pages("/a")})
    web["/index"] = index("/index", "/one")

    assert listed(make_site(sitemaps=[f"{web.url}/robots.txt"])) == {"/a"}


def test_five_levels_of_index_are_read_and_a_sixth_is_refused(make_site, web):
    web.update({f"/{level}": index(f"/{level + 1}") for level in range(6)})
    web["/6"] = pages("/a")

    assert listed(make_site(sitemaps=[f"{web.url}/1"])) == {"/a"}
    with pytest.raises(SitemapError, match="/5 is an index more than 5 levels deep"):
        make_site(sitemaps=[f"{web.url}/0"])


def test_a_remote_file_cannot_name_a_local_one(site, web, tmp_path):
    (tmp_path / "secret.xml").write_text(pages("/secret"))
    web["/index"] = index("/one", (tmp_path / "secret.xml").as_uri(), tmp_path / "secret.xml")

    with pytest.raises(SitemapError, match=r"which is not an http\(s\) URL"):
        site.cache.sync_sitemaps()

    assert listed(site) == {"/a"}


def test_a_local_index_names_files_beside_it(make_site, tmp_path):
    (tmp_path / "index.xml").write_text(index("child.xml"))
    (tmp_path / "child.xml").write_text(pages("/a"))

    assert listed(make_site(sitemaps=[tmp_path / "index.xml"])) == {"/a"}


def test_changing_the_sitemaps_shuts_the_guard_until_the_new_ones_are_read(
    site, make_site, web, database
):
    site.cache.sync_sitemaps()
    changed = make_site(sitemaps=[f"{web.url}/two"], sync=False, **database)
    assert (is_open(site), is_open(changed)) == (True, False)

    changed.cache.sync_sitemaps()

    assert (is_open(site), is_open(changed), listed(changed)) == (False, True, {"/b"})


def test_changing_ignore_params_indexes_an_unchanged_file_anew(make_site, web):
    web["/one"] = pages("/a?ref=sitemap")
    make_site(sitemaps=[f"{web.url}/one"])
    routes = [{"prefix": "/", "negative_cache": True, "ignore_params": ["ref"]}]
    site = make_site(sitemaps=[f"{web.url}/one"], routes=routes)
    site.crawl("/a")

    assert site.outcomes["skipped-listed"] == 1


def test_a_target_that_left_unrendered_is_forgotten_after_a_month(site, web):
    site.cache.sync_sitemaps()
    site.targets.record(f"{SHOP}/b", "indexable")
    web["/one"] = web["/two"] = pages("/c")
    site.cache.sync_sitemaps()
    site.clock.advance(days=1)
    site.cache.sync_sitemaps()
    site.clock.advance(days=31)
    site.cache.sync_sitemaps()

    assert [target.url for target in site.targets.all()] == [f"{SHOP}/b", f"{SHOP}/c"]


def test_the_first_request_starts_the_background_walk_and_the_clock_repeats_it(make_site, web):
    web["/one"] = pages("/a")
    site = make_site(sitemaps=[f"{web.url}/one"], sitemap_refresh_ms=50, sync=False)
    wait_until(lambda: is_open(site))
    web["/one"] = pages("/a", "/b")
    assert listed(site) == {"/a"}

    wait_until(lambda: site.clock.advance(seconds=1) or listed(site) == {"/a", "/b"})


def test_a_urlset_that_names_sitemaps_is_warned_about_on_every_walk(site, web):
    web["/one"] = pages("/a", "/sitemap-2.xml?token=sesame")

    for _ in range(2):
        (warning,) = site.cache.sync_sitemaps().warnings
        assert warning.startswith(f"{web.url}/one is a <urlset> that names sitemaps")
        assert "/sitemap-2.xml?token=***" in warning

    web["/one"] = pages("/a", "/sitemap", "/feed.xml")
    assert site.cache.sync_sitemaps().warnings == []


def test_every_real_sitemap_guards_its_urls(make_site, shared_data):
    expected = json.loads((shared_data / "sitemaps/expected.json").read_text())
    for name, file in expected.items():
        if file["kind"] != "index":
            site = make_site(sitemaps=[shared_data / "sitemaps" / name], namespace=name)
            urls = {*file["urls"], *file.get("alternates", ())}
            assert {site.cache.explain(url)["outcome"] for url in urls} == {"guarded-listed"}, name
            assert len(site.targets.due()) == len(urls), name


@pytest.mark.parametrize("status", [404, 410])
def test_a_sitemap_that_is_sent_as_missing_is_read(site, web, status):
    web.update({"/index": (status, web["/index"]), "/two": (status, pages("/b", "/c"))})
    site.cache.sync_sitemaps()
    assert listed(site) == {"/a", "/b", "/c"}

    web["/two"] = (status, f"{SHOP}/b\n{SHOP}/d")
    site.cache.sync_sitemaps()

    assert listed(site) == {"/a", "/b", "/d"}
    assert is_open(site)


@pytest.mark.parametrize("status", [206, 403, 503])
def test_a_sitemap_under_another_status_guards_its_urls_and_unlists_none(site, web, status):
    site.cache.sync_sitemaps()
    web["/two"] = (status, pages("/c"))

    with pytest.raises(SitemapError, match=f"/two answered {status}"):
        site.cache.sync_sitemaps()

    assert listed(site) == {"/a", "/b", "/c"}
    assert [site.crawl("/c").from_storage for _ in range(2)] == [False, False]


@pytest.mark.parametrize(
    ("body", "fault", "opens"),
    [
        ("<html><feed>No such page</feed></html>", "answered 404", True),
        ("Not found. See\nhttps://help.example/\n/var/www/app.py", "answered 404", True),
        (pages(), "answered 404", True),
        (pages("/b")[:-3], "is XML that was cut off", False),
    ],
    ids=["page", "prose", "empty", "cut off"],
)
def test_an_error_page_is_a_missing_child_but_a_broken_sitemap_is_not(
    site, web, body, fault, opens
):
    web["/two"] = (404, body)

    with pytest.raises(SitemapError, match=f"/two {fault}"):
        site.cache.sync_sitemaps()

    assert (listed(site), is_open(site)) == ({"/a"} if opens else {"/a", "/b"}, opens)
