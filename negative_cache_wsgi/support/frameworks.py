"""What an app's framework leaves behind on a thread of ours."""

import sys


def release_thread_resources() -> None:
    """Closes this thread's Django connections, which CONN_MAX_AGE would keep open."""
    connections = getattr(sys.modules.get("django.db"), "connections", None)
    # A library may have imported Django into an app that does not use it.
    if connections is not None and sys.modules["django.conf"].settings.configured:
        connections.close_all()
