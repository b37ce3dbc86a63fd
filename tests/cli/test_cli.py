"""The commands that act on an app's cache. `replay`, `report` and `targets run` have their own."""

import json
import re
import signal
import sys

import pytest
import requests
from click.testing import CliRunner

from negative_cache_wsgi.cli import main
from negative_cache_wsgi.request.crawlers import GOOGLEBOT

from ..support.servers import Server, free_port, wait_until
from ..support.site import SHOP, urlset


def run(*arguments, **options):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], **options)


def error_of(result):
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    return line


@pytest.fixture
def cli(monkeypatch):
    def on(app, *arguments, **options):
        monkeypatch.setattr(sys.modules[__name__], "app", app, raising=False)
        return run("--app", f"{__name__}:app", *arguments, **options)

    return on


def test_every_command_has_help():
    for name in re.findall(r"(?m)^  ([a-z]+) ", run("--help").output.partition("Commands:")[2]):
        assert run(name, "--help").output.startswith("Usage:")
    assert "replay" in run("--help").output


def test_the_demo_shows_the_whole_story():
    output = run("demo").output

    assert re.findall(r"ms  (.*)", output)[:1] == ["404  rendered"]
    assert re.findall(r"new-boots.*ms  (.*)", output) == ["404  rendered"] * 2
    assert re.findall(r"ms  (.*)", output)[-1] == "200  rendered"
    assert int(re.search(r"(\d+) renders saved", output)[1]) > 20


def test_explain_purge_and_invalidate(make_site, cli):
    def outcome(path):
        return json.loads(cli(site.cache, "explain", SHOP + path, "--json").output)["outcome"]

    site = make_site()
    site.crawl("/a")
    site.crawl("/b")
    assert "answered by storage (fresh)" in cli(site.cache, "explain", f"{SHOP}/a").output

    assert "'/b' is not an absolute" in error_of(cli(site.cache, "purge", f"{SHOP}/a", "/b"))
    assert outcome("/a") == "fresh"
    assert cli(site.cache, "purge", f"{SHOP}/a").exit_code == 0
    assert (outcome("/a"), outcome("/b")) == ("miss", "fresh")
    assert cli(site.cache, "invalidate").exit_code == 0
    assert outcome("/b") == "invalidated"


def test_purge_says_which_urls_had_no_entry(site, cli):
    site.crawl("/a")
    site.crawl("/b", base="http://internal:8000")

    printed = json.loads(cli(site.cache, "purge", f"{SHOP}/a", f"{SHOP}/b", "--json").output)

    assert printed == {"purged": [f"{SHOP}/a"], "not_stored": [f"{SHOP}/b"]}
    assert f"nothing was stored for {SHOP}/b" in cli(site.cache, "purge", f"{SHOP}/b").output
    assert "Purged" in cli(site.cache, "purge", "http://internal:8000/b").output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_purge_reads_a_list_as_people_save_it(make_site, cli, encoding):
    site = make_site()
    site.crawl("/a,b")
    site.crawl("/é")
    text = f'URL\r\n# from {SHOP}/admin\r\n\r\n "{SHOP}/a,b" \r{SHOP}/é\t\n{SHOP}/é\n{SHOP}/c'

    result = cli(site.cache, "purge", "-", "--json", input=text.encode(encoding))

    assert json.loads(result.output) == {
        "purged": [f"{SHOP}/a,b", f"{SHOP}/é"],
        "not_stored": [f"{SHOP}/c"],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/b", "Line 2: '/b' is not an absolute"),
        (f"{SHOP}/b/*", "invalidate --prefix"),
        (f"{SHOP}/b\t404", "Line 2: Give one URL on each line"),
        (f"{SHOP}/b {SHOP}/c", "Line 2: Give one URL on each line"),
        ("URL,Last crawled", "no other column"),
        (f"{SHOP}/é", "Save the list as UTF-8"),
    ],
)
def test_a_bad_line_purges_nothing(make_site, cli, line, message):
    site = make_site()
    site.crawl("/a")

    result = cli(site.cache, "purge", "-", input=f"{SHOP}/a\n{line}".encode("latin-1"))

    assert message in error_of(result)
    assert site.crawl("/a").from_storage


