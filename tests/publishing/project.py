"""A Django project around the docs' model. Its settings are global: use a process for each."""

import logging
import sys
from contextlib import contextmanager

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.http import HttpResponse
from django.urls import path

from negative_cache_wsgi.django import get_cache, get_wsgi_application
from negative_cache_wsgi.testing import crawl

from ..support.site import SHOP, urlset
from .recipes import write_recipes

CACHE = {
    "enabled": True,
    "dry_run": False,
    "routes": [{"prefix": "/", "negative_cache": True}],
    "sitemaps": [],
    "sitemap_refresh_ms": 0,
    "store_timeout_ms": 10_000,
}
# Its sitemap tells the site's host.
LISTING = {**CACHE, "sitemaps": ["sitemap.xml"]}


def product(request, slug):
    exists = apps.get_model("shop.Product").objects.filter(slug=slug).exists()
    return HttpResponse(slug, status=200 if exists else 404)


urlpatterns = [path("products/<slug>", product, name="product")]


def configure(folder, **given):
    sys.path.insert(0, str(folder))
    (folder / "sitemap.xml").write_text(urlset([f"{SHOP}/about"]))
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "site.sqlite3"}
    defaults = {
        "BASE_DIR": folder,
        "SECRET_KEY": "for tests",
        "ALLOWED_HOSTS": ["shop.example"],
        "DATABASES": {"default": {**database, "OPTIONS": {"timeout": 30}}},
        "NEGATIVE_CACHE": CACHE,
        "ROOT_URLCONF": __name__,
    }
    settings.configure(**{**defaults, **given})
    django.setup()


def start_shop(folder, **given):
    """Returns the model."""
    write_recipes(folder, "shop/models.py")
    configure(folder, INSTALLED_APPS=["shop", "django.contrib.sites"], **given)
    call_command("migrate", run_syncdb=True, verbosity=0)
    if get_cache().settings.sitemaps:
        get_cache().sync_sitemaps()
    return apps.get_model("shop.Product")


def store_404(*urls):
    app = get_wsgi_application()
    for url in urls:
        assert crawl(app, url).status_code == 404, url
        assert from_storage(url), url


def from_storage(url):
    return "Cache-Status" in crawl(get_wsgi_application(), url).headers


def status_of(url):
    return crawl(get_wsgi_application(), url).status_code


@contextmanager
def logged():
    messages, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("negative_cache_wsgi").addHandler(handler)
    try:
        yield messages
    finally:
        logging.getLogger("negative_cache_wsgi").removeHandler(handler)
