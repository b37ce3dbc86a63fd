"""The pool's limit and its queue, for any kind of server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.support import pool as pools
from negative_cache_wsgi.support.pool import Busy, Pool, Turns

from ..support.servers import wait_until


def test_a_thread_that_gives_back_and_asks_again_goes_last():
    turns, order = Turns(["only"], "busy"), []

    def use(name):
        item = turns.take(30)
        order.append(name)
        turns.give_back(item)

    item = turns.take(0)
    with ThreadPoolExecutor(3) as threads:
        for waiting in (1, 2, 3):
            threads.submit(use, waiting)
            wait_until(lambda waiting=waiting: len(turns.waiting) == waiting)
        turns.give_back(item)
        use("again")

    assert order == [1, 2, 3, "again"]


def test_a_thread_that_gave_up_is_given_nothing():
    turns = Turns(["only"], "busy")
    item = turns.take(0)

    with pytest.raises(Busy):
        turns.take(0)
    turns.give_back(item)

    assert turns.take(0) == "only"


def test_an_opening_that_was_given_up_keeps_its_place_and_is_used_later():
    may_open, opened = threading.Event(), []

    def connect():
        opened.append(BytesIO())
        may_open.wait(30)
        return opened[-1]

    pool = Pool("slow", connect, (), lambda _: None, limit=1, timeout_s=0.01, open_within_s=0.01)
    with pytest.raises(StoreError, match="no answer"):
        pool.run(lambda *_: None)
    with pytest.raises(Busy):
        pool.recover()
    may_open.set()

    with pool.lend(30) as connection:
        assert opened == [connection]


def test_two_jobs_that_meet_share_one_connection(monkeypatch):
    monkeypatch.setattr(pools, "_GRACE_S", 30)
    pool = Pool("server", BytesIO, (), lambda _: None, limit=2, timeout_s=30)

    with ThreadPoolExecutor(1) as threads:
        with pool.lend(30) as first:
            second = threads.submit(pool.run, lambda connection, _: connection)
            wait_until(lambda: pool._turns.waiting or second.done())

        assert second.result() is first
