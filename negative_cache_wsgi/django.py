"""The cache in front of a Django project, and purging what the project publishes."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from django.apps import apps
from django.conf import settings
from django.core import asgi, wsgi
from django.db import transaction
from django.db.models.signals import post_save
from django.http.request import validate_host

from .asgi import NegativeCacheMiddleware
from .cache import Cache
from .errors import SettingsError
from .middleware import NegativeCache
from .publishing import MAX_HOSTS, Publisher, origin_of, public_host
from .settings import Home
from .support.background import FaultLog, log
from .wsgi.protocol import Environ, StartResponse

Model = TypeVar("Model", bound=type)

# By the identity of `NEGATIVE_CACHE`, which tests override. It is held so that none is reused.
_caches: dict[int, tuple[object, Cache]] = {}
_publisher = functools.lru_cache(maxsize=1)(Publisher)
_faults = FaultLog()


def get_wsgi_application() -> NegativeCache:
    """Django's WSGI application, wrapped with the settings in `settings.NEGATIVE_CACHE`."""
    app, cache = wsgi.get_wsgi_application(), get_cache()
    if not isinstance(cache, NegativeCache):
        return NegativeCache(app, _given(), home=_home())
    cache.app = app
    return cache


def get_asgi_application() -> NegativeCacheMiddleware:
    """Django's ASGI application, wrapped with the settings in `settings.NEGATIVE_CACHE`."""
    app, given = asgi.get_asgi_application(), _given()
    cache = NegativeCacheMiddleware(app, given, home=_home())
    _caches[id(given)] = given, cache
    return cache


def get_cache() -> Cache:
    """The application's cache. In a task or a management command, one with the same settings."""
    given = _given()
    if id(given) not in _caches:
        _caches.setdefault(id(given), (given, NegativeCache(_project, given, home=_home())))
    return _caches[id(given)][1]


def purge_on_save(model: Model, hosts: Iterable[str] | None = None) -> Model:
    """Purges `get_absolute_url()` after each save of a model or its subclasses is committed.

    It can decorate the class. `hosts` takes the place of those that the project names.
    """
    if not hasattr(model, "get_absolute_url"):
        raise SettingsError(f"purge_on_save() needs {model.__name__}.get_absolute_url().")
    origins = _origins(hosts)

    def saved(instance: Any, using: str, **_: object) -> None:
        if issubclass(type(instance), model):
            # The URL may take queries, and one that fails would spoil the caller's transaction.
            _after_commit(copy.copy(instance).get_absolute_url, origins, False, using)

    post_save.connect(saved, weak=False, dispatch_uid=(__name__, model, origins))
    return model


def purge_on_commit(
    url: str | Callable[[], str | None],
    *,
    subtree: bool = False,
    hosts: Iterable[str] | None = None,
    using: str | None = None,
) -> None:
    """Purges a URL or a path once the transaction is committed. A failure is logged, not raised.

    A function is called then, and gives None for a page without a URL. `subtree` covers all that
    starts with the path.
    """
    _after_commit(url if callable(url) else lambda: url, _origins(hosts), subtree, using)


def _given() -> Any:
    return getattr(settings, "NEGATIVE_CACHE", None)


def _home() -> Home | None:
    if base_dir := getattr(settings, "BASE_DIR", None):
        base = Path(base_dir).absolute()
        return Home(base, base, is_working_directory=False)
    return None


def _project(environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
    """Loads the middleware only when a page is asked for: models may be loading until then."""
    return get_wsgi_application().app(environ, start_response)


def _origins(hosts: Iterable[str] | None) -> frozenset[str] | None:
    if hosts is None:
        return None
    names = [hosts] if isinstance(hosts, str) else list(hosts)
    if names and all(_valid([name]) for name in names):
        return _valid(names)
    raise SettingsError("'hosts' must list names without wildcards, such as ['shop.example'].")


def _after_commit(
    url_of: Callable[[], object], origins: frozenset[str] | None, subtree: bool, using: str | None
) -> None:
    def purge() -> None:
        try:
            if url := url_of():
                _purge(str(url), origins, subtree)
        except Exception as error:
            _faults.report("purge a published page", error)

    try:
        transaction.on_commit(purge, using)
    except transaction.TransactionManagementError:
        _warn_once(
            "Autocommit is off, so pages are purged before their commit, and a crawler may get a "
            "404 stored in between. Save inside transaction.atomic(), with autocommit on."
        )
        purge()


def _purge(url: str, origins: frozenset[str] | None, subtree: bool) -> None:
    publisher = _publisher(get_cache())
    if not publisher.has_work(url, subtree):
        return
    if subtree or (origins := origins or _site_origins(publisher, url)) is None:
        publisher.invalidate(url)
    else:
        publisher.purge(url, origins)


def _site_origins(publisher: Publisher, url: str) -> frozenset[str] | None:
    """None if the page may be on a host that nothing names."""
    if settings.DEBUG:
        return None  # Nothing names the development server's port.
    of_sitemaps = publisher.sitemap_origins()
    named = _valid([*(of_sitemaps or ()), *_site_domains()])
    domains = [it[1:] for it in settings.ALLOWED_HOSTS if it.startswith(".")]
    origins = named | _valid([*settings.ALLOWED_HOSTS, *domains, *(f"www.{it}" for it in domains)])
    are_few = len(origins) <= MAX_HOSTS
    if public_host(url):
        return origins if are_few else frozenset()
    if of_sitemaps is None:
        return None
    if are_few and any(map(public_host, origins)) and _explain_wildcards(named):
        return origins
    _warn_once(
        "The site's hosts are unknown or many, so publishing a page invalidates all that starts "
        "with its path, and entries end sooner. Pass hosts=[...], or give absolute URLs."
    )
    return None


def _explain_wildcards(origins: Iterable[str]) -> bool:
    """Crawlers follow sitemaps and links, so the hosts in those are what a wildcard stands for."""
    hosts = list(filter(None, map(public_host, origins)))
    return all(
        any(validate_host(host, [pattern]) for host in hosts)
        for pattern in settings.ALLOWED_HOSTS
        if pattern == "*" or (pattern.startswith(".") and pattern != ".localhost")
    )


def _valid(hosts: Iterable[str]) -> frozenset[str]:
    """Their origins, without wildcards and whatever else is no host."""
    origins = set()
    for host in hosts:
        with contextlib.suppress(ValueError):
            if not host.startswith("."):
                origins.add(origin_of(host))
    return frozenset(origins)


def _site_domains() -> list[str]:
    if not apps.is_installed("django.contrib.sites"):
        return []
    # Django's first migration adds example.com, and many projects leave it.
    sites = apps.get_model("sites.Site").objects.exclude(domain="example.com")
    return list(sites.values_list("domain", flat=True)[: MAX_HOSTS + 1])


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
