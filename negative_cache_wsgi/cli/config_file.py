"""A cache in front of an HTTP origin, from a TOML file."""

import sys
from pathlib import Path
from typing import Any

from ..errors import SettingsError
from ..middleware import NegativeCache
from ..proxy import OriginProxy
from ..settings import Home
from ..wsgi.protocol import Application

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def cache_from_file(path: Path, origin: str | None = None, **proxy_options: Any) -> NegativeCache:
    """The file holds the cache's settings, and may hold `origin` and `preserve_host`."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    in_file = settings.pop("origin", None)
    preserve_host = settings.pop("preserve_host", False)
    if not isinstance(preserve_host, bool):
        raise SettingsError(f"{path}: 'preserve_host' must be true or false.")
    origin = origin or in_file
    app: Application = _no_origin
    if origin:
        app = OriginProxy(origin, preserve_host=preserve_host, **proxy_options)
    folder = path.absolute().parent
    return NegativeCache(app, settings, home=Home(folder, folder, is_working_directory=False))


def has_origin(cache: NegativeCache) -> bool:
    return cache.app is not _no_origin


def _no_origin(*_: object) -> list[bytes]:
    raise SettingsError("The settings file names no 'origin'.")
