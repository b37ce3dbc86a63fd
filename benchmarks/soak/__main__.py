"""Crawls a fleet on loopback while each of its parts is killed, paused and restarted.

Exits with 1 on a wrong answer, a 5xx, a lost verdict, growing memory or threads, or a slow return,
or if the site, which shares a tight PostgreSQL and a tight Redis, loses a request or a key.
"""

import argparse
import itertools
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from negative_cache_wsgi import NegativeCache

from ..processes import resident_mb, threads_of
from ..timing import heading, row
from .customers import Customers
from .fleet import FAULTS, LIFE_S, RECHECK_THREADS, Fleet
from .oracle import Oracle
from .stories import PAGES, Stories
from .traffic import Operator, Traffic

CRAWLERS = 4
OUTAGES_S = (0.4, 2, 6)
REQUESTS_A_ROUND = 250_000
RETURN_LIMIT_S = 10
GROWTH_LIMIT_MB, GROWTH_LIMIT_THREADS = 8, 1 + RECHECK_THREADS
EXPECTATIONS = (
    "wrong answer",
    "5xx or broken response",
    "the site lost a request",
    "the site lost a key",
    "lost verdict",
    "slow return",
    "growth of memory or threads",
    "too little evidence",
)


def plan(fleet, requests):
    """The hosts go first, so that the same four workers live through all the rest."""
    hosts = {f"host {number}": host for number, host in enumerate(fleet.hosts, 1)}
    rounds = max(1, requests // REQUESTS_A_ROUND)
    return [
        (fault, name, part)
        for parts in [hosts] + [fleet.stores] * rounds
        for fault, (name, part) in itertools.product(FAULTS, parts.items())
    ]


def footprints(fleet):
    """Each worker's memory, and its threads, less those that come and go."""
    threads = {pid: [] for pid in fleet.workers()}
    for _ in range(10):
        time.sleep(0.02)
        for pid, counts in threads.items():
            counts.append(threads_of(pid))
    return {pid: (resident_mb(pid), min(counts)) for pid, counts in threads.items()}


def soak(fleet, oracle, requests, seed):
    """Returns the workers' footprints after each fault of a store."""
    traffic, chance, steps = Traffic(fleet, oracle), random.Random(seed), plan(fleet, requests)
    finished, samples, stories = threading.Event(), [], Stories(fleet, oracle, traffic)
    crawls = len(steps) * CRAWLERS
    shares = (requests // crawls + (number < requests % crawls) for number in range(crawls))
    traffic.seconds_until_hits(60)
    with ThreadPoolExecutor(CRAWLERS + 2) as pool:
        operating = pool.submit(Operator(fleet, oracle, seed).run, finished)
        visiting = pool.submit(Customers(fleet, oracle, seed).run, finished)
        try:
            for fault, name, part in steps:
                outage_s = 0 if fault == "restart" else chance.choice(OUTAGES_S)
                crawling = [
                    pool.submit(traffic.crawl, chance.random(), share, outage_s + 3)
                    for share in itertools.islice(shares, CRAWLERS)
                ]
                time.sleep(1)
                fleet.inflict(fault, part, outage_s)
                return_s = traffic.seconds_until_hits(2 * RETURN_LIMIT_S)
                if return_s > RETURN_LIMIT_S:
                    oracle.miss("slow return", f"{return_s:.1f} s after the {fault} of {name}")
                stories.tell()
                for each in crawling:
                    each.result()
                if name in fleet.stores:
                    samples.append(footprints(fleet))
                answered, misses = oracle.counts["requests answered"], oracle.misses.total()
                row(
                    f"{fault} {name}" + (f" for {outage_s} s" if outage_s else ""),
                    f"{return_s:.1f} s",
                    f"{answered:,} requests and {misses} misses so far",
                )
        finally:
            finished.set()
            fleet.all_up.set()
        operating.result()
        visiting.result()
    return samples


def check_verdicts(fleet, oracle):
    for host in fleet.hosts:
        host.stop()  # which frees its connections
    with closing(NegativeCache(None, fleet.settings)) as cache:
        kept = {target.url: target.reason or "indexable" for target in cache.targets.all()}
    for url, verdict in oracle.verdicts.items():
        if kept.get(url) != verdict:
            oracle.miss("lost verdict", f"{url} is {kept.get(url)}, not {verdict}")


def check_footprints(first, last, oracle):
    heading("Workers, from the second fault of a store to the end")
    for pid, (megabytes, threads) in first.items():
        if pid not in last:
            oracle.miss("5xx or broken response", f"worker {pid} died")
            continue
        change = f"{megabytes:.1f} to {last[pid][0]:.1f} MB, {threads} to {last[pid][1]} threads"
        print(change)
        if (
            last[pid][0] - megabytes > GROWTH_LIMIT_MB
            or last[pid][1] - threads > GROWTH_LIMIT_THREADS
        ):
            oracle.miss("growth of memory or threads", change)


def check_evidence(oracle):
    operations = [f"{name}: acknowledged" for name in ("purge", "invalidate", "sync", "record")]
    stories = [f"pages asked for after {name}" for name in ("a person's 200", "a dispute")]
    traffic = ["answers from storage", "crawlers' 200s", "pages that died", "sessions that lasted"]
    for name in traffic + operations + stories:
        if not oracle.counts[name]:
            oracle.miss("too little evidence", f"no count of '{name}'")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000, help="default 1,000,000")
    parser.add_argument("--minutes", type=int, default=60, help="fail after this long (default 60)")
    parser.add_argument("--store", choices=("redis", "memcached"), default="redis")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--sabotage",
        choices=("purge", "invalidate", "sync", "record"),
        help="have the app acknowledge this without doing it, to see the soak fail",
    )
    arguments = parser.parse_args()
    if arguments.requests < 10_000 or arguments.minutes < 1:
        parser.error("--requests must be 10,000 or more, and --minutes 1 or more")
    # Leaving by an exception stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("Failed: out of time."))
    signal.alarm(arguments.minutes * 60)

    oracle, started = Oracle(LIFE_S), time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        Fleet(Path(folder), PAGES.stop, arguments.store, arguments.sabotage) as fleet,
    ):
        fleet.start()
        heading("Faults under simulated traffic, and the time from each return to hits")
        samples = soak(fleet, oracle, arguments.requests, arguments.seed)
        check_verdicts(fleet, oracle)
        log = (fleet.folder / "hosts.log").read_text()
    check_footprints(samples[1], samples[-1], oracle)
    check_evidence(oracle)
    if "Traceback" in log:
        oracle.miss("5xx or broken response", log[log.index("Traceback") :][:3000])

    heading(f"In {time.monotonic() - started:.0f} s")
    for name, count in sorted(oracle.counts.items()):
        row(name, f"{count:,}")
    heading("Misses")
    for kind in EXPECTATIONS:
        row(kind, f"{oracle.misses[kind]:,}")
    print(*oracle.examples, sep="\n")
    return 1 if oracle.misses else 0


sys.exit(main())
