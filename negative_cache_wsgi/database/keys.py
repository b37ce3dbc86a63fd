"""The integers by which the database finds a URL. They are stored, so they must never change."""

from xxhash import xxh3_64_intdigest, xxh32_intdigest

from ..request.urls import wide_form

KEY_COLUMNS = ("path_key", "host_key", "url_key")
# What `target_keys` gives, in its order.
TARGET_COLUMNS = (*KEY_COLUMNS, "url")


def text_key(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode(), seed) >> 1


def path_key(site: int, resource: str) -> int:
    """The same for every spelling of a path and query, on any host."""
    return xxh3_64_intdigest(wide_form(resource).encode(), site) >> 1


def short_key(text: str) -> int:
    """Tells apart the hosts, and then the URLs, that share a path key."""
    return xxh32_intdigest(text.encode()) >> 1


def target_keys(site: int, origin: str, host: str, resource: str) -> tuple[int, int, int, str]:
    """A target's path key, host key, URL key and URL."""
    url = origin + resource
    return path_key(site, resource), short_key(host), short_key(url), url
