"""A command is often run by another user than the app."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.publishing import Publisher

from ..support.child import Child, in_child
from ..support.servers import IS_ROOT
from ..support.site import SHOP, urlset
from .test_cli import run

as_root = pytest.mark.skipif(not IS_ROOT, reason="only root can act as other users")
APP, OTHER, GROUP = pwd.getpwnam("nobody").pw_uid, 54_321, 54_322
FILE = "instance/cache/cache.sqlite3"


@pytest.fixture
def home():
    # Other users cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o755)
        (home / "sitemap.xml").write_text(urlset([f"{SHOP}/a"]))
        (home / "cache.toml").write_text(f"database = '{FILE}'\nsitemaps = ['sitemap.xml']")
        yield home


def sync(home):
    result = run("--config", home / "cache.toml", "sitemaps", "sync")
    return result.exit_code, result.stderr


def sync_as(_, user, home):
    # A first run loads the modules, which the user may not be allowed to read.
    with tempfile.TemporaryDirectory() as rehearsal:
        for name in ("cache.toml", "sitemap.xml"):
            shutil.copy(home / name, rehearsal)
        sync(Path(rehearsal))
    os.setgroups([GROUP])
    os.setgid(user)
    os.setuid(user)
    return sync(home)


def hold_open(pipe, home):
    from negative_cache_wsgi.cli.config_file import cache_from_config

    cache = cache_from_config(home / "cache.toml")
    cache.sync_sitemaps()
    pipe.send(None)
    pipe.recv()


def test_a_command_says_whose_file_it_made(home):
    user = pwd.getpwuid(os.getuid()).pw_name
    status, said = sync(home)

    assert status == 0
    assert said.startswith(f"Created {home / FILE} for the user {user}.")
    assert said.endswith(f"chown -R USER {home / 'instance'}\n")
    assert sync(home) == (0, "")
    assert [path.name for path in (home / FILE).parent.iterdir()] == ["cache.sqlite3"]


@as_root
def test_what_root_makes_in_the_apps_folder_is_the_apps(home):
    os.chown(home, APP, APP)
    with Child(hold_open, home) as root:
        root.receive()
        made = [home / "instance", *(home / "instance").rglob("*")]

        assert [path.stat().st_uid for path in made] == [APP] * 5  # with the -wal and the -shm
        assert in_child(sync_as, APP, home) == (0, "")


@as_root
@pytest.mark.parametrize("first", [0, OTHER])
def test_a_group_that_can_write_the_folder_can_write_the_file(home, first):
    os.chown(home, 0, GROUP)
    home.chmod(0o775)

    assert in_child(sync_as, first, home)[0] == 0
    assert in_child(sync_as, APP, home) == (0, "")


@as_root
def test_a_user_who_cannot_write_the_file_is_stopped_before_locking_the_app_out(home):
    os.chown(home, APP, APP)
    sync(home)
    (home / FILE).parent.chmod(0o777)

    status, said = in_child(sync_as, OTHER, home)

    assert (status, said.endswith("Run this as the user nobody.\n")) == (1, True)
    assert [path.name for path in (home / FILE).parent.iterdir()] == ["cache.sqlite3"]


def publish_as(_, user, home, store):
    from negative_cache_wsgi.cli.config_file import cache_from_config

    (home / "cache.toml").write_text(f"{(home / 'cache.toml').read_text()}\n{store}")
    cache = cache_from_config(home / "cache.toml")
    publisher, runtime = Publisher(cache), cache.runtime
    os.setgid(user)
    os.setuid(user)
    origins = publisher.listed_origins()
    with pytest.raises(StoreError):
        publisher.purge([f"{SHOP}/a"])
    runtime.forward_drops()
    return origins, [path.name for path in (home / FILE).parent.iterdir()]


@as_root
def test_nor_does_that_users_script_open_it_to_publish(home):
    os.chown(home, APP, APP)
    sync(home)
    (home / FILE).parent.chmod(0o777)
    store = f"enabled = true\nmemcached = ['{home}/no.sock']\n"
    store += "routes = [{prefix = '/', negative_cache = true}]"

    assert in_child(publish_as, OTHER, home, store) == (set(), ["cache.sqlite3"])


def test_a_folder_that_everyone_shares_opens_the_file_to_no_one(home):
    home.chmod(0o1777)
    sync(home)

    assert not (home / FILE).stat().st_mode & 0o020
