"""A Django shop behind the cache. See ../README.rst."""

import os

from negative_cache_wsgi.django import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")

application = get_wsgi_application()
