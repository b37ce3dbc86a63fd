"""What the docs of 0.3.0 had Wagtail sites paste, which must go on working."""

from django.db.models.signals import post_save
from django.dispatch import receiver
from wagtail.contrib.redirects.models import Redirect
from wagtail.models import Page
from wagtail.signals import page_slug_changed, post_page_move

from negative_cache_wsgi.django import purge_on_commit


@receiver(post_save)
def page_saved(instance, **kwargs):
    # page_published would miss new aliases, and pages that a script adds.
    if isinstance(instance, Page) and instance.live:
        purge_on_commit(lambda: instance.specific.full_url)


@receiver([page_slug_changed, post_page_move])
def page_moved(instance, **kwargs):
    # Its descendants have new URLs too.
    purge_on_commit(lambda: instance.specific.full_url, subtree=True)


@receiver(post_save, sender=Redirect)
def redirect_saved(instance, **kwargs):
    root = instance.site.root_url if instance.site else ""
    purge_on_commit(root + instance.old_path)
