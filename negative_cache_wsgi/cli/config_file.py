"""A cache in front of an HTTP origin, from a TOML file."""

import re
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

# The parser's time grows with the square of a dotted key's parts.
_DEEP_KEY = re.compile(r"""(?:\.[\w"' \t-]+){100}""")


def cache_from_file(path: Path, origin: str | None = None, **proxy_options: Any) -> NegativeCache:
    """The file holds the cache's settings, and may hold `origin` and `preserve_host`."""
    settings = _read(path)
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


def _read(path: Path) -> dict[str, Any]:
    too_deep = SettingsError(f"{path} is nested too deeply. Look for stray brackets or dots.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise too_deep from None


def _no_origin(*_: object) -> list[bytes]:
    raise SettingsError("The settings file names no 'origin'.")
