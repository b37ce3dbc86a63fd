"""A sitemap's password and tokens reach its own origin, and nothing else."""

import contextlib
import logging
import sqlite3
import traceback
from pathlib import Path

import pytest
from sqlalchemy import text

from negative_cache_wsgi import SitemapError
from negative_cache_wsgi.database import migrations
from negative_cache_wsgi.support.redaction import redact

from ..database.tables import contents, engine_for, restore_schema_1
from ..support.faults import sqlite_files
from .web import index, is_open, listed, pages, serving


def with_password(url):
    return url.replace("//", "//ann:sesame@")


def behind_password(content):
    return lambda request: (
        content if (a := request.authorization) and a.password == "sesame" else 401
    )


def behind_token(content):
    return lambda request: content if request.args.get("token") == "sesame" else 403


def sqlite_bytes(folder):
    return b"".join(file.read_bytes() for file in sqlite_files(folder / "cache.sqlite3"))


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://ann:sesame@shop.example/a.xml", "https://shop.example/a.xml"),
        ("https://sesame@shop.example:8443/a.xml", "https://shop.example:8443/a.xml"),
        ("https://ann:se/sa#m@e@shop.example/a.xml", "https://shop.example/a.xml"),
        ("https://ann:ses?ame@shop.example/a.xml", "https://***"),
        ("https://shop.example:8443/?token=ses@ame", "https://***"),
        ("https//ann:sesame@shop.example/", "https//shop.example/"),
        ("htps:/ann:sesame@shop.example/", "htps:/shop.example/"),
        ("ann:sesame@shop.example/", "shop.example/"),
        ("https://ann:sesame.shop.example/a.xml", "https://ann:***/a.xml"),
        ("https://shop.example/?token=ses=ame&sesame", "https://shop.example/?token=***&***"),
        ("https://shop.example/\x1b[2J\x9b\n", r"https://shop.example/\x1b[2J\x9b\n"),
        *(
            (same, same)
            for same in ("https://blog.example/@ann/é.xml", "/srv/a@b/c", "http://[::1]:80/")
        ),
    ],
)
def test_redaction(given, shown):
    assert redact(given) == shown


def test_children_on_the_same_origin_get_the_password_and_others_never_do(make_site, web):
    with serving() as other:
        web["/index"] = behind_password(index("/one", f"{web.url}/inner", f"{other.url}/index"))
        web["/inner"] = behind_password(index(f"{web.url}/two"))
        web.update({"/one": behind_password(pages("/a")), "/two": behind_password(pages("/b"))})
        other.update({"/index": index("/three", f"{web.url}/four"), "/three": pages("/c")})
        web["/four"] = pages("/d")
        site = make_site(sitemaps=[with_password(f"{web.url}/index")])
        site.cache.sync_sitemaps()

    assert listed(site) == {"/a", "/b", "/c", "/d"}
    foreign = [*other.requests, *(each for each in web.requests if each.path == "/four")]
    assert [request.authorization for request in foreign] == [None] * 6


def test_a_child_that_refuses_gets_the_token_only_on_the_same_origin(make_site, web):
    with serving() as other:
        web["/index"] = behind_token(index("/one?page=1", "/open", f"{other.url}/two"))
        web.update({"/one": behind_token(pages("/a")), "/open": pages("/b")})
        other["/two"] = behind_token(pages("/c"))
        site = make_site(sitemaps=[f"{web.url}/index?token=sesame&page=0"], sync=False)
        with pytest.raises(SitemapError, match="/two answered 403"):
            site.cache.sync_sitemaps()

    assert listed(site) == {"/a", "/b"}
    asked = [request.full_path for request in (*web.requests[1:], *other.requests)]
    assert asked == ["/one?page=1", "/one?page=1&token=sesame", "/open?", "/two?"]


