"""Hosts that a sitemap names by mistake. Their URLs guard the same path on every host."""

import re

# Stands in for a host that cannot be read. Its targets are never due.
UNKNOWN_HOST = "unknown.invalid"

_LOCAL = re.compile(
    r"[^.]*|[0-9.]+|\[.*|.*\.(?:localhost|localdomain|local|internal|lan|test|invalid)"
).fullmatch
_EXTRA_SCHEMES = re.compile(r"(?i)^(?:https?:?/+)+(?=https?:?/)")
_MISTYPED_SCHEME = re.compile(r"(?i)^(https?)(?::/|//)(?=[^/]+\.[^/]+(?:/|\Z))")
_ANY_AUTHORITY = re.compile(r"(?is)(?:https?://[^/?#]*|[\w-]+(?:\.[\w-]+)+(?::\d+)?(?=/))(.*)")


def is_local(host: str) -> bool:
    """A name or an address that a site has only behind its proxy, or on a developer's machine."""
    return _LOCAL(host) is not None


def www_twin(host: str) -> str:
    return host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"


def with_one_scheme(url: str) -> str:
    """Repairs "https://https://shop.example/", "https:/shop.example/" and the like."""
    return _MISTYPED_SCHEME.sub(r"\1://", _EXTRA_SCHEMES.sub("", url))


def on_unknown_host(url: str) -> str | None:
    """The path and query of a URL whose host is malformed, or has no scheme before it."""
    found = _ANY_AUTHORITY.match(url)
    return found and f"http://{UNKNOWN_HOST}{found[1]}"
