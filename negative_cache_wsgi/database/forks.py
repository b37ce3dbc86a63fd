"""Keeps a fork from happening while a thread is inside SQLite, and cleans up after one.

A child that inherits one of SQLite's mutexes waits for it for ever. And SQLite tracks its file
locks per process, so while an inherited connection is open, the child believes that it holds them.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

Opened = TypeVar("Opened", bound=sqlite3.Connection)

_PATIENCE_S = 2.0
_POLL_S = 0.001

# No locks that processes share: they would come through the fork too.
_inside: set[object] = set()
_forks: list[None] = []
_opening: dict[int, threading.Lock] = {}
_opened_by: WeakKeyDictionary[object, int] = WeakKeyDictionary()

leave = _inside.discard


def enter(connection: object) -> None:
    """Until `leave`, a fork waits."""
    _inside.add(connection)
    while _forks:
        leave(connection)
        time.sleep(_POLL_S)
        _inside.add(connection)


def open_afresh(connect: Callable[[], Opened]) -> Opened:
    """First closes the connections that this process has inherited."""
    pid = os.getpid()
    with _opening.setdefault(pid, threading.Lock()):
        try:
            enter(connect)
            for inherited in [each for each, owner in _opened_by.items() if owner != pid]:
                sqlite3.Connection.close(inherited)  # type: ignore[arg-type]
            _opened_by[connection := connect()] = pid
            return connection
        finally:
            leave(connect)


def _before_fork() -> None:
    _forks.append(None)
    give_up_at = time.monotonic() + _PATIENCE_S
    while _inside and time.monotonic() < give_up_at:
        time.sleep(_POLL_S)


def _in_child() -> None:
    _forks.clear()
    _opening.clear()
    # The fork has tired of waiting for these, and closing one would hang.
    for connection in _inside:
        _opened_by.pop(connection, None)
    _inside.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_forks.pop, after_in_child=_in_child)
