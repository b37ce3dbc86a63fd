"""Turns the settings that a user wrote into `Settings`, or says what is wrong with them."""

import contextlib
import difflib
import hashlib
import json
import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from ..errors import SettingsError
from . import DAY_MS, HOUR_MS, MINUTE_MS, Flag, Home, Reopen, Route, Schedule, Settings

Section = TypeVar("Section", bound=msgspec.Struct)

UNITS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": 1000, "ms": 1}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?(ms|[dhms]) ?"
_MOST_DAYS = 3650
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+))(?::([0-9]{1,5}))?")
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def load_settings(given: Mapping[str, Any] | None, home: Home | None = None) -> Settings:
    settings = _section(Settings, {} if given is None else given, "")
    _check_together(settings)
    return msgspec.structs.replace(settings, home=home or Home(Path.cwd(), Path.cwd()))


def key_name(spelling: object) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", str(spelling)).lower()


def parse_flag(key: str, value: object) -> bool:
    return bool(_convert(key, value, Flag))


def parse_duration(text: str) -> int:
    spelt = text.strip().lower()
    if spelt != "0" and not re.fullmatch(f"(?:{_PART})+", spelt):
        raise ValueError(f"{text!r} is not a duration. Write one such as 90s, 30m, 1h30m or 7d.")
    total = int(sum(Fraction(amount) * UNITS[unit] for amount, unit in re.findall(_PART, spelt)))
    if total > _MOST_DAYS * DAY_MS:
        raise ValueError(f"{text!r} is too long. The most is {_MOST_DAYS}d.")
    return total


def parse_address(key: str, text: str, default_port: int) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    port = int(match[3] or default_port) if match else 0
    if not match or not 0 < port < 65536:
        raise bad_value(key, text, f"host:port, such as '127.0.0.1:{default_port}'")
    return match[1] or match[2].lower(), port


def memcached_address(text: str) -> tuple[str, int] | str:
    path = text.removeprefix("unix:")
    return path if path.startswith("/") else parse_address("memcached", text, 11211)


def token_digest(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode(errors="replace")).digest()


def bad_value(key: str, value: object, wanted: str) -> SettingsError:
    given = f", not {value!r}" if _is_harmless(value) else ""
    return settings_error(f"{key!r} must be {wanted}{given}.")


def settings_error(message: str) -> SettingsError:
    return SettingsError(f"NEGATIVE_CACHE: {message}")


def _is_harmless(value: object) -> bool:
    """Any setting can be given a URL or a dict that was meant for another, password and all."""
    if isinstance(value, list | tuple):
        return all(isinstance(item, int) for item in value)
    if isinstance(value, str):
        return re.fullmatch(r"[\w./*,+-]{0,80}", value) is not None
    return value is None or isinstance(value, int | float)


def _section(kind: type[Section], given: Any, path: str) -> Section:
    where = path.rstrip(".") or "settings"
    given = _from_json(where, given)
    if not isinstance(given, Mapping):
        raise bad_value(where, given, "a dict")
    hints = get_type_hints(kind, include_extras=True)
    hints.pop("home", None)
    values: dict[str, Any] = {}
    for spelling, value in given.items():
        name = key_name(spelling)
        if name not in hints:
            close = difflib.get_close_matches(name, hints, n=1)
            fix = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(hints)}."
            raise settings_error(f"unknown key {path + str(spelling)!r}. {fix}")
        if name in values:
            raise settings_error(f"{path + name!r} is given twice. Remove {spelling!r}.")
        key = path + name
        if NoneType in get_args(hints[name]) and _is_unset(value):
            values[name] = None
        elif read := _READERS.get(name):
            values[name] = read(key, value)
        else:
            values[name] = _convert(key, value, hints[name])
    return kind(**values)


def _convert(key: str, given: Any, hint: Any) -> Any:
    hint = get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint
    plain, meta = get_args(hint)
    value, wanted = _plain_text(given), meta.description
    if get_origin(plain) is tuple:
        value = [_plain_text(item) for item in _as_list(key, value)]
    elif plain is bool and isinstance(value, str):
        value = _WORDS.get(value.lower(), value)
    elif key.endswith("_ms"):
        wanted += ", or a duration such as '90m' or '30d'"
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                value = parse_duration(value)
    try:
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError:
        raise bad_value(key, given, wanted) from None


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "none"))


def _plain_text(value: Any) -> Any:
    return str(value).strip() if isinstance(value, str | os.PathLike) else value


def _from_json(key: str, value: Any) -> Any:
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        raise settings_error(f"{key!r} is not valid JSON: {error}.") from None
    except RecursionError:
        raise settings_error(f"{key!r} is nested too deeply. Look for stray brackets.") from None


def _as_list(key: str, value: Any) -> list[Any]:
    # "[::1]:11211" opens like JSON, but does not end like it.
    if isinstance(value, str) and not value.endswith("]"):
        return [item for item in value.split(",") if item.strip()]
    value = _from_json(key, value)
    return list(value) if isinstance(value, list | tuple | set | frozenset | range) else [value]


