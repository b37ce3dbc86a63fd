"""The cache in front of a Django project, and purging what the project publishes."""

import asyncio
import contextlib
import contextvars
import copy
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from asgiref.sync import sync_to_async
from django.conf import global_settings, settings
from django.conf.urls.i18n import is_language_prefix_patterns_used
from django.core import asgi, wsgi
from django.db import connections, transaction
from django.db.models.signals import post_save
from django.urls import get_urlconf, is_valid_path, translate_url
from django.utils import translation

from .asgi import NegativeCacheMiddleware
from .cache import Cache
from .errors import SettingsError
from .middleware import NegativeCache
from .publishing import MAX_HOSTS, Publisher, origin_of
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
            purge_on_commit(copy.copy(instance).get_absolute_url, hosts=origins, using=using)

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

    A function is called then, in each language, and gives None for a page without a URL. `subtree`
    covers all that starts with the path. In async code it returns at once, and a thread purges.
    """
    given = _origins(hosts)

    def purge(publisher: Publisher) -> None:
        urls = in_every_language(url if callable(url) else lambda: url)
        if not subtree and (origins := given or _site_origins(publisher)):
            publisher.purge(urls, origins)
        else:
            publisher.ban(urls, subtree)

    after_commit(purge, using)


def after_commit(work: Callable[[Publisher], None], using: str | None = None) -> None:
    def run() -> None:
        try:
            work(_publisher(get_cache()))
        except Exception as error:
            _faults.report("purge a published page", error)

    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        _on_commit(run, using)
    else:
        _off_the_loop(loop, run)  # Django has no transactions in async code.


def in_every_language(url_of: Callable[[], object]) -> set[str]:
    """A language that fails, as one without a translation may, is left out unless all do."""
    urls, failures, languages = set(), [], _languages()
    for language in languages:
        try:
            with translation.override(language):
                if url := url_of():
                    urls.add(str(url))
        except Exception as error:
            failures.append(error)
    if failures and not urls:
        raise failures[0]
    if len(urls) == 1 and len(languages) > 1:
        # It was made beforehand, or by hand. Its patterns resolve only in its own language.
        (only,) = urls
        for language in languages:
            with translation.override(language):
                if is_valid_path(unquote(urlsplit(only).path)):
                    return urls | {translate_url(only, other) for other in languages}
    return urls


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


def _on_commit(work: Callable[[], None], using: str | None) -> None:
    try:
        transaction.on_commit(work, using)
    except transaction.TransactionManagementError:
        _warn_of_autocommit()
        work()


@functools.cache
def _warn_of_autocommit() -> None:
    log.warning(
        "Autocommit is off, so pages are purged before their commit, and a crawler may get a "
        "404 stored in between. Save inside transaction.atomic(), with autocommit on."
    )


def _off_the_loop(loop: asyncio.AbstractEventLoop, work: Callable[[], None]) -> None:
    """Not as a task of `loop`: under WSGI, those are cancelled when the view returns."""

    def run() -> None:
        work()
        connections.close_all()

    # Only asgiref can take the request's script prefix and URLconf to another thread.
    job, context = sync_to_async(run, thread_sensitive=False), contextvars.copy_context()
    loop.run_in_executor(None, context.run, lambda: asyncio.run(job()))


def _languages() -> set[str | None]:
    """By default Django lists a hundred, and most projects that leave it so serve one."""
    languages = {translation.get_language()}
    is_chosen = settings.LANGUAGES is not global_settings.LANGUAGES
    urlconf = get_urlconf(getattr(settings, "ROOT_URLCONF", None))
    if urlconf and (is_chosen or is_language_prefix_patterns_used(urlconf)[0]):
        languages.update(dict(settings.LANGUAGES), [settings.LANGUAGE_CODE])
    return languages


def _site_origins(publisher: Publisher) -> frozenset[str]:
    """Empty if a page may be on a host that nothing names, such as the development server's."""
    if settings.DEBUG or any(host.startswith(("*", ".")) for host in settings.ALLOWED_HOSTS):
        return frozenset()
    listed = publisher.listed_origins()
    origins = listed | _valid(settings.ALLOWED_HOSTS)
    return origins if listed and len(origins) <= MAX_HOSTS else frozenset()


def _valid(hosts: Iterable[str]) -> frozenset[str]:
    """Their origins, without wildcards and whatever else is no host."""
    origins = set()
    for host in hosts:
        with contextlib.suppress(ValueError):
            if not host.startswith("."):
                origins.add(origin_of(host))
    return frozenset(origins)
