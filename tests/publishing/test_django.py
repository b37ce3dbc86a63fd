"""`get_cache` and `purge_on_save`, in a real Django project."""

import os
from contextlib import suppress

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.test import override_settings

from negative_cache_wsgi import SettingsError
from negative_cache_wsgi.django import (
    get_cache,
    get_wsgi_application,
    purge_on_commit,
    purge_on_save,
)
from negative_cache_wsgi.targets.rendering import render_through_origin

from ..support.child import Child, in_child
from ..support.servers import Memcached, wait_until
from ..support.site import SHOP, urlset
from .project import CACHE, from_storage, logged, start_shop, status_of, store_404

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
    products = start_shop(folder).objects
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
# What the project has, the host that is crawled, and whether it takes a section to reach it.
HOSTS = [
    ({"allowed": ["other.example", "Shop.Example"]}, "shop.example", False),
    ({"allowed": [".shop.example"], "listed": [SHOP]}, "www.shop.example", False),
    ({"allowed": [".shop.example"], "sites": ["de.shop.example"]}, "de.shop.example", False),
    ({"allowed": [".shop.example"], "sites": ["other.example"]}, "de.shop.example", True),
    ({"allowed": ["*"], "listed": [SHOP, "http://de.example:81/"]}, "de.example:81", False),
    ({"allowed": ["*"], "listed": ["http://localhost/"]}, "shop.example", True),
    ({"allowed": ["*"], "sites": ["example.com"]}, "shop.example", True),
    ({"allowed": ["*"], "sites": TENANTS}, TENANTS[-1], True),
    ({"allowed": ["localhost"]}, "localhost:8000", True),
    ({"allowed": ["shop.example", "localhost"], "debug": True}, "localhost:8000", True),
]


@story
def test_a_path_is_purged_on_the_hosts_that_the_project_names_or_else_on_all(folder):
    products, sites = start_shop(folder).objects, apps.get_model("sites.Site").objects
    with logged() as warnings:
        for number, (project, host, as_section) in enumerate(HOSTS):
            sitemap = folder / f"{number}.xml"
            sitemap.write_text(urlset(project.get("listed", ())))
            sites.all().delete()
            for domain in project.get("sites", ()):
                sites.create(domain=domain)
            with override_settings(
                ALLOWED_HOSTS=project["allowed"],
                DEBUG=project.get("debug", False),
                NEGATIVE_CACHE={**CACHE, "sitemaps": [sitemap], "namespace": str(number)},
            ):
                get_cache().sync_sitemaps()
                url = f"https://{host}/products/hat-{number}"
                store_404(url, url + "s")

                products.create(slug=f"hat-{number}")

                assert status_of(url) == 200, project
                assert from_storage(url + "s") is not as_section, project
                get_cache().close()
    assert sum("Pass hosts=" in warning for warning in warnings) == 1


@story
def test_an_absolute_url_or_given_hosts_need_no_section(folder):
    product = start_shop(folder, ALLOWED_HOSTS=["*"])
    store_404(HAT, HAT + "s", "https://de.example/products/hat")

    purge_on_commit(HAT)
    assert not from_storage(HAT)
    assert from_storage("https://de.example/products/hat")
    purge_on_commit("/products/hat", hosts="de.example")
    assert not from_storage("https://de.example/products/hat")
    assert from_storage(HAT + "s")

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
    given = {**CACHE, "memcached": address, "store_timeout_ms": 500}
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


@pytest.mark.parametrize("allowed", [["shop.example"], ["*"]], ids=["purge", "section"])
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
