"""A cache in front of an HTTP origin, from a TOML file and environment variables."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from ..errors import SettingsError
from ..middleware import NegativeCache
from ..proxy import OriginProxy
from ..settings import Home
from ..settings.loading import key_name, parse_flag
from ..wsgi.protocol import Application

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PREFIX = "NEGATIVE_CACHE_"

# click reads these.
_OPTIONS = ("APP", "CONFIG", "BIND", "THREADS", "TIMEOUT", "HEALTH_PATH")
# Kubernetes adds such variables for a Service whose name starts with "negative-cache".
_SERVICE_LINK = re.compile(r"_(SERVICE_HOST|PORT)(_|\Z)")
# The parser's time grows with the square of a dotted key's parts.
_DEEP_KEY = re.compile(r"""(?:\.[\w"' \t-]+){100}""")


def cache_from_config(
    path: Path | None, origin: str | None = None, **proxy_options: Any
) -> NegativeCache:
    """The cache's settings, `origin` and `preserve_host`. A variable wins over the file."""
    variables, in_file = settings_in_environment(), _read(path) if path else {}
    settings = {key: value for key, value in in_file.items() if key_name(key) not in variables}
    settings.update(variables)
    configured = settings.pop("origin", None)
    preserve_host = parse_flag("preserve_host", settings.pop("preserve_host", False))
    origin = origin or configured
    app: Application = _no_origin
    if origin:
        app = OriginProxy(origin, preserve_host=preserve_host, **proxy_options)
    home = None
    if path:
        folder = path.absolute().parent
        home = Home(folder, folder, is_working_directory=False)
    return NegativeCache(app, settings, home=home)


def settings_in_environment() -> dict[str, str]:
    return {
        key.lower(): value
        for name, value in os.environ.items()
        if name.startswith(PREFIX)
        and (key := name.removeprefix(PREFIX)) not in _OPTIONS
        and not _SERVICE_LINK.search(name)
    }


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
    raise SettingsError("The settings name no 'origin'.")
