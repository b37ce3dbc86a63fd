"""Where a sitemap is: a URL or a path. A URL's user, password and query are never stored."""

import contextlib
import os
import re
from urllib.parse import urljoin

from ..database.keys import text_key
from ..errors import SitemapError
from ..request.urls import split_url

# A child as the database holds it: its location, or just its key if that may hold a secret.
Stored = str | int

_USER = re.compile(r"(?i)^(https?://)([^/?#]*@)?")


class Missing(SitemapError):
    """The server answered 404 or 410, or the local file does not exist."""


class Refused(SitemapError):
    """The server answered 401 or 403."""


def is_remote(location: str) -> bool:
    return _USER.match(location) is not None


def without_user(location: str) -> str:
    return _USER.sub(r"\1", location)


def location_key(location: Stored) -> int:
    # A password could be guessed from its hash.
    return location if isinstance(location, int) else text_key(without_user(location))


def to_store(location: str) -> Stored:
    return location_key(location) if "@" in location or "?" in location else location


def resolve(child: str, base: str | None, parent: str) -> str:
    if "://" in child:
        return child
    if base is None:
        folder = os.path.dirname(parent.removeprefix("file://"))
        return os.path.normpath(os.path.join(folder, child))
    try:
        return urljoin(base, child)
    except ValueError:
        return child


def with_user_of(index: str, child: str) -> str:
    """Gives a child on the index's origin the index's user and password, unless it has its own."""
    lender, start = _USER.match(index), _USER.match(child)
    if lender and lender[2] and start and not start[2] and is_same_origin(index, child):
        return start[1] + lender[2] + child[start.end() :]
    return child


def with_query_of(index: str, child: str) -> str:
    """Gives a child on the index's origin the parameters that only the index has."""
    child = child.partition("#")[0]
    own, lent = (url.partition("#")[0].partition("?")[2].split("&") for url in (child, index))
    names = {param.partition("=")[0] for param in own}
    added = [param for param in lent if param and param.partition("=")[0] not in names]
    if not added or not is_same_origin(index, child):
        return child
    return child + ("&" if "?" in child else "?") + "&".join(added)


def is_same_origin(one: str, other: str) -> bool:
    with contextlib.suppress(ValueError):
        # An HTTP client ends the host at a backslash, and so may ask another one.
        return "\\" not in other and split_url(one)[0] == split_url(other)[0]
    return False
