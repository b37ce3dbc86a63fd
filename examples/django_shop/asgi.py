"""A Django shop behind the cache. See ../README.rst."""

import os

from negative_cache_wsgi.django import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")

application = get_asgi_application()
