"""The recipe in docs/publishing.rst, on real Wagtail."""

from django.core.management import call_command
from django.db import transaction

from ..support.child import in_child
from ..support.site import SHOP
from .project import configure, from_storage, logged, status_of, store_404
from .recipes import write_recipes

APPS = ["home", "wagtail.contrib.redirects", "wagtail.search", "wagtail.users", "wagtail"]
APPS += ["taggit", "django.contrib.auth", "django.contrib.contenttypes"]
URLS = """
from django.urls import include, path
urlpatterns = [path("", include("wagtail.urls"))]
"""
TEMPLATES = {
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "OPTIONS": {
        "loaders": [("django.template.loaders.locmem.Loader", {"wagtailcore/page.html": "A page"})]
    },
}


def start_wagtail(folder):
    write_recipes(folder, "home/signals.py", "home/apps.py")
    (folder / "urls.py").write_text(URLS)
    configure(
        folder,
        INSTALLED_APPS=APPS,
        ROOT_URLCONF="urls",
        STATIC_URL="/static/",
        TEMPLATES=[TEMPLATES],
        MIDDLEWARE=["wagtail.contrib.redirects.middleware.RedirectMiddleware"],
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
    )
    call_command("migrate", run_syncdb=True, verbosity=0)


def edit_the_site(_pipe, folder):
    start_wagtail(folder)
    from wagtail.contrib.redirects.models import Redirect
    from wagtail.models import Locale, Page, Site

    def add(parent, slug, **fields):
        return Page.objects.get(pk=parent.pk).add_child(title=slug, slug=slug, **fields)

    def publish(page, **changes):
        page.refresh_from_db()
        vars(page).update(changes)
        with transaction.atomic():
            page.save_revision().publish()

    Locale.objects.create(language_code="en")
    home = add(Page.add_root(title="Root", slug="root"), "home")
    # As `wagtail start` leaves it, so the public host is known from ALLOWED_HOSTS alone.
    site = Site.objects.create(hostname="localhost", root_page=home, is_default_site=True)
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


def test_publishing_renaming_moving_aliasing_and_redirecting_end_the_404(tmp_path):
    in_child(edit_the_site, tmp_path)
