"""`get_cache` and `purge_on_save`, in a real Django project."""

import asyncio
import os
import threading
from contextlib import suppress

import pytest
from django.apps import apps
from django.conf.urls.i18n import i18n_patterns
from django.db import connection, transaction
from django.http import HttpResponse
from django.test import override_settings
from django.urls import path, reverse, set_script_prefix
from django.utils import translation
from django.utils.functional import lazy

from negative_cache_wsgi import SettingsError
from negative_cache_wsgi.django import (
    get_cache,
    get_wsgi_application,
    purge_on_commit,
    purge_on_save,
)
from negative_cache_wsgi.targets.rendering import render_through_origin
from negative_cache_wsgi.testing import crawl

from ..support.child import Child, in_child
from ..support.servers import Memcached, wait_until
from ..support.site import SHOP, urlset
from . import project
from .project import CACHE, LISTING, from_storage, logged, start_shop, status_of, store_404

HAT = f"{SHOP}/products/hat"


def story(work):
    """A test that runs in a process of its own, with the project's folder."""
    name = work.__qualname__ = f"_{work.__name__}"
    globals()[name] = work
    return lambda tmp_path: in_child(_play, work, tmp_path)


def _play(_pipe, work, folder):
    work(folder)


@story
def test_get_cache_is_the_applications_cache_whichever_comes_first(folder):
    start_shop(folder).objects.create(slug="hat")
    cache = get_cache()

    assert render_through_origin(cache, HAT).status == 200
    assert get_wsgi_application() is cache
    with override_settings(NEGATIVE_CACHE={"fresh_ms": 5}):
        assert get_wsgi_application().settings.fresh_ms == get_cache().settings.fresh_ms == 5
    assert get_cache() is cache


@story
def test_a_save_purges_after_its_commit_and_a_rollback_purges_nothing(folder):
    products = start_shop(folder, NEGATIVE_CACHE=LISTING).objects
    store_404(HAT, f"{SHOP}/products/hats")

    with suppress(ZeroDivisionError), transaction.atomic():
        products.create(slug="hat")
        raise ZeroDivisionError
    assert from_storage(HAT)

    with transaction.atomic():
        hat = products.create(slug="hat")
        assert from_storage(HAT)
        hat.slug, hat.pk = "copy", None
        hat.save()

    assert status_of(HAT) == 200
    assert from_storage(f"{SHOP}/products/hats")


def serve_then_look(pipe, folder):
    start_shop(folder)
    store_404(HAT)
    pipe.send("stored")
    pipe.recv()
    return status_of(HAT)


def save_in_a_task(_pipe, folder):
    os.chdir("/")
    start_shop(folder).objects.create(slug="hat")


def test_a_process_that_serves_no_request_purges_for_the_server(tmp_path):
    with Child(serve_then_look, tmp_path) as server:
        server.receive()
        in_child(save_in_a_task, tmp_path)
        server.send()

        assert server.receive() == 200


TENANTS = [f"t{number}.example" for number in range(11)]
# What the project has, the host that is crawled, and whether it takes a ban to reach it.
HOSTS = [
    ({"allowed": ["other.example", "Shop.Example"], "listed": [SHOP]}, "other.example", False),
    (
        {"allowed": ["de.example"], "listed": [SHOP, "http://de.example:81/"]},
        "de.example:81",
        False,
    ),
    ({"allowed": ["shop.example"]}, "shop.example:81", True),
    ({"allowed": [".shop.example"], "listed": [SHOP]}, "de.shop.example", True),
    ({"allowed": ["*"], "listed": [SHOP]}, "de.example", True),
    ({"allowed": TENANTS, "listed": [f"https://{it}/" for it in TENANTS]}, TENANTS[-1], True),
    ({"allowed": ["localhost"], "listed": ["http://localhost/"]}, "localhost:8000", True),
    ({"allowed": ["localhost"], "listed": [SHOP], "debug": True}, "localhost:8000", True),
]


