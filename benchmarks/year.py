"""What is left of the saving after a SIMULATED year of deploys, deletions, backups and restarts."""

import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from negative_cache_wsgi.rules.breaker import is_open
from tests.support.servers import Memcached, PostgreSQL, Redis, find_program

from . import simulated_sites as sites
from .simulated_sites import MONTH_S, SHOP_SPAN_S, YEAR_S
from .simulator import DAY_S, HOUR_S, Case, Event, in_order, play, saving, wrong_per_1000
from .timing import heading
from .unseen import GROWING, SHOP, UNSEEN

DELETIONS_A_NIGHT, CHURN_S, LOOK_EVERY_S = 5, 90 * DAY_S, 600
FAST_WINDOW = {"fresh_growth": 0.25, "max_fresh_ms": "1d"}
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
    heading("Simulated sites through all four, on memcached, which loses the most")
    fast = Case(partial(sites.fast_shop, pages=200), settings=FAST_WINDOW, work_every_s=HOUR_S)
    cases = {
        "the fast shop, a tenth of it": (fast, MONTH_S),
        "crawled weekly": (WEEKLY, YEAR_S),
        "the slow shop": (SHOP, SHOP_SPAN_S),
    }
    print(f"{'':50}{'saved':>8}{'wrong':>7}{'per 1,000 saved':>17}")
    for name, (case, span_s) in cases.items():
        predicting = replace(case, settings=case.settings | {"routes": UNSEEN["routes"]}, workers=1)
        for how, has_exists in (("answer_unseen", False), ("and exists", True)):
            it = disturbed(replace(predicting, has_exists=has_exists), memcached, EVENTS, span_s)
            figures = f"{saving(it):>8}{it['wrong']:7,}{wrong_per_1000(it):>17}"
            print(f"{name:32}{how:18}{figures}", flush=True)


def churn(world):
    heading("Ten products a day are gone for five hours, for 90 simulated days")
    weekly, open_at = partial(sites.weekly_crawl, span_s=CHURN_S, pages=600), []

    def look(fleet):
        runtime = fleet.caches[0].runtime
        if is_open(runtime.nodes.epochs()[0].breaker, runtime.now()):
            open_at.append(fleet.clock())

    looks = tuple(_every(LOOK_EVERY_S, 0, CHURN_S, look))
    calm = replace(
        WEEKLY, traffic=weekly, is_judged=lambda it: "stock" not in it.path, events=looks
    )
    cases, usual = {"without them": calm}, None
    for name, together in (("at any time of day", False), ("all at the same hour", True)):
        stock = partial(sites.churn, span_s=CHURN_S, together=together)
        cases[name] = replace(calm, traffic=lambda seed, it=stock: in_order(weekly(seed), it(seed)))
    print(f"{'':22}{'other pages: saved':>20}{'kept':>7}{'outages':>9}{'days in them':>14}")
    for name, case in cases.items():
        open_at.clear()
        counts = play(case)
        usual = usual or counts["saved"]
        outages = f"{counts['cache.breaker-opened']:9}{len(open_at) * LOOK_EVERY_S / DAY_S:14.1f}"
        print(f"{name:22}{saving(counts):>20}{counts['saved'] / usual:7.0%}{outages}", flush=True)