def _routes(key: str, value: Any) -> tuple[Route, ...]:
    value = _from_json(key, value)
    if not isinstance(value, list | tuple):
        raise bad_value(key, value, "a list such as [{'prefix': '/', 'negative_cache': True}]")
    return tuple(_route(f"{key}[{index}]", item) for index, item in enumerate(value))


def _route(key: str, value: Any) -> Route:
    route = _section(Route, value, f"{key}.")
    if [route.exact, route.prefix, route.contains].count(None) != 2:
        raise settings_error(f"{key!r} needs exactly one of 'exact', 'prefix' and 'contains'.")
    for name, path in (("exact", route.exact), ("prefix", route.prefix)):
        if path is not None and not path.startswith("/"):
            raise bad_value(f"{key}.{name}", path, "a path that starts with '/'")
    if route.answer_unseen and not route.negative_cache:
        raise settings_error(f"{key!r} sets 'answer_unseen', which needs 'negative_cache' too.")
    if "*" in (route.exact or route.prefix or route.contains or ""):
        raise settings_error(
            f"{key!r} has a '*', but routes take no wildcards. For all pages under /products/, "
            "write 'prefix': '/products/'. For a '*' that is part of the path, write %2A."
        )
    return route


def _page_url(key: str, value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and re.fullmatch(r"path|query:\S+", value)):
        return value
    raise bad_value(key, value, "'path', 'query:<parameter>' or a callable on the environ")


def _purge_token(key: str, value: Any) -> bytes | None:
    if isinstance(value, str) and re.fullmatch(r"[!-~]{32,}", value.strip()):
        return token_digest(value)
    raise settings_error(
        f"{key!r} must be 32 or more ASCII characters, without spaces. "
        "Make one with `openssl rand -hex 32`."
    )


def _function_of_url(key: str, value: Any) -> Any:
    is_name = isinstance(value, str) and re.fullmatch(r"[\w.]+(:[\w.]+)?", value)
    try:
        function = pkgutil.resolve_name(value) if is_name else value
    except (ImportError, AttributeError, ValueError) as error:
        raise settings_error(f"{key!r} names {value!r}, which failed to import: {error}.") from None
    if not callable(function):
        raise bad_value(key, value, "a callable on a URL, or its name as 'module:function'")
    return function


def _statsd(key: str, value: Any) -> Any:
    if isinstance(value, str):
        return parse_address(key, value.strip(), 8125)
    counts = hasattr(value, "incr") or (hasattr(value, "increment") and hasattr(value, "__enter__"))
    if not (counts and hasattr(value, "timing")):
        raise bad_value(key, value, "host:port, or a statsd client or Datadog's DogStatsd")
    return value


def _database(key: str, value: Any) -> str:
    if _is_unset(value):
        return Settings().database
    if hasattr(value, "render_as_string"):
        return str(value.render_as_string(hide_password=False))
    if not isinstance(value, str | os.PathLike):
        raise bad_value(key, value, "a path or a SQLAlchemy URL")
    return str(value).strip()


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "routes": _routes,
    "reopen": lambda key, value: _section(Reopen, value, f"{key}."),
    "schedule": lambda key, value: _section(Schedule, value, f"{key}."),
    "page_url": _page_url,
    "purge_token": _purge_token,
    "render": _function_of_url,
    "exists": _function_of_url,
    "statsd": _statsd,
    "database": _database,
}


def _check_together(settings: Settings) -> None:
    fresh, life, most = settings.fresh_ms, settings.life_ms, settings.max_fresh_ms
    if fresh > life:
        raise bad_value("fresh_ms", fresh, f"at most 'life_ms' ({life})")
    if most is not None and most < fresh:
        raise bad_value("max_fresh_ms", most, f"at least 'fresh_ms' ({fresh})")
    if most is None and settings.fresh_growth not in (0, Settings().fresh_growth):
        raise settings_error("'fresh_growth' does nothing by itself. Set 'max_fresh_ms' too.")
    if 429 in settings.statuses:
        raise settings_error("'statuses' holds 429, which says nothing about a page. Remove it.")
    if not settings.dry_run and settings.sitemaps is None:
        raise settings_error(
            "'dry_run' is off, but 'sitemaps' is not set. "
            "List the site's sitemaps, or set 'sitemaps' to [] if it has none."
        )
    for index, sitemap in enumerate(settings.sitemaps or ()):
        if "://" in sitemap and not re.match(r"(?i)https?://[^/\s]|file://", sitemap):
            raise bad_value(f"sitemaps[{index}]", sitemap, "an http(s) URL or a path")
    if settings.memcached and settings.redis:
        raise settings_error("'memcached' and 'redis' are both set. Entries live in one of them.")
    for address in settings.memcached or ():
        memcached_address(address)
    for key in ("render_url", "exists_url"):
        template = getattr(settings, key)
        if template and not re.fullmatch(r"https?://[^/\s{]+/.*\{(url|quoted_url)\}.*", template):
            raise bad_value(key, template, "a URL whose path holds {url} or {quoted_url}")
    if settings.exists is not None and settings.exists_url:
        raise settings_error("'exists' and 'exists_url' are both set. Keep one of them.")
