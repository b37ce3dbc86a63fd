"""What the reader of each format gives back: URLs, or the place where it had to stop."""

import re
from typing import NamedTuple


class Batch(NamedTuple):
    """The URLs in one stretch of a file, as written: they may be relative, and may repeat."""

    pages: list[str]
    children: list[str]


def excerpt(content: bytes) -> str:
    """Part of a file, fit for a message: short, quoted, and without a URL's password."""
    return repr(
        re.sub(rb"[^/@]*@|(?<=//)[^/@]*$", b"", content[:200])[:80].decode(errors="replace")
    )
