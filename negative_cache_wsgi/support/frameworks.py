"""What an app's framework leaves behind on a thread of ours."""

import sys


def release_thread_resources() -> None:
    """Closes this thread's Django connections, which CONN_MAX_AGE would keep open."""
    if connections := getattr(sys.modules.get("django.db"), "connections", None):
        connections.close_all()