def test_a_list_without_a_url_says_so(make_site, cli):
    cache = make_site().cache

    assert "The list is empty" in cli(cache, "purge", "-", input="").output
    assert "has no URL" in error_of(cli(cache, "purge", "-", input="hat\nboots\n"))


def test_a_star_is_no_wildcard_but_can_be_escaped(make_site, cli):
    site = make_site()
    site.crawl("/a*?q=*")

    assert "invalidate --prefix" in error_of(cli(site.cache, "purge", f"{SHOP}/a*"))
    assert "Purged" in cli(site.cache, "purge", f"{SHOP}/a%2A?q=%2A").output


def test_invalidate_takes_a_prefix_on_every_host(site, cli):
    pages = [(SHOP, "/hats/red"), ("http://other.example", "/hats"), (SHOP, "/boots/red")]
    for base, path in pages:
        site.crawl(path, base=base)

    assert "has a '*'" in error_of(cli(site.cache, "invalidate", "--prefix", "/boots/*"))
    assert "starts with '/'" in error_of(cli(site.cache, "invalidate", "--prefix", ""))
    assert "under /hats/" in cli(site.cache, "invalidate", "--prefix", "/hats/").output

    assert [site.crawl(at, base=base).from_storage for base, at in pages] == [False, False, True]


def test_a_purge_in_redis_needs_no_database(make_site, cli, redis):
    assert cli(make_site(redis=redis.url, sync=False).cache, "purge", SHOP).exit_code == 0


def test_the_worker_names_the_variables_that_it_lacks(tmp_path):
    env = {"NEGATIVE_CACHE_ROUTES": "[]", "NEGATIVE_CACHE_DATABASE": str(tmp_path / "db")}

    assert "Set NEGATIVE_CACHE_ORIGIN or" in error_of(run("targets", "run", env=env))


@pytest.mark.parametrize("command", [["invalidate"], ["purge", SHOP], ["explain", SHOP]])
def test_a_dead_memcached_is_one_line(make_site, cli, command):
    address = f"127.0.0.1:{free_port()}"

    assert f"memcached {address}" in error_of(cli(make_site(memcached=address).cache, *command))


def test_sync_then_list_and_show_targets(make_site, cli):
    site = make_site(sync=False)
    site.sitemap.write_text(urlset([f"{SHOP}/a", f"{SHOP}/b"]))
    assert json.loads(cli(site.cache, "sitemaps", "sync", "--json").stdout)["urls"] == 2
    site.targets.record(f"{SHOP}/b", "noindex")

    def listed(*options):
        return [
            t["url"]
            for t in json.loads(cli(site.cache, "targets", "list", "--json", *options).output)
        ]

    assert (listed("--due"), listed("--state", "suppressed")) == ([f"{SHOP}/a"], [f"{SHOP}/b"])
    assert len(cli(site.cache, "targets", "list").output.splitlines()) == 2
    assert "reason     noindex" in cli(site.cache, "targets", "show", f"{SHOP}/b").output
    assert "is not a target" in error_of(cli(site.cache, "targets", "show", f"{SHOP}/c"))


