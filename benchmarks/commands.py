"""The command line, as a user runs it: each figure includes the start of Python."""

import json
import os
import statistics
import subprocess
import sys
import time

from negative_cache_wsgi.metrics import catalog
from tests.support.servers import ROOT

from .simulated_logs import write_log
from .timing import heading, row, timed

CRAWLERS = 40


def python(*arguments, settings=None, runs=3):
    """The median seconds, and the output."""

    def run():
        command = [sys.executable, *map(str, arguments)]
        environment = {**os.environ, "SETTINGS": json.dumps(settings)}
        return subprocess.check_output(command, cwd=ROOT, env=environment)

    results = [timed(run) for _ in range(runs)]
    return statistics.median(seconds for seconds, _ in results), results[0][1]


def command(*arguments, settings=None, runs=3):
    app = ("--app", "benchmarks.apps:ours()") if settings else ()
    program = ("-m", "negative_cache_wsgi", *app, *arguments, "--json")
    seconds, output = python(*program, settings=settings, runs=runs)
    return seconds, json.loads(output)


def start_up():
    flask, _ = python("-c", "import flask_caching", runs=7)
    row("import flask_caching", f"{flask * 1000:.0f} ms")
    for work, arguments in [
        ("import NegativeCache", ("-c", "from negative_cache_wsgi import NegativeCache")),
        ("the same, and build one", ("-c", "import negative_cache_wsgi as n; n.NegativeCache(0)")),
        ("negative-cache --help", ("-m", "negative_cache_wsgi", "--help")),
    ]:
        seconds, _ = python(*arguments, runs=7)
        row(work, f"{seconds * 1000:.0f} ms", f"{seconds / flask:.1f}x that")


def replay(world):
    log = world.folder / "access.log"
    for lines, crawlers in [(world.urls // 10, 0.3), (world.urls, 0.3), (world.urls, 1)]:
        write_log(log, lines, crawlers)
        seconds, result = command("replay", log)
        assert (result["lines"], result["unreadable"]) == (lines, 0)
        row(f"replay, {lines:,} lines, {crawlers:.0%} from crawlers", f"{lines / seconds:,.0f} a s")


def report(world):
    for hours in (84, 840):
        settings, ago = world.indexed(10), [0]
        cache = world.cache(settings, clock=lambda ago=ago: time.time() - ago[0])
        for hour in range(hours):
            ago[0] = hour * 3600
            counts = {f"{catalog.CACHE}.{outcome}": 1 for outcome in catalog.OUTCOMES}
            counts.update({f"{catalog.BOT_MISS}.bot-{number}": 1 for number in range(CRAWLERS)})
            cache.runtime.counters.add(counts, [minutes * 60_000 for minutes in range(600)])
            cache.runtime.counters.save()
        seconds, result = command("report", settings=settings)
        assert result["outcomes"]["would-serve"] == hours
        row(f"report, {hours} hours of counters", f"{seconds * 1000:.0f} ms")


def worker(world):
    for count in (world.urls // 1000, world.urls // 100):
        run = ("targets", "run", "--once", "--rate", 1_000_000)
        seconds, result = command(*run, settings=world.indexed(count), runs=1)
        assert result["indexable"] == count
        row(f"targets run, {count:,} instant renders", f"{count / seconds:,.0f} a s")


def commands(world):
    heading("Commands")
    start_up()
    replay(world)
    report(world)
    worker(world)
