"""Answer crawlers' requests for dead pages from storage, safely."""

from .errors import SettingsError, SitemapError, StoreError
from .middleware import NegativeCache

__all__ = ["NegativeCache", "SettingsError", "SitemapError", "StoreError"]
