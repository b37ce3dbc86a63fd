"""A connection to one memcached node."""

from typing import cast

from pymemcache.client.base import Client

from .items import Items


def connect(address: tuple[str, int] | str, timeout_s: float) -> Items:
    client = Client(
        address,
        connect_timeout=timeout_s,
        timeout=timeout_s,
        no_delay=not isinstance(address, str),
        default_noreply=False,
    )
    return cast(Items, client)
