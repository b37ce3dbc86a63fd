"""What an app's framework leaves behind on a thread of ours."""

import sys
from collections.abc import Awaitable
from typing import Any


def release_thread_resources() -> None:
    """Closes this thread's Django connections, which CONN_MAX_AGE would keep open."""
    connections = getattr(sys.modules.get("django.db"), "connections", None)
    # A library may have imported Django into an app that does not use it.
    if connections is not None and sys.modules["django.conf"].settings.configured:
        connections.close_all()


async def leaving_no_resources(work: Awaitable[Any]) -> Any:
    """Django's async queries run on a thread too: here one of their own, as in a request."""
    if "django.db" not in sys.modules:
        return await work
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    async with ThreadSensitiveContext():  # type: ignore[no-untyped-call,unused-ignore]
        try:
            return await work
        finally:
            await sync_to_async(release_thread_resources)()
