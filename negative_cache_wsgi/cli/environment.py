"""Settings from NEGATIVE_CACHE_* environment variables."""

import os
import re

PREFIX = "NEGATIVE_CACHE_"

# click reads these.
_OPTIONS = ("APP", "CONFIG", "BIND", "THREADS", "TIMEOUT", "HEALTH_PATH")
# Kubernetes adds such variables for a Service whose name starts with "negative-cache".
_SERVICE_LINK = re.compile(r"_(SERVICE_HOST|PORT)(_|\Z)")


def settings_in_environment() -> dict[str, str]:
    return {
        key.lower(): value
        for name, value in os.environ.items()
        if name.startswith(PREFIX)
        and (key := name.removeprefix(PREFIX)) not in _OPTIONS
        and not _SERVICE_LINK.search(name)
    }
