"""Re-checks of a real Django app leave no PostgreSQL connection behind, despite CONN_MAX_AGE."""

import psycopg
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

from ..support.child import in_child
from ..support.site import Site
from ..targets.test_django_connections import backend_id, opened, wait_for_backends


def page(_request, name):
    return HttpResponse(f"<h1>{backend_id()}</h1>", status=200 if name == "home" else 404)


urlpatterns = [path("<name>", page)]


def recheck_and_probe(_pipe, url, folder):
    server = psycopg.conninfo.conninfo_to_dict(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": server.pop("dbname")}
    database.update(CONN_MAX_AGE=600, OPTIONS=server)
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES={"default": database})
    site, paths = Site(folder, get_wsgi_application()), [f"/hat-{n}" for n in range(12)]
    for each in paths:
        site.crawl(each)
    own = backend_id()

    site.clock.advance(hours=2)
    for each in [*paths, "/home"]:
        site.crawl(each)

    wait_for_backends(url, [own])
    assert backend_id() == own
    return site.outcomes, len(set(opened))


def test_rechecks_and_probes_close_their_own_connections_and_no_other(postgresql, tmp_path):
    # Django's settings are global, so the site has a process of its own.
    outcomes, connections = in_child(recheck_and_probe, postgresql.new_database(), tmp_path)

    assert outcomes == {"stored": 12, "recheck-gone": 12, "probe-ok": 1}
    assert connections == 1 + 12 + 1
