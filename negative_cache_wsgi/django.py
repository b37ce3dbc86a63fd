"""The cache in front of a Django project."""

from pathlib import Path

from django.conf import settings
from django.core import wsgi

from .middleware import NegativeCache
from .settings import Home


def get_wsgi_application() -> NegativeCache:
    """Django's WSGI application, wrapped with the settings in `settings.NEGATIVE_CACHE`."""
    app = wsgi.get_wsgi_application()
    home = None
    if base_dir := getattr(settings, "BASE_DIR", None):
        base = Path(base_dir).absolute()
        home = Home(base, base, is_working_directory=False)
    return NegativeCache(app, getattr(settings, "NEGATIVE_CACHE", None), home=home)