@story
def test_a_path_is_purged_on_the_hosts_that_the_project_names_or_else_banned_on_all(folder):
    products = start_shop(folder).objects
    for number, (has, host, is_banned) in enumerate(HOSTS):
        sitemap = folder / f"{number}.xml"
        sitemap.write_text(urlset(has.get("listed", ())))
        with override_settings(
            ALLOWED_HOSTS=has["allowed"],
            DEBUG=has.get("debug", False),
            NEGATIVE_CACHE={**CACHE, "sitemaps": [sitemap], "namespace": str(number)},
        ):
            get_cache().sync_sitemaps()
            url = f"https://{host}/products/hat-{number}"
            store_404(url, url + "?page=2", url + "s")

            products.create(slug=f"hat-{number}")

            assert from_storage(url + "?page=2") is not is_banned, has
            assert from_storage(url + "s"), has
            assert status_of(url) == 200, has
            get_cache().close()


LOCALES = ["django.middleware.locale.LocaleMiddleware"]
SECTIONS = {"de": "produkte/<slug>", "fr": "produits/<slug>"}


def start_multilingual_shop(folder, **given):
    product = start_shop(folder, NEGATIVE_CACHE=LISTING, MIDDLEWARE=LOCALES, **given)
    translated = lazy(lambda: SECTIONS.get(translation.get_language(), "products/<slug>"), str)()
    project.urlpatterns[:] = i18n_patterns(
        path(translated, project.product, name="product"), prefix_default_language=False
    )
    product.get_absolute_url = lambda self: reverse("product", args=[self.slug])
    return product


@story
def test_a_page_is_purged_in_every_language_however_its_url_is_given(folder):
    languages = [(code, code) for code in ("en", "de", "fr")]
    product = start_multilingual_shop(folder, LANGUAGES=languages)

    def slug_only_in_german_and_french():
        return reverse("product", args=[{"de": "hut", "fr": "chapeau"}[translation.get_language()]])

    ways = {
        "hat": lambda: product.objects.create(slug="hat"),
        "cap": lambda: purge_on_commit("/products/cap"),
        "b%C3%A9ret": lambda: purge_on_commit(f"{SHOP}/fr/produits/béret"),
    }
    for slug, publish in ways.items():
        urls = [
            f"{SHOP}/{section}/{slug}" for section in ("products", "de/produkte", "fr/produits")
        ]
        store_404(*urls)
        with translation.override("de"):
            publish()
        assert not any(map(from_storage, urls)), slug

    store_404(*(urls := [f"{SHOP}/de/produkte/hut", f"{SHOP}/fr/produits/chapeau"]))
    with logged() as warnings:
        purge_on_commit(slug_only_in_german_and_french)
    assert not any(map(from_storage, urls)) and not warnings


@story
def test_djangos_own_list_of_languages_counts_only_under_i18n_patterns(folder):
    product, asked = start_multilingual_shop(folder), []
    store_404(f"{SHOP}/de/produkte/hat")
    translation.deactivate()
    product.objects.create(slug="hat")
    assert status_of(f"{SHOP}/de/produkte/hat") == 200

    with override_settings(ROOT_URLCONF="django.contrib.staticfiles.urls"):
        purge_on_commit(lambda: asked.append(1))
    assert len(asked) == 1


@story
def test_an_async_view_purges_under_wsgi(folder):
    async def publish(_request):
        purge_on_commit("/products/hat")
        return HttpResponse()

    start_shop(folder)
    project.urlpatterns.append(path("publish", publish))
    store_404(HAT)

    assert crawl(get_wsgi_application(), f"{SHOP}/publish").status_code == 200
    wait_until(lambda: not from_storage(HAT))