@pytest.mark.parametrize(
    "command",
    [
        *(["check"], ["invalidate"], ["report"], ["sitemaps", "sync"], ["targets", "list"]),
        *(
            ["explain", SHOP],
            ["purge", SHOP],
            ["targets", "show", SHOP],
            ["targets", "run", "--once"],
        ),
    ],
)
def test_no_command_acts_on_a_new_database_in_another_directory(
    make_site, cli, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    result = cli(make_site(database="relative.sqlite3", sync=False).cache, *command)

    assert result.exit_code == 1
    assert "There is no database at" in result.output
    assert not (tmp_path / "relative.sqlite3").exists()


def test_check_names_each_part_that_fails(make_site, cli, memcached):
    dead = f"127.0.0.1:{free_port()}"
    assert cli(make_site(memcached=memcached.address).cache, "check").exit_code == 0
    site = make_site(memcached=[memcached.address, dead])
    site.sitemap.write_text("<html>Sorry</html>")

    result = cli(site.cache, "check", "--json")

    assert {check["part"]: check["status"] for check in json.loads(result.stdout)["checks"]} == {
        "settings": "ok",
        f"memcached {memcached.address}": "ok",
        f"memcached {dead}": "failed",
        "statsd": "ok",
        "database": "ok",
        "sitemaps": "failed",
    }
    assert error_of(result) == f"Error: These need fixing: memcached {dead}, sitemaps."


def test_the_cache_is_found_inside_other_middleware(make_site, cli):
    from werkzeug.middleware.proxy_fix import ProxyFix

    assert cli(ProxyFix(make_site().cache), "invalidate").exit_code == 0
    assert "has no negative cache" in error_of(cli(ProxyFix(None), "invalidate"))


def test_the_cache_is_found_in_an_asgi_app(make_site, cli):
    from fastapi import FastAPI

    from negative_cache_wsgi.asgi import NegativeCacheMiddleware

    site, app = make_site(), FastAPI()
    site.crawl("/a")
    app.add_middleware(NegativeCacheMiddleware, settings=site.settings)

    assert "Purged" in cli(app, "purge", f"{SHOP}/a").output
    assert "has no negative cache" in error_of(cli(FastAPI(), "invalidate"))


def test_a_factory_needs_its_brackets(make_site, cli):
    cache = make_site().cache

    assert f"--app '{__name__}:app()'" in error_of(cli(lambda debug=False: cache, "invalidate"))
    assert run("--app", f"{__name__}:app()", "invalidate").exit_code == 0
    assert "has no negative cache" in error_of(cli(lambda environ, start: [], "invalidate"))


def test_a_missing_app_is_one_line():
    assert "--app module:app" in error_of(run("check"))
    assert "No module named 'nowhere'" in error_of(
        run("check", env={"NEGATIVE_CACHE_APP": "nowhere:app"})
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"enabled = ", "is not valid TOML"),
        (b"routes = " + b"[" * 100_000, "is nested too deeply"),
        (b"reopen = " + b"{a = " * 100_000, "is nested too deeply"),
        (b"reopen" + b".a" * 100_000 + b" = 1", "is nested too deeply"),
        (b"fresh_ms = " + b"9" * 5000, "is not valid TOML"),
        (b"origin = 3000", "not an absolute http(s) URL"),
        ("enabled = true".encode("utf-16"), "Save it as UTF-8"),
        (b"enabeld = true", "Did you mean 'enabled'?"),
        (b"origin = 'localhost:3000'", "not an absolute http(s) URL"),
        (b"\xef\xbb\xbfenabled = true\r\n", "Give --origin URL"),
    ],
)
def test_serve_refuses_a_bad_file(tmp_path, text, message):
    (tmp_path / "cache.toml").write_bytes(text)

    assert message in error_of(run("serve", "--config", tmp_path / "cache.toml"))


def test_serve_fronts_an_http_origin_and_shares_its_file_with_other_commands(tmp_path):
    config, origin_port, port = tmp_path / "cache.toml", free_port(), free_port()
    (tmp_path / "sitemap.xml").write_text(urlset([f"{SHOP}/listed"]))
    config.write_text(
        "enabled = true\ndry_run = false\nsitemaps = ['sitemap.xml']\nstore_timeout_ms = 10000\n"
        "[[routes]]\nprefix = '/'\nnegative_cache = true\n"
    )
    files = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, origin_port]
    serve = [sys.executable, "-m", "negative_cache_wsgi", "serve", "--config", config]
    serve += ["--origin", f"http://127.0.0.1:{origin_port}", "--bind", f"127.0.0.1:{port}"]

    def from_storage(path):
        response = requests.get(f"http://127.0.0.1:{port}{path}", headers={"User-Agent": GOOGLEBOT})
        assert response.status_code == 404
        return "Cache-Status" in response.headers

    with Server(files, origin_port), Server(serve, port) as server:
        wait_until(lambda: from_storage("/dead"))
        assert [from_storage("/listed") for _ in "12"] == [False, False]
        assert run("--config", config, "purge", f"http://127.0.0.1:{port}/dead").exit_code == 0
        assert not from_storage("/dead")
        server.signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
