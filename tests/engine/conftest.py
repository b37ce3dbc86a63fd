"""Every story in this folder is played through both protocols."""

import pytest

from ..support.asgi import AsgiSite
from ..support.site import Site

SITES = {"wsgi": Site, "asgi": AsgiSite}


def pytest_generate_tests(metafunc):
    if "site_class" in metafunc.fixturenames:
        wsgi_only = metafunc.definition.get_closest_marker("wsgi_only")
        metafunc.parametrize("protocol", ["wsgi"] if wsgi_only else SITES)


@pytest.fixture
def site_class(protocol):
    return SITES[protocol]
