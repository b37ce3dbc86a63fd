"""What the reader of each format gives back: URLs, or the place where it had to stop."""

import re
from typing import NamedTuple

from ..support.redaction import redact

_BETWEEN_MARKUP = re.compile(r'[^<>"]+')


class Batch(NamedTuple):
    """The URLs in one stretch of a file, as written: they may be relative, and may repeat."""

    pages: list[str]
    children: list[str]
    strays: tuple[str, ...] = ()  # sitemaps that are named where only pages belong


def excerpt(content: bytes) -> str:
    """The start of a line or a tag, fit for a message: short, quoted, and without secrets."""
    text = content[:2000].decode(errors="replace")
    return f"'{_BETWEEN_MARKUP.sub(lambda found: redact(found[0]), text)[:80]}'"
