import sys
from types import SimpleNamespace

import pytest

from .reading import REPORT


@pytest.fixture
def as_app(monkeypatch):
    """Stops a worker, which saves its counters, and makes it the command's app."""

    def stop(site):
        site.cache.close()
        monkeypatch.setitem(sys.modules, "reported", SimpleNamespace(cache=site.cache))
        return REPORT

    monkeypatch.setattr(sys, "path", sys.path.copy())
    return stop
