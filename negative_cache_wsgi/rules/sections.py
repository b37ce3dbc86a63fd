"""Invalidating all pages under a prefix. Prefixes are numbered, so no clock has a say."""

from os.path import commonprefix

from msgspec.structs import replace

from ..request import urls
from .entry import Entry, Epoch

# Every lookup reads them, so they are few and short. Either bound only widens a section.
_MAX_SECTIONS, _MAX_CHARACTERS = 32, 120


def section_of(prefix: str) -> str:
    """Raises ValueError unless `prefix` is a path, or an absolute URL, whose host is ignored."""
    if "*" in prefix:
        raise ValueError(f"{prefix!r} has a '*'. A prefix needs none: write '/products/'.")
    if not prefix.startswith("/") and "://" not in prefix:
        raise ValueError(f"{prefix!r} is not a path that starts with '/', such as '/products/'.")
    url = f"http://any{prefix}" if prefix.startswith("/") else prefix
    return urls.unescape_fully(urls.split_url(url)[2])[:_MAX_CHARACTERS]


def invalidated(epoch: Epoch, section: str) -> Epoch:
    number = epoch.sections_seen + 1
    kept = [each for each in epoch.sections if not each[0].startswith(section)]
    if len(kept) >= _MAX_SECTIONS:
        shared = commonprefix([kept[0][0], kept[1][0]])  # noqa: RUF071
        kept[:2] = [(shared, kept[1][1])]
    return replace(epoch, sections=(*kept, (section, number)), sections_seen=number)


def is_invalidated(epoch: Epoch, entry: Entry, resource: str) -> bool:
    """As for the guard, "/products" is "/products/" too."""
    spelt = urls.unescape_fully(resource)
    spellings = spelt, spelt.partition("?")[0] + "/"
    return any(
        number > entry.sections_seen and spelling.startswith(section)
        for section, number in epoch.sections
        for spelling in spellings
    )
