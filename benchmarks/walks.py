"""Sitemaps fetched over HTTP, parsed and indexed, against ultimate-sitemap-parser's parse alone."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.servers import ROOT, Server, free_port

from . import workload
from .processes import peak_bytes
from .proxies import QUIET
from .timing import heading, row, timed

ROUNDS = 3


def walk(index_url, database):
    cache = workload.cache_for({"sitemaps": [index_url], "database": database})
    seconds, report = timed(cache.sync_sitemaps)
    again, second = timed(cache.sync_sitemaps)
    assert cache.targets.get(workload.listed_url(report.urls - 1)).listed
    return {"seconds": seconds, "urls": report.urls, "again": again, "changed": second.changed}


def parse_with_peer(folder):
    from usp.tree import sitemap_from_str

    seconds = urls = 0
    for file in Path(folder).glob("[0-9]*.xml"):
        took, sitemap = timed(sitemap_from_str, file.read_text())
        seconds, urls = seconds + took, urls + len(sitemap.pages)
    return {"seconds": seconds, "urls": urls}


def in_new_process(*arguments):
    command = [sys.executable, "-m", "benchmarks.walks", *map(str, arguments)]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def walks(world):
    heading("Sitemaps")
    port, urls = free_port(), world.urls
    files = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", world.folder, port]

    def ours(name, count, database=None, **layout):
        base = f"http://127.0.0.1:{port}/{name}/"
        if not (world.folder / name).exists():
            workload.write_sitemaps(world.folder / name, count, base, **layout)
            for file in (world.folder / name).iterdir():
                os.utime(file, (0, 1e9))  # old enough for Last-Modified to be trusted
        with tempfile.TemporaryDirectory(dir=world.folder) as folder:
            result = in_new_process(
                "walk", f"{base}index.xml", database or f"{folder}/walk.sqlite3"
            )
        assert (result["urls"], result["changed"]) == (count, 0)
        return result

    with Server(files, port, **QUIET):
        runs = {"ours": [ours("large", urls)], "peer": []}
        order = ["ours"] * (ROUNDS - 1) + ["peer"] * ROUNDS
        for name in random.Random(0).sample(order, len(order)):
            runs[name].append(
                ours("large", urls)
                if name == "ours"
                else in_new_process("peer", world.folder / "large")
            )
        assert {run["urls"] for run in runs["peer"]} == {urls}
        seconds, peer = (statistics.median(run["seconds"] for run in runs[name]) for name in runs)
        row(f"ultimate-sitemap-parser parses {urls:,} URLs", f"{peer:.1f} s")
        peak = max(run["megabytes"] for run in runs["ours"])
        row(
            "we fetch, parse and index them",
            f"{seconds:.1f} s",
            f"{peer / seconds:.1f}x faster, {peak:.0f} MB",
        )
        row(
            "a walk that finds nothing changed",
            f"{runs['ours'][0]['again'] * 1000:.0f} ms",
            "no file written",
        )
        for work, result in [
            ("a tenth of the URLs", ours("tenth", urls // 10)),
            ("in files of 1,000 URLs", ours("many", urls, per_file=1_000)),
            ("into PostgreSQL", ours("large", urls, world.postgresql.new_database())),
        ]:
            row(work, f"{result['seconds']:.1f} s", f"{result['megabytes']:.0f} MB")


if __name__ == "__main__":
    figures = {"walk": walk, "peer": parse_with_peer}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({**figures, "megabytes": peak_bytes() / 1e6}))
