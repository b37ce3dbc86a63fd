"""The cache as ASGI middleware, on asyncio."""

from .middleware import NegativeCacheMiddleware, get_cache

__all__ = ["NegativeCacheMiddleware", "get_cache"]
