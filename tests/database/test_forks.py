"""A child inherits no SQLite connection that a thread of its parent is inside."""

import os
import signal
import threading

from negative_cache_wsgi.database import sqlite

from ..support.child import in_child
from ..support.faults import hits, wait_for_hits
from ..support.site import Site

PATHS = ["/hat", "/cap"]


def child_gets_hits(site):
    if not (pid := os.fork()):
        signal.alarm(10)
        os._exit(hits(site, PATHS) != set(PATHS))
    return os.waitpid(pid, 0)[1] == 0


def fork_during_a_statement(_, folder, outlasts_the_wait):
    site = Site(folder)
    wait_for_hits(site, PATHS)
    database = site.cache.runtime.database
    inside, forked = threading.Event(), threading.Event()
    if outlasts_the_wait:
        sqlite._FORK_WAIT_S = 0.05
    order = []

    def linger():
        inside.set()
        forked.wait(30 if outlasts_the_wait else 0.2)
        order.append("statement")

    def query(session, _):
        session.create_function("linger", 0, linger)
        database.backend.rows(session, ("SELECT linger()", ()))

    os.register_at_fork(after_in_parent=lambda: order.append("fork"))
    thread = threading.Thread(target=database.pool.run, args=[query])
    thread.start()
    assert inside.wait(30)
    is_well = child_gets_hits(site)
    forked.set()
    thread.join()
    return is_well, order


def test_a_fork_waits_for_a_requests_statement(tmp_path):
    assert in_child(fork_during_a_statement, tmp_path, False) == (True, ["statement", "fork"])


def test_a_child_leaves_alone_a_connection_that_the_fork_tired_of(tmp_path):
    assert in_child(fork_during_a_statement, tmp_path, True) == (True, ["fork", "statement"])
