"""What each sitemap format is read into."""

from typing import NamedTuple


class Batch(NamedTuple):
    """The URLs in one stretch of a file, as written: they may be relative, and may repeat."""

    pages: list[str]
    children: list[str]
