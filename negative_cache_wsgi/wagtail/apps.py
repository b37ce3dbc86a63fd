"""Listens for each edit in Wagtail that gives a URL something to answer with."""

import copy
from collections.abc import Collection
from functools import partial
from typing import Any

from django.apps import AppConfig, apps
from django.db.models.signals import post_save
from wagtail.coreutils import get_dummy_request
from wagtail.signals import page_slug_changed, post_page_move

from ..django import after_commit, in_every_language
from ..publishing import Publisher


class PurgeConfig(AppConfig):  # type: ignore[misc]
    name = "negative_cache_wsgi.wagtail"
    label = "negative_cache_wagtail"

    def ready(self) -> None:
        # page_published would miss new aliases, and pages that a script adds.
        post_save.connect(_page_saved)
        post_save.connect(_site_saved, "wagtailcore.Site")
        if apps.is_installed("wagtail.contrib.redirects"):
            post_save.connect(_redirect_saved, "wagtailredirects.Redirect")


def _page_saved(instance: Any, using: str, update_fields: Collection[str] | None, **_: Any) -> None:
    if not isinstance(instance, _page_model()):
        return
    # A save precedes both. Connected this late, they run after Wagtail has made its redirects.
    page_slug_changed.connect(_slug_changed)
    post_page_move.connect(_page_moved)
    # Saving a draft of a live page names its fields.
    if instance.live and (update_fields is None or "live" in update_fields):
        after_commit(partial(_ban, copy.copy(instance), subtree=False), using)


def _slug_changed(instance: Any, instance_before: Any, **_: Any) -> None:
    _page_moved(instance, instance_before.url_path)


def _page_moved(instance: Any, url_path_before: str, **_: Any) -> None:
    """Its descendants have new URLs too, and the old ones now redirect."""
    if url_path_before != instance.url_path:
        for url_path in (instance.url_path, url_path_before):
            page = copy.copy(instance.specific)
            page.url_path = url_path
            after_commit(partial(_ban, page, subtree=True))


def _site_saved(using: str, **_: Any) -> None:
    after_commit(lambda publisher: publisher.ban(["/"], subtree=True), using)


def _redirect_saved(instance: Any, using: str, **_: Any) -> None:
    # It answers its path with any query, and on any host that falls to its site.
    old_path = instance.old_path
    after_commit(lambda publisher: publisher.ban([old_path]), using)


def _ban(saved: Any, publisher: Publisher, subtree: bool) -> None:
    """A page answers with any query too, and has a path in each site that holds it."""
    page, sites, urls = saved.get_specific(), apps.get_model("wagtailcore.Site"), set()
    roots = [it for it in sites.get_site_root_paths() if page.url_path.startswith(it.root_path)]
    for site in sites.objects.filter(pk__in=[root.site_id for root in roots]):
        urls |= in_every_language(partial(page.get_url, get_dummy_request(site=site)))
    has_routes_below = type(page).route is not _page_model().route
    publisher.ban(urls, subtree or has_routes_below)


def _page_model() -> Any:
    """A project may have swapped it for its own."""
    return apps.get_model("wagtailcore.Site").root_page.field.related_model
