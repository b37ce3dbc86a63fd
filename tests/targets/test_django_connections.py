"""Renders of a real Django app leave no PostgreSQL connection behind, and spare the caller's."""

import psycopg
import pytest
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from django.http import HttpResponse
from django.urls import path

from negative_cache_wsgi import NegativeCache
from negative_cache_wsgi.targets.rendering import render_through_origin, render_verdict
from negative_cache_wsgi.targets.worker import Worker

from ..support.child import in_child
from ..support.servers import wait_until
from ..support.site import SHOP

opened = []  # so that the garbage collector closes none for us


def backend_id():
    with connection.cursor() as cursor:
        opened.append(connection.connection)
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


def page(*_, **__):
    return HttpResponse(f"<h1>{backend_id()}</h1>")


urlpatterns = [path("<name>", page)]


def django_site(url, folder, render):
    server = psycopg.conninfo.conninfo_to_dict(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": server.pop("dbname")}
    settings.configure(
        ROOT_URLCONF=__name__,
        ALLOWED_HOSTS=["*"],
        DATABASES={"default": {**database, "CONN_MAX_AGE": 600, "OPTIONS": server}},
    )
    return NegativeCache(get_wsgi_application(), {"database": folder / "db", "render": render})


def wait_for_backends(url, expected):
    others = (
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
        "AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
    )
    with psycopg.connect(url, autocommit=True) as watcher:
        wait_until(lambda: [pid for (pid,) in watcher.execute(others)] == expected, 15)


def render_in_each_way(_pipe, url, folder, render):
    cache = django_site(url, folder, render)
    for number in range(12):
        cache.targets.record(f"{SHOP}/{number}", "noindex")
    cache.targets.retry()

    assert Worker(cache, rate=1000, concurrency=3).run_once()["indexable"] == 12
    wait_for_backends(url, [])

    assert render_verdict(cache, f"{SHOP}/hat") == "indexable"
    wait_for_backends(url, [])

    with transaction.atomic():
        own = backend_id()
        assert render_verdict(cache, f"{SHOP}/hat") == "indexable"
        assert render_through_origin(cache, f"{SHOP}/hat").status == 200
        wait_for_backends(url, [own])
        assert backend_id() == own
    return len(set(opened))


@pytest.mark.parametrize("render", [None, page], ids=["origin", "callable"])
def test_renders_close_their_own_connections_and_no_other(postgresql, tmp_path, render):
    # Django's settings are global, so the site has a process of its own.
    assert in_child(render_in_each_way, postgresql.new_database(), tmp_path, render) == 16
