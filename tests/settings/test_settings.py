import re
from pathlib import Path

import pytest

from negative_cache_wsgi import NegativeCache, SettingsError
from negative_cache_wsgi.settings import Reopen, Route, Schedule, Settings

from ..support.servers import ROOT


def load(**settings):
    return NegativeCache(None, settings).settings


def test_the_defaults_answer_nothing():
    settings = load()

    assert (settings.enabled, settings.dry_run, settings.routes) == (False, True, ())
    assert settings.reopen == Reopen(
        enabled=True, dry_run=True, dedupe_ms=21_600_000, max_per_minute=60
    )


@pytest.mark.parametrize("key", ["fresh_ms", "freshMs", "FRESH_MS"])
def test_a_key_may_be_spelt_three_ways(key):
    assert load(**{key: 5}).fresh_ms == 5


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        ("dry_run", "True", True),
        ("enabled", "false", False),
        ("enabled", " YES\n", True),
        ("enabled", "1", True),
        ("fresh_ms", "3600000", 3_600_000),
        ("fresh_ms", 1.8e6, 1_800_000),
        ("fresh_ms", "90m", 5_400_000),
        ("life_ms", " 30D\n", 2_592_000_000),
        ("max_fresh_ms", "1h30m", 5_400_000),
        ("store_timeout_ms", "0.5s", 500),
        ("schedule", {"goneMs": "2d"}, Schedule(gone_ms=172_800_000)),
        ("max_fresh_ms", "", None),
        ("statuses", "404, 410", (404, 410)),
        ("statuses", "[410]", (410,)),
        ("statuses", 404, (404,)),
        ("exclude_bots", "googlebot", ("googlebot",)),
        ("memcached", "a:1,[::1]:2,/run/m.sock", ("a:1", "[::1]:2", "/run/m.sock")),
        ("memcached", "[::1]:11211", ("[::1]:11211",)),
        ("memcached", "", None),
        ("sitemaps", "", None),
        ("sitemaps", "[]", ()),
        ("sitemaps", Path("/a/b.xml"), ("/a/b.xml",)),
        ("statsd", "stats", ("stats", 8125)),
        ("reopen", {"dryRun": "false"}, Reopen(dry_run=False)),
        (
            "routes",
            '[{"prefix": "/", "negativeCache": true}]',
            (Route(prefix="/", negative_cache=True),),
        ),
    ],
)
def test_values_may_be_what_the_environment_gives(key, given, value):
    assert getattr(load(**{key: given}), key) == value


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fresh_sec": 1}, "unknown key 'fresh_sec'. Did you mean 'fresh_ms'?"),
        ({"home": "/"}, "unknown key 'home'"),
        ({"fresh_ms": 1, "freshMs": 2}, "'fresh_ms' is given twice"),
        ({"fresh_ms": "1w"}, "0 or more, or a duration such as '90m' or '30d', not '1w'"),
        ({"life_ms": "0s"}, "'life_ms' must be whole milliseconds, 1 or more"),
        ({"max_bytes": "1m"}, "'max_bytes' must be a whole number"),
        ({"fresh_ms": -1}, "'fresh_ms' must be"),
        ({"fresh_ms": True}, "'fresh_ms' must be"),
        ({"life_ms": float("nan")}, "'life_ms' must be"),
        ({"life_ms": 1000}, "'fresh_ms' must be at most 'life_ms' (1000)"),
        ({"max_fresh_ms": 1000}, "'max_fresh_ms' must be at least 'fresh_ms'"),
        ({"fresh_growth": 0.5}, "Set 'max_fresh_ms' too"),
        ({"enabled": "maybe"}, "'enabled' must be true or false"),
        ({"dry_run": ""}, "'dry_run' must be true or false"),
        ({"dry_run": False}, "set 'sitemaps' to [] if it has none"),
        ({"statuses": [200]}, "'statuses' must be a list of 4xx"),
        ({"statuses": [429]}, "'statuses' holds 429"),
        ({"routes": {"prefix": "/"}}, "'routes' must be a list"),
        ({"routes": ["/a"]}, "'routes[0]' must be a dict"),
        ({"routes": "[{"}, "'routes' is not valid JSON"),
        ({"routes": "[" * 100_000}, "'routes' is nested too deeply"),
        ({"routes": [{"prefix": "/products/*"}]}, "'routes[0]' has a '*', but routes take no"),
        ({"routes": [{"exact": "/*/hat"}]}, "write 'prefix': '/products/'"),
        ({"routes": [{"contains": "*.html"}]}, "has a '*'"),
        ({"routes": [{}]}, "'routes[0]' needs exactly one of"),
        ({"routes": [{"prefix": "p/"}]}, "'routes[0].prefix' must be a path that starts with '/'"),
        ({"routes": [{"prefx": "/"}]}, "unknown key 'routes[0].prefx'. Did you mean 'prefix'?"),
        ({"reopen": {"dedupe_ms": "x"}}, "'reopen.dedupe_ms' must be"),
        ({"skip_targets": "all"}, "'skip_targets' must be 'listed' or 'any'"),
        ({"exclude_bots": [""]}, "'exclude_bots' must be"),
        ({"vary_headers": ["X Y"]}, "'vary_headers' must be a list of header names"),
        ({"page_url": "query"}, "'page_url' must be 'path', 'query:<parameter>'"),
        ({"memcached": ["host:port"]}, "'memcached' must be host:port"),
        ({"statsd": "host:99999"}, "'statsd' must be host:port"),
        ({"statsd": 8125}, "'statsd' must be host:port, or a statsd client"),
        ({"statsd_prefix": "a:1|c"}, "'statsd_prefix' must be ASCII letters"),
        ({"sitemaps": ["ftp://a/b"]}, "'sitemaps[0]' must be an http(s) URL or a path"),
        ({"database": "mysql://a/b"}, "'database' must be SQLite or PostgreSQL"),
        ({"database": "sqlite://"}, "'database' must be a file"),
        ({"database": "."}, "is a directory"),
        ({"render": "no.such:thing"}, "'render' names 'no.such:thing', which failed to import"),
        ({"render_url": "/render"}, "'render_url' must be a URL"),
    ],
)
def test_a_bad_setting_stops_start_up_with_the_key_and_the_fix(settings, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        load(**settings)


def test_every_setting_is_in_the_docs():
    docs = (ROOT / "docs/settings.rst").read_text()
    keys = {key for kind in (Settings, Route, Reopen, Schedule) for key in kind.__struct_fields__}

    assert [key for key in keys - {"home"} if f"``{key}``" not in docs] == []


def test_a_sqlite_that_is_too_old_stops_start_up(monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr("sqlite3.sqlite_version", "3.31.1")

    with pytest.raises(SettingsError, match=r"SQLite 3\.32 or later, and this Python has 3\.31\.1"):
        load()
    assert load(database="postgresql://db/shop")


def test_an_escaped_star_in_a_route_is_a_star(make_site):
    site = make_site(routes=[{"prefix": "/%2A/", "negative_cache": True}])
    site.crawl("/*/hat")
    site.crawl("/a/hat")

    assert site.outcomes == {"stored": 1, "no-route": 1}
