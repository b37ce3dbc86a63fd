"""A mistake in a setting never shows a password, nor puts one in a file's name."""

import traceback
from pathlib import Path

import pytest

from negative_cache_wsgi import NegativeCache, SettingsError, StoreError
from negative_cache_wsgi.proxy import OriginProxy
from negative_cache_wsgi.settings import Settings

from ..cli.test_cli import run
from ..support.servers import free_port

SECRET = "hunter2"


def refusal(build, *arguments, kind=SettingsError):
    with pytest.raises(kind) as caught:
        build(*arguments)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    "database",
    [
        "host=db user=shop password=hunter2",
        "host=/run/postgresql dbname=shop",
        "Host=db;Username=shop;Pwd=hunter2",
        "postgresql:/shop:hunter2@db/shop",
        "postgresql:shop:hunter2@db/shop",
        "postgresql//shop:hunter2@db/shop",
        "postgres//db/shop",
        "postgresql;//db/shop",
        "//shop:hunter2@db/shop",
        "shop:hunter2@db/shop",
        "db:5432/shop",
        "$DATABASE_URL",
        "DATABASE_URL=postgresql://shop:hunter2@db/shop",
        "'postgresql://shop:hunter2@db/shop'",
        "jdbc:postgresql://db/shop?password=hunter2",
        Path("/srv/shop") / "postgresql://db/shop?sslpassword=hunter2",
        "postgresql://shop:hunter2/shop",
        "postgresql://shop:a@hunter2@db/shop",
        "postgresql://shop:a@hunter2/b@db/shop",
        "postgresql://shop:a@hunter2?b@db/shop",
        "postgresql://db:5432/shop?password=a@hunter2",
        "postgresql://db/shop&password=hunter2",
        "postgresql://db/shop?sslmode=require?password=hunter2",
        "sqlite://shop:hunter2@db/shop",
        "sqlite:///postgresql://shop:hunter2@db/shop",
        "sqlite:/shop.sqlite3",
        "mysql://shop:hunter2@db/shop",
        {"ENGINE": "django.db.backends.postgresql", "PASSWORD": "hunter2"},
        ["db", "shop", "hunter2"],
    ],
    ids=str,
)
def test_a_mistyped_database_is_refused(database):
    assert "'database'" in refusal(NegativeCache, None, {"database": database})


@pytest.mark.parametrize(
    ("database", "path"),
    [
        ("postgres/cache.db", "postgres/cache.db"),
        ("/srv/ann@shop/env=live/12:00 cache.db", "/srv/ann@shop/env=live/12:00 cache.db"),
        ("./a=b.db", "a=b.db"),
        ("sqlite:///a:b@c.db", "a:b@c.db"),
        ("postgresql://shop@server:a%40b/c@db/shop?application_name=a@b", None),
        ("postgres:///shop?host=/run/postgresql&password=a@b", None),
        ("postgresql://shop@[::1]:5432/shop", None),
        ("postgresql://db:5432/shop?options=-c%20search_path%3Dcache", None),
    ],
)
def test_an_unusual_database_is_still_taken(database, path):
    cache = NegativeCache(None, {"database": database})

    assert cache.runtime.database.backend.path == (path and Path(path).absolute())
    cache.close()


@pytest.mark.parametrize(
    "url", ["//shop:hunter2@{}/shop", "//{}/shop?password=hunter2", "//{}/shop?pasword=hunter2"]
)
def test_a_failed_connection_shows_no_password(make_site, caplog, url):
    site = make_site(database="postgresql:" + url.format(f"127.0.0.1:{free_port()}"), sync=False)
    site.crawl("/a")

    assert "127.0.0.1" in refusal(site.cache.invalidate, kind=StoreError)
    assert "failed" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "value",
    [
        "redis://shop:hunter2@cache:6379",
        "shop:hunter2@cache",
        "htps://shop.example/map.xml?token=hunter2",
        '["https://shop:hunter2@shop.example",]',
        ["https://shop:hunter2@shop.example", 1],
        {"url": "hunter2"},
        b"https://shop:hunter2@shop.example",
    ],
    ids=str,
)
def test_no_setting_repeats_a_value_that_may_hold_a_password(value):
    messages = [refusal(NegativeCache, None, value), refusal(OriginProxy, value)]
    for key in Settings.__struct_fields__:
        try:
            NegativeCache(None, {key: value})
        except SettingsError:
            messages.append(refusal(NegativeCache, None, {key: value}))

    assert len(messages) > 25


@pytest.mark.parametrize(
    "line",
    [
        "database = 'host=db password=hunter2'",
        "database = postgresql://shop:hunter2@db/shop",
        "origin = 'shop:hunter2@localhost:3000'",
        "origin = 'http://shop:hunter2@localhost:3000'",
    ],
)
def test_check_prints_no_password_and_makes_no_file(tmp_path, line):
    (config := tmp_path / "cache.toml").write_text(line)

    result = run("--config", config, "check")

    assert (result.exit_code, result.output[:6]) == (1, "Error:")
    assert SECRET not in result.output
    assert list(tmp_path.iterdir()) == [config]


def failing_app():
    raise ValueError(f"Could not parse 'postgres://shop:{SECRET}@db' or https://a/b?key={SECRET}")


def test_an_app_that_fails_to_load_has_its_urls_redacted():
    output = run("--app", f"{__name__}:failing_app()", "check").output

    assert "ValueError: Could not parse" in output
    assert SECRET not in output
