"""Finds the cache that a command acts on."""

import contextlib
import inspect
import os
import pkgutil
import socket
import sys
from pathlib import Path
from typing import Any

import click

from ..asgi import get_cache
from ..cache import Cache
from ..errors import SettingsError
from ..middleware import NegativeCache
from ..support.redaction import redact
from .config_file import cache_from_config, settings_in_environment

# Where Flask and common middleware keep the app that they wrap.
_WRAPPED = ("wsgi_app", "app", "application")
_MAX_WRAPPERS = 20


class Source:
    def __init__(self, app: str | None, config: Path | None) -> None:
        self.app, self.config = app, config
        self._cache: NegativeCache | None = None
        self._absent: list[Path] = []

    def load(self) -> NegativeCache:
        """The cache, for a command that does not need its database to exist."""
        if self._cache is None:
            if self.app and self.config:
                raise click.ClickException("Give --app or --config, not both.")
            if self.app:
                self._cache = _cache_in(self.app)
            # An app may read a few such variables itself. Routes show that these are all of them.
            elif self.config or "routes" in settings_in_environment():
                self._cache = cache_from_config(self.config)
            else:
                raise click.ClickException(
                    "Name the app before the command, as in `negative-cache --app module:app ...`, "
                    "or set NEGATIVE_CACHE_APP."
                )
            if file := self._cache.runtime.database.backend.path:
                self._absent = [p for p in (file, *file.parents) if not os.path.exists(p)]
        return self._cache

    def load_with_database(self, may_create: bool = False) -> NegativeCache:
        """`may_create` allows a new file, but never one whose place depends on this directory."""
        cache = self.load()
        if problem := missing_database(cache, may_create):
            raise click.ClickException(problem)
        return cache

    def load_with_store(self) -> NegativeCache:
        settings = self.load().settings
        return self.load() if settings.memcached or settings.redis else self.load_with_database()

    def only_host(self) -> str | None:
        """The one host whose workers the database can know of, if it is a file."""
        return socket.gethostname() if self.load().runtime.database.backend.path else None

    def close(self) -> None:
        if self._cache is not None:
            self._cache.close()

    def tell_of_new_database(self) -> None:
        if self._absent and os.path.exists(file := self._absent[0]):
            click.echo(
                f"Created {file} for {_owner(file)}. If the app runs as another user, "
                f"let it write the file and its folder: chown -R USER {self._absent[-1]}",
                err=True,
            )


pass_source = click.make_pass_decorator(Source)


def missing_database(cache: NegativeCache, may_create: bool) -> str | None:
    """Why a command must leave the database alone, if it must."""
    backend = cache.runtime.database.backend
    if backend.path is None:
        return None
    if backend.path.exists():
        if not cache.runtime.database.is_writable():
            return f"This user cannot write {backend.path}. Run this as {_owner(backend.path)}."
        if backend.path.stat().st_size:
            return None
    if backend.follows_working_directory:
        return (
            f"There is no database at {backend.path}. Run this in the directory where the app "
            "runs, once it has started, or set 'database' to an absolute path."
        )
    if may_create:
        return None
    return f"There is no database at {backend.path}. Start the app, or run `sitemaps sync`."


def _owner(file: Path) -> str:
    try:
        return f"the user {file.owner()}"
    except (KeyError, NotImplementedError):
        return f"the user {file.stat().st_uid}"


def _cache_in(name: str) -> Any:
    found = named = _import(name)
    for _ in range(_MAX_WRAPPERS):
        found = getattr(found, "extensions", {}).get("negative_cache", found)
        if isinstance(found, Cache):
            return found
        if hasattr(found, "middleware_stack"):
            with contextlib.suppress(LookupError):
                return get_cache(found)
        found = next((getattr(found, attr) for attr in _WRAPPED if hasattr(found, attr)), None)
    if inspect.isfunction(named) and not name.endswith("()") and _takes_no_arguments(named):
        raise click.ClickException(f"{name} is a factory. Name it as --app '{name}()'.")
    raise click.ClickException(
        f"{name} has no negative cache. Name the NegativeCache, a Flask app that went through "
        "init_app(), the application from this package's get_wsgi_application(), or an ASGI app "
        "with NegativeCacheMiddleware."
    )


def _takes_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


def _import(name: str) -> Any:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = pkgutil.resolve_name(name.removesuffix("()"))
        return found() if name.endswith("()") else found
    except SettingsError:
        raise
    except Exception as error:
        # An app that fails on its own settings may quote them.
        cause = " ".join(map(redact, str(error).split()))
        raise click.ClickException(
            f"Could not load {name}: {type(error).__name__}: {cause}"
        ) from error
