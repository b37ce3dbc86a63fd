"""Answer crawlers' requests for dead pages from storage, safely."""

from typing import TYPE_CHECKING, Any

from .errors import SettingsError, SitemapError, StoreError

if TYPE_CHECKING:
    from .middleware import NegativeCache

__all__ = ["NegativeCache", "SettingsError", "SitemapError", "StoreError"]


def __getattr__(name: str) -> Any:
    # Imported on demand, so that commands such as `replay` start without SQLAlchemy.
    if name == "NegativeCache":
        from .middleware import NegativeCache

        return NegativeCache
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
