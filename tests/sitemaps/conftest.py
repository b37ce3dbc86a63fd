import pytest

from .web import serving


@pytest.fixture
def web():
    with serving() as files:
        yield files
