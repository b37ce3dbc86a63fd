"""`negative_cache_wsgi.testing`, and the recipes that the docs give for Flask and for tests."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import flask
import pytest

from negative_cache_wsgi.flask import init_app
from negative_cache_wsgi.testing import crawl, empty_cache

from ..support.servers import ROOT, free_port
from ..support.site import SHOP
from .project import CACHE
from .recipes import write_recipes

DJANGO_SETTINGS = f"""
from pathlib import Path
BASE_DIR, SECRET_KEY, ALLOWED_HOSTS = Path(__file__).parent, "for tests", ["shop.example"]
INSTALLED_APPS, ROOT_URLCONF = ["shop"], "tests.publishing.project"
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "TEST": {{"NAME": "test.db"}}}}}}
NEGATIVE_CACHE = {CACHE!r}
"""


def run_in(folder, *arguments):
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert not list(folder.rglob("negative-cache.sqlite3*"))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def from_storage(app, path):
    return "Cache-Status" in crawl(app, SHOP + path).headers


def test_the_flask_recipe_for_tests_passes(tmp_path):
    shutil.copy(ROOT / "examples/flask_shop/shop.py", tmp_path)
    write_recipes(tmp_path, "test_flask_shop.py")

    assert "2 passed" in run_in(tmp_path, "pytest")


def test_the_django_recipe_for_tests_passes(tmp_path):
    write_recipes(tmp_path, "shop/models.py", "shop/tests.py")
    (tmp_path / "settings.py").write_text(DJANGO_SETTINGS)

    assert "Ran 1 test" in run_in(tmp_path, "django", "test", "--settings", "settings")


def test_an_empty_cache_leaves_the_configured_one_alone_and_cleans_up(site):
    site.crawl("/a")
    site.lists("/b")
    counted = site.counted()

    with empty_cache(site.cache, listed=[f"{SHOP}/c?x=1&y=2"]) as cache:
        assert [from_storage(cache, "/a") for _ in "12"] == [False, True]
        assert [from_storage(cache, "/b") for _ in "12"] == [False, True]
        assert [from_storage(cache, "/c?x=1&y=2") for _ in "12"] == [False, False]
        cache.invalidate()
        file = Path(cache.settings.database)

    assert not file.parent.exists()
    assert site.counted() == counted
    assert site.crawl("/a").from_storage


def test_an_empty_cache_is_armed_at_once_without_its_sitemaps(make_site):
    sitemap = f"http://127.0.0.1:{free_port()}/sitemap.xml"
    site = make_site(sync=False, enabled=False, dry_run=True, sitemaps=[sitemap])

    with empty_cache(site.cache) as cache:
        assert [from_storage(cache, "/a") for _ in "12"] == [False, True]


@pytest.mark.parametrize("store_is_down", [False, True])
def test_the_flask_recipe_for_publishing(tmp_path, caplog, store_is_down):
    write_recipes(tmp_path, "publishing.py")
    published, products = runpy.run_path(tmp_path / "publishing.py")["published"], set()
    app = flask.Flask("shop", instance_path=str(tmp_path))
    memcached = f"127.0.0.1:{free_port()}" if store_is_down else None
    app.config.update(SERVER_NAME="shop.example", NEGATIVE_CACHE={**CACHE, "memcached": memcached})
    app.add_url_rule("/<name>", "product", lambda name: (name, 200 if name in products else 404))
    cache = init_app(app)
    assert [from_storage(app, "/hat") for _ in "12"] == [False, not store_is_down]

    products.add("hat")
    with app.app_context():
        published("product", name="hat")

    assert crawl(app, f"{SHOP}/hat").status_code == 200
    assert ("Could not purge" in caplog.text) is store_is_down
    cache.close()
