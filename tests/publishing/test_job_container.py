"""Commands in a container that has the store's address, and not the app's SQLite file."""

import json
import time

import pytest

from ..cli.test_cli import error_of, run
from ..support.servers import free_port
from ..support.site import GOOGLEBOT_MOBILE, SHOP


@pytest.fixture(params=["memcached", "redis"])
def store(request):
    server = request.getfixturevalue(request.param)
    return {request.param: server.url if request.param == "redis" else server.address}


@pytest.fixture(params=["negative-cache.sqlite3", "{}/data/cache.sqlite3"], ids=["default", "path"])
def job(request, tmp_path, monkeypatch):
    (folder := tmp_path / "job").mkdir()
    monkeypatch.chdir(folder)

    def run_job(site, *arguments, **changes):
        given = {
            **{key: site.settings.get(key) for key in ("namespace", "memcached", "redis")},
            "enabled": "true",
            "dry_run": "false",
            "routes": '[{"prefix": "/", "negative_cache": true, "answer_unseen": true}]',
            "sitemaps": f"{folder}/sitemap.xml",
            "database": request.param.format(folder),
            "store_timeout_ms": "10s",
            **changes,
        }
        result = run(*arguments, env={f"NEGATIVE_CACHE_{k.upper()}": v for k, v in given.items()})
        assert not list(folder.iterdir())
        return result

    return run_job


def test_purge_and_invalidate_reach_the_apps_store(site, job):
    paths = ["/hat", "/boots/red", "/cap"]
    for path in paths:
        site.crawl(path)

    assert job(site, "purge", f"{SHOP}/hat").output == f"Purged {SHOP}/hat\n"
    assert job(site, "invalidate", "--prefix", "/boots/").exit_code == 0
    assert [site.crawl(path).from_storage for path in paths] == [False, False, True]

    assert job(site, "invalidate").exit_code == 0
    assert not site.crawl("/cap").from_storage


def test_explain_says_that_the_guard_could_not_be_asked(make_site, store, job):
    site = make_site(sync=False, **store)
    site.clock.seconds = time.time() - 60
    site.cache.sync_sitemaps()
    site.crawl("/hat", agent=GOOGLEBOT_MOBILE)

    said = job(site, "explain", f"{SHOP}/hat").output
    other = json.loads(job(site, "explain", f"{SHOP}/cap", "--user-agent=bingbot", "--json").output)

    assert "answered by storage (fresh) for googlebot on mobile" in said
    assert f"Answered on mobile at {SHOP}/hat (fresh): googlebot, any other crawler" in said
    assert "the guard could not be asked" in said and "Dead since: 20" in said
    assert (other["crawler"], other["outcome"], other["guard"]) == ("bingbot", "miss", None)


@pytest.mark.parametrize(
    "command", [["purge", SHOP], ["invalidate"], ["invalidate", "--prefix", "/a"]], ids=" ".join
)
def test_what_fails_there_is_said_to_be_lost(make_site, job, command):
    address = f"127.0.0.1:{free_port()}"

    said = error_of(job(make_site(), *command, memcached=address))

    assert address in said and "is lost" in said and said.endswith("Run this again.")