def test_no_secret_is_stored_logged_or_raised(make_site, database, web, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    web["/index"] = index("/one", "/two?token=sesame", with_password(f"{web.url}/three"))
    web.update({"/one": "<urlset><url>#top</url></urlset>", "/two": behind_token(pages("/b"))})
    web["/three"] = behind_password(pages("/c"))
    site = make_site(sitemaps=[with_password(f"{web.url}/index?token=sesame")], **database)
    web.update({"/two": 500, "/three": "<urlset><url><loc>/c?token=sesame</url>"})

    with pytest.raises(SitemapError, match=r"/two\?token=\*\*\* answered 500") as raised:
        site.cache.sync_sitemaps()

    assert (
        "sesame" not in f"{raised.value} {caplog.text} {contents(engine_for(database, tmp_path))}"
    )
    assert b"sesame" not in sqlite_bytes(tmp_path)


def test_a_child_whose_url_is_not_stored_is_refreshed_and_outlives_its_index(make_site, web):
    web.update({"/index": index("/one?token=sesame"), "/one": behind_token(pages("/a"))})
    site = make_site(sitemaps=[f"{web.url}/index"])
    web["/one"] = behind_token(pages("/a", "/b"))
    assert site.cache.sync_sitemaps().changed == 1

    web["/index"] = 503
    with pytest.raises(SitemapError, match="/index answered 503"):
        site.cache.sync_sitemaps()

    assert listed(site) == {"/a", "/b"}
    assert is_open(site)


@pytest.mark.parametrize("start", ["https//", "https:/", "https:", ""])
def test_the_password_in_a_mistyped_url_is_not_shown(make_site, start):
    location = f"{start}ann:sesame@127.0.0.1:port/sitemap.xml?token=sesame"

    with pytest.raises(SitemapError) as raised:
        make_site(sitemaps=[location])

    assert "sesame" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "content",
    [
        "Sitemap: /\x1b]0;title\x07\x1b[2J.xml",
        "Sitemap: ftp://\x1b[2J",
        "https://shop.example/\x1b[2J",
        index("/\x9b2J&#10;forged"),
        "<urlset><url><loc>\x1b[2J",
    ],
)
def test_a_remote_files_escape_sequences_are_spelt_out(make_site, web, content):
    web["/index"] = content

    with pytest.raises(SitemapError, match=r"\\x(1b|9b)") as raised:
        make_site(sitemaps=[f"{web.url}/index"])

    assert str(raised.value).isprintable()


def leave_a_secret_in_free_pages_and_in_the_log(connection):
    connection.execute("PRAGMA secure_delete = OFF")
    for children in ('["index-secret"]' * 5000, "[]"):
        connection.execute(
            "UPDATE negative_cache_sitemap_files SET children = ? WHERE id = 1", [children]
        )
        connection.execute("PRAGMA wal_checkpoint")


@pytest.fixture
def old_worker(tmp_path):
    """Its connection keeps SQLite from deleting the log."""
    restore_schema_1({}, tmp_path)
    connection = sqlite3.connect(tmp_path / "cache.sqlite3", isolation_level=None)
    with contextlib.closing(connection):
        leave_a_secret_in_free_pages_and_in_the_log(connection)
        yield connection


def test_the_upgrade_wipes_stored_secrets_from_sqlites_files(make_site, old_worker, tmp_path):
    assert b"-secret" in sqlite_bytes(tmp_path)

    make_site(sync=False).targets.due()

    assert b"-secret" not in sqlite_bytes(tmp_path)


def test_a_wipe_that_a_reader_held_up_is_done_later(make_site, old_worker, tmp_path, monkeypatch):
    monkeypatch.setattr(migrations, "_READERS_WAIT_S", 0)
    reading = old_worker.execute("SELECT * FROM negative_cache_targets")
    make_site(sync=False).targets.due()
    reading.close()
    assert b"-secret" in sqlite_bytes(tmp_path)

    old_worker.execute("UPDATE negative_cache_schema SET scrub_at = scrub_at - 3600000")
    make_site(sync=False).targets.due()

    assert b"-secret" not in sqlite_bytes(tmp_path)


def test_the_upgrade_wipes_stored_secrets_from_postgresqls_table(make_site, postgresql, tmp_path):
    database = {"database": postgresql.new_database()}
    restore_schema_1(database, tmp_path)

    def table_bytes():
        with engine_for(database, tmp_path).connect() as connection:
            connection.execute(text("CHECKPOINT"))
            file = connection.scalar(
                text("SELECT pg_relation_filepath('negative_cache_sitemap_files')")
            )
        return Path(postgresql.folder, file).read_bytes()

    assert b"-secret" in table_bytes()
    make_site(sync=False, **database).targets.due()
    assert b"-secret" not in table_bytes()
