"""What is left of the saving after a SIMULATED year of deploys, deletions, backups and restarts."""

import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tests.support.servers import Memcached, PostgreSQL, Redis, find_program

from . import simulated_sites as sites
from .simulated_sites import MONTH_S, SHOP_SPAN_S, YEAR_S
from .simulator import DAY_S, HOUR_S, Case, Event, in_order, play, saving, wrong_per_1000
from .timing import heading, row
from .unseen import GROWING, SHOP, UNSEEN

DELETIONS_A_NIGHT, CHURN_S = 5, 90 * DAY_S
WEEKLY = Case(sites.weekly_crawl, settings=GROWING, workers=1)


class Store(NamedTuple):
    settings: dict
    restart: Callable
    back_up: Callable | None = None  # (folder). Only Redis can tell that it has had one.


@contextmanager
def sqlite():
    yield Store({}, lambda: None)


@contextmanager
def postgresql():
    with PostgreSQL() as server:
        server.stop_signal = signal.SIGINT
        yield Store({"database": server.new_database()}, partial(_restart, server))


@contextmanager
def redis():
    with tempfile.TemporaryDirectory() as data:
        # It saves when it is stopped. The last two spare a backup its waits.
        options = "--dir", data, "--save", "86400 1", "--repl-diskless-sync", "no", "--hz", 500
        with Redis(*options) as server:
            server.stop_signal = signal.SIGTERM
            dump = [find_program("redis-cli"), "-p", str(server.port), "--rdb"]
            yield Store({"redis": server.url}, partial(_restart, server), partial(_run, dump))


@contextmanager
def memcached():
    with Memcached() as server:
        yield Store({"memcached": [server.address]}, partial(_restart, server))


STORES = {"SQLite": sqlite, "PostgreSQL": postgresql, "Redis": redis, "memcached": memcached}


def _restart(server):
    server.stop()
    server.start()


def _run(dump, folder):
    subprocess.run([*dump, folder / "backup"], check=True, capture_output=True)


def releases(store, span_s):
    return _every(DAY_S, 14, span_s, lambda fleet: fleet.deploy(release=str(fleet.clock())))


def deletions(store, span_s):
    def delete(fleet):
        for number in range(DELETIONS_A_NIGHT):
            fleet.caches[0].invalidate(f"/products/deleted-{fleet.clock():.0f}-{number}/")

    return _every(DAY_S, 2, span_s, delete)


def backups(store, span_s):
    if store.back_up is None:
        return []
    return _every(DAY_S, 3, span_s, lambda fleet: store.back_up(fleet.folder))


def restarts(store, span_s):
    """Workers outlive a restart of their server. SQLite has none, so there they restart."""

    def restart(fleet):
        store.restart()
        fleet.tend() if store.settings else fleet.deploy()

    return _every(MONTH_S, 24 * 15 + 4, span_s, restart)


def _every(period_s, first_hour, span_s, happen):
    return [Event(at, happen) for at in range(first_hour * HOUR_S, span_s, period_s)]


EVENTS = releases, deletions, backups, restarts


def disturbed(case, new_store, kinds, span_s=YEAR_S):
    with new_store() as store:
        events = tuple(in_order(*(kind(store, span_s) for kind in kinds)))
        return play(replace(case, settings=case.settings | store.settings, events=events))


def year(world):
    heading("A simulated year, crawled weekly: saved (share of the undisturbed saving), wrong")
    print(f"{'':12}" + "".join(f"{name:>22}" for name in STORES))
    rows = {"undisturbed": (), **{kind.__name__: (kind,) for kind in EVENTS}, "all four": EVENTS}
    calm = {}
    for name, kinds in rows.items():
        print(f"{name:12}", end="")
        for store in STORES.values():
            counts = disturbed(WEEKLY, store, kinds)
            kept = counts["saved"] / calm.setdefault(store, counts["saved"])
            print(
                f"{saving(counts):>10}{f'({kept:.0%})':>7}{counts['wrong']:5}", end="", flush=True
            )
        print()
    print(f"Each has {counts['dead']:,} dead requests.")


def overall(world):
    heading("All four, on memcached: saved, and wrong for each 1,000 saved")
    with_exists = replace(WEEKLY, settings=UNSEEN, has_exists=True)
    slow = replace(SHOP, settings=UNSEEN, workers=1)
    for name, case, span_s in (
        ("crawled weekly, with exists", with_exists, YEAR_S),
        ("the slow shop's two years, with answer_unseen", slow, SHOP_SPAN_S),
        ("the same, with exists", replace(slow, has_exists=True), SHOP_SPAN_S),
    ):
        counts = disturbed(case, memcached, EVENTS, span_s)
        row(name, saving(counts), f"{wrong_per_1000(counts)} ({counts['wrong']})")


def churn(world):
    heading("Ten products a day are gone for five hours, for 90 days")
    weekly = partial(sites.weekly_crawl, span_s=CHURN_S, pages=600)
    calm = replace(WEEKLY, traffic=weekly, is_judged=lambda visit: "stock" not in visit.path)
    cases = {"without them": calm}
    for name, together in (("at any time of day", False), ("all at the same hour", True)):
        stock = partial(sites.churn, span_s=CHURN_S, together=together)
        cases[name] = replace(calm, traffic=lambda seed, it=stock: in_order(weekly(seed), it(seed)))
    print(f"{'':24}{'other pages: saved':>20}{'kept':>7}{'outages':>9}{'suspicions':>12}")
    usual = None
    for name, case in cases.items():
        counts = play(case)
        usual = usual or counts["saved"]
        alarms = f"{counts['cache.breaker-opened']:9}{counts['cache.breaker-suspected']:12}"
        print(f"{name:24}{saving(counts):>20}{counts['saved'] / usual:7.0%}{alarms}", flush=True)
