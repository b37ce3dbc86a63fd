"""The servers that the settings name. A new kind of store is added here."""

from ..database.access import Database
from ..settings import Settings
from ..settings.loading import memcached_address
from .contract import Server
from .embedded import embedded_server
from .memcached import memcached_server


def servers_for(settings: Settings, database: Database) -> list[Server]:
    if settings.memcached:
        addresses = sorted(set(map(memcached_address, settings.memcached)), key=str)
        return [memcached_server(each, database.request_timeout_s) for each in addresses]
    return [embedded_server(database, settings.max_store_bytes)]
