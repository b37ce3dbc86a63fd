"""The app for Wagtail, and the recipe that came before it, on real Wagtail."""

import importlib
from contextlib import contextmanager
from unittest import mock

import pytest
from django.core.management import call_command
from django.db import transaction

from negative_cache_wsgi.django import get_cache

from ..support.child import in_child
from ..support.site import SHOP
from .project import LISTING, configure, from_storage, logged, status_of, store_404

APP = "negative_cache_wsgi.wagtail"
APPS = ["wagtail.contrib.redirects", "wagtail.search", "wagtail.users", "wagtail"]
APPS += ["taggit", "django.contrib.auth", "django.contrib.contenttypes"]
URLS = """
from django.conf import settings
from django.conf.urls.i18n import i18n_patterns
from django.urls import include, path
urlpatterns = [path("", include("wagtail.urls"))]
if settings.WAGTAIL_I18N_ENABLED:
    urlpatterns = i18n_patterns(*urlpatterns)
"""
TEMPLATES = {
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "OPTIONS": {
        "loaders": [("django.template.loaders.locmem.Loader", {"wagtailcore/page.html": "A page"})]
    },
}


def start_wagtail(folder, first_apps, **given):
    """Returns the home page."""
    (folder / "urls.py").write_text(URLS)
    configure(
        folder,
        INSTALLED_APPS=[*first_apps, *APPS],
        NEGATIVE_CACHE=LISTING,
        ROOT_URLCONF="urls",
        STATIC_URL="/static/",
        TEMPLATES=[TEMPLATES],
        MIDDLEWARE=[
            "django.middleware.locale.LocaleMiddleware",
            "wagtail.contrib.redirects.middleware.RedirectMiddleware",
        ],
        # Tables straight from the models, since Wagtail's migrations are slow.
        MIGRATION_MODULES=dict.fromkeys(
            [
                "auth",
                "contenttypes",
                "taggit",
                *(f"wagtail{it}" for it in ("core", "redirects", "search", "users")),
            ]
        ),
        WAGTAILSEARCH_BACKENDS={
            "default": {"BACKEND": "wagtail.search.backends.database.fallback"}
        },
        **{"WAGTAIL_I18N_ENABLED": False, "LANGUAGE_CODE": "en", **given},
    )
    call_command("migrate", run_syncdb=True, verbosity=0)
    get_cache().sync_sitemaps()
    from wagtail.models import Locale, Page, Site

    Locale.objects.create(language_code="en")
    home = add(Page.add_root(title="Root", slug="root"), "home")
    # As `wagtail start` leaves it, so a page's URL does not have the public host.
    Site.objects.create(hostname="localhost", root_page=home, is_default_site=True)
    return home


def add(parent, slug, **fields):
    return type(parent).objects.get(pk=parent.pk).add_child(title=slug, slug=slug, **fields)


def publish(page, **changes):
    page.refresh_from_db()
    vars(page).update(changes)
    with transaction.atomic():
        page.save_revision().publish()


def edit_the_site(_pipe, folder, as_app):
    home = start_wagtail(folder, [APP] * as_app)
    from wagtail.contrib.redirects.models import Redirect
    from wagtail.models import Page, Site

    if not as_app:
        importlib.import_module(".pasted_wagtail_recipe", __package__)
    site = Site.objects.get()
    hats, sale = add(home, "hats", live=False), add(home, "sale")
    red = add(hats, "red")
    store_404(f"{SHOP}/hats/", f"{SHOP}/elsewhere/")

    with logged() as warnings:
        hats.save_revision()
        assert from_storage(f"{SHOP}/hats/")
        publish(hats)
        assert status_of(f"{SHOP}/hats/") == 200

        store_404(f"{SHOP}/caps/", f"{SHOP}/caps/red/")
        publish(hats, slug="caps")
        assert status_of(f"{SHOP}/caps/") == status_of(f"{SHOP}/caps/red/") == 200

        store_404(f"{SHOP}/sale/caps/red/")
        Page.objects.get(pk=hats.pk).move(Page.objects.get(pk=sale.pk), "last-child")
        assert status_of(f"{SHOP}/sale/caps/red/") == 200

        store_404(f"{SHOP}/scarlet/")
        red.refresh_from_db()
        red.create_alias(parent=Page.objects.get(pk=home.pk), update_slug="scarlet")
        assert status_of(f"{SHOP}/scarlet/") == 200

        for path, its_site in (("/old/", None), ("/%C3%A9t%C3%A9/", site)):
            store_404(SHOP + path)
            Redirect.add_redirect(path, redirect_to=sale, site=its_site)
            assert status_of(SHOP + path) == 301

    assert from_storage(f"{SHOP}/elsewhere/")
    assert warnings == []


