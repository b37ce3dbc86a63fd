"""The servers that the settings name. A new kind of store is added here."""

from hashlib import blake2b

from ..database.access import Database
from ..settings import Settings
from ..settings.loading import memcached_address, settings_error
from .contract import Server
from .embedded import embedded_server
from .memcached import memcached_server


def servers_for(settings: Settings, database: Database) -> list[Server]:
    if settings.memcached:
        addresses = sorted(set(map(memcached_address, settings.memcached)), key=str)
        prefix, timeout_s = key_prefix(settings), database.request_timeout_s
        return [memcached_server(each, prefix, timeout_s) for each in addresses]
    return [redis_for(settings) or embedded_server(database, settings.max_store_bytes)]


def key_prefix(settings: Settings) -> bytes:
    return blake2b(settings.namespace.encode(), digest_size=4).hexdigest().encode()


def redis_for(settings: Settings) -> Server | None:
    """Opens nothing. Raises SettingsError if the setting cannot be used."""
    if settings.redis is None:
        return None
    try:
        from .redis import redis_server
    except ImportError as error:
        raise settings_error(
            f"'redis' is set, but redis-py did not load ({error}). "
            "Install this package's 'redis' extra."
        ) from None
    limits = settings.max_store_bytes, settings.store_timeout_ms / 1000
    return redis_server(settings.redis, key_prefix(settings), *limits)
