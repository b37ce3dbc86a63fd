"""Keeps a fork from happening while a background thread is inside SQLite.

SQLite tracks its file locks per process. A child that inherits a transaction believes for ever
that one of its own connections holds the lock.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_S = 2.0
_POLL_S = 0.001

# No locks: they would come through the fork too.
_inside: set[object] = set()
_forks: list[None] = []


@contextmanager
def holding_off_forks() -> Iterator[None]:
    visit = object()
    try:
        _inside.add(visit)
        while _forks:
            _inside.discard(visit)
            time.sleep(_POLL_S)
            _inside.add(visit)
        yield
    finally:
        _inside.discard(visit)


def _before_fork() -> None:
    _forks.append(None)
    give_up_at = time.monotonic() + _PATIENCE_S
    while _inside and time.monotonic() < give_up_at:
        time.sleep(_POLL_S)


def _in_child() -> None:
    _forks.clear()
    _inside.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_forks.pop, after_in_child=_in_child)