@pytest.mark.parametrize("as_app", [True, False], ids=["app", "pasted recipe"])
def test_publishing_renaming_moving_aliasing_and_redirecting_end_the_404(tmp_path, as_app):
    in_child(edit_the_site, tmp_path, as_app)


@contextmanager
def ending(status, *paths):
    urls = [path if "://" in path else SHOP + path for path in paths]
    store_404(*urls)
    yield
    assert {url: status_of(url) for url in urls} == dict.fromkeys(urls, status)


def edit_a_multilingual_site(_pipe, folder):
    home = start_wagtail(
        folder,
        [APP],
        ALLOWED_HOSTS=["*"],
        WAGTAIL_I18N_ENABLED=True,
        LANGUAGES=[(code, code) for code in ("en", "de", "de-at")],
        WAGTAIL_CONTENT_LANGUAGES=[(code, code) for code in ("en", "de")],
        WAGTAILREDIRECTS_AUTO_CREATE="always",
    )
    from django.contrib.contenttypes.models import ContentType
    from wagtail.contrib.redirects.models import Redirect
    from wagtail.models import Locale, Page, Site

    german = home.copy_for_translation(Locale.objects.create(language_code="de"))
    publish(german)
    store_404(*(kept := [SHOP + path for path in ("/de/hut/rot/", "/de/alt/neu/", "/de/alter/")]))
    with logged() as warnings:
        with ending(200, "/de/hut/", "/de-at/hut/", "/de/hut/?page=2"):
            add(german, "hut")
        with ending(301, "/de/alt", "/de/alt/", "/de/alt/?page=2", "/de/alt?b=1&a=2"):
            Redirect.add_redirect("/de/alt/", redirect_to=home)
        with ending(301, "/en/p.php?b=2&a=1", "/en/p.php?a=1&b=2", "/en/p.php/?b=2&a=1"):
            Redirect.add_redirect("/en/p.php?b=2&a=1", redirect_to=home)
        publish(german)
        assert all(map(from_storage, kept))

        # Wagtail makes these redirects in bulk, which sends no signal, and after the rename.
        draft, shop = add(home, "draft", live=False), add(home, "shop")
        bulk_create = Redirect.objects.bulk_create

        def crawled_meanwhile(*arguments, **options):
            store_404(f"{SHOP}/en/draft/")
            return bulk_create(*arguments, **options)

        with (
            ending(301, "/en/draft/", "/en/draft/?page=2"),
            mock.patch.object(Redirect.objects, "bulk_create", crawled_meanwhile),
        ):
            publish(draft, slug="final")

        add(shop, "fez")
        with ending(200, "https://de.example/en/fez/"):
            Site.objects.create(hostname="de.example", root_page=shop)
        with ending(200, "https://de.example/en/cap/", "/en/shop/cap/"):
            add(shop, "cap")

        class Archive(Page):
            class Meta:
                proxy, app_label = True, "negative_cache_wagtail"

            template = "wagtailcore/page.html"

            def route(self, request, path_components):
                return super().route(request, [])

        with ending(200, "/en/archive/", "/en/archive/2020/"):
            archive = Archive(title="Archive", slug="archive")
            archive.content_type = ContentType.objects.get_for_model(Archive, False)
            Page.objects.get(pk=home.pk).add_child(instance=archive)
    assert warnings == []


def test_an_edit_ends_the_404_of_every_url_that_it_gives_an_answer(tmp_path):
    in_child(edit_a_multilingual_site, tmp_path)