@story
def test_async_code_does_not_wait_for_its_purge_which_is_done_before_the_loop_ends(folder):
    products, returned = start_shop(folder).objects, threading.Event()
    store_404(f"{SHOP}/shop/products/hat")

    def slow_url():
        assert returned.wait(10)
        return reverse("product", args=[products.get().slug])

    async def publish():
        set_script_prefix("/shop/")
        purge_on_commit(slow_url)
        returned.set()

    products.bulk_create([products.model(slug="hat")])
    asyncio.run(publish())

    assert not from_storage(f"{SHOP}/shop/products/hat")


@story
def test_given_hosts_need_no_ban(folder):
    product = start_shop(folder, ALLOWED_HOSTS=["*"])
    store_404(HAT, "https://de.example/products/hat")

    purge_on_commit("/products/hat", hosts="de.example")
    assert not from_storage("https://de.example/products/hat")
    assert from_storage(HAT)

    for hosts in ([], ["*"], ["shop.example", ".shop.example"]):
        with pytest.raises(SettingsError, match="without wildcards"):
            purge_on_save(product, hosts=hosts)
    with pytest.raises(SettingsError, match=r"Site\.get_absolute_url"):
        purge_on_save(apps.get_model("sites.Site"))


@story
def test_a_proxy_model_purges_and_no_fault_fails_a_save(folder):
    class Hat(start_shop(folder)):
        class Meta:
            proxy, app_label = True, "shop"

    store_404(HAT)
    Hat.objects.create(slug="hat")
    assert status_of(HAT) == 200

    Hat.get_absolute_url = lambda _: connection.cursor().execute("SELECT nonsense")
    with logged() as warnings:
        with transaction.atomic():
            Hat.objects.create(slug="cap")
        with override_settings(NEGATIVE_CACHE={"enabeld": True}):
            apps.get_model("shop.Product").objects.create(slug="fez")

    assert Hat.objects.count() == 3
    assert "nonsense" in warnings[0] and "enabeld" in warnings[1]


@story
def test_without_autocommit_the_purge_goes_at_once(folder):
    products = start_shop(folder).objects
    store_404(HAT)
    transaction.set_autocommit(False)

    with logged() as warnings:
        products.create(slug="hat")
    transaction.commit()

    assert status_of(HAT) == 200
    assert "Autocommit is off" in warnings[0]


@story
def test_a_save_makes_no_database_that_the_app_would_not_use(folder):
    os.chdir(folder)
    products = start_shop(folder, BASE_DIR=None).objects

    with logged() as warnings:
        with override_settings(NEGATIVE_CACHE=None, BASE_DIR=folder):
            products.create(slug="cap")
        products.create(slug="hat")

    assert not (folder / "negative-cache.sqlite3").exists()
    assert len(warnings) == 1 and "There is no database at" in warnings[0]


def save_while_the_store_hangs(pipe, folder, address, allowed):
    given = {**LISTING, "memcached": address, "store_timeout_ms": 500}
    products = start_shop(folder, NEGATIVE_CACHE=given, ALLOWED_HOSTS=allowed).objects
    store_404(HAT)
    pipe.send("stored")
    pipe.recv()
    # Waiting for each of these would outlast the parent's patience.
    with logged() as warnings, transaction.atomic():
        for slug in (*range(150), "hat"):
            products.create(slug=slug)
    pipe.send(warnings)
    pipe.recv()
    (node,) = get_cache().runtime.nodes.all
    wait_until(lambda: not (node.owed or node.pool.down))
    return status_of(HAT)


@pytest.mark.parametrize("allowed", [["shop.example"], ["*"]], ids=["purge", "ban"])
def test_saves_do_not_wait_for_a_hung_store_which_gets_the_purge_later(tmp_path, allowed):
    with (
        Memcached() as memcached,
        Child(save_while_the_store_hangs, tmp_path, memcached.address, allowed) as child,
    ):
        child.receive()
        memcached.pause()
        child.send()
        assert sum("Could not purge" in warning for warning in child.receive()) == 1
        memcached.resume()
        child.send()

        assert child.receive() == 200
