"""Sitemaps fetched over HTTP, parsed and indexed, against ultimate-sitemap-parser's parse alone."""

import json
import logging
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
    held = second.held.count if second.held else 0
    assert cache.targets.get(workload.listed_url(report.urls + held - 1)).listed
    assert second.changed == 0
    return {"seconds": seconds, "urls": report.urls, "again": again, "held": held}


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


def later_walks(folder, urls, database):
    """The rows for a site that regenerates its sitemaps, and then loses most of its URLs."""
    index = workload.write_sitemaps(folder, urls)
    in_new_process("walk", index, database)
    for file in folder.iterdir():
        file.write_text(file.read_text() + "\n")
    changed = in_new_process("walk", index, database)
    workload.write_sitemaps(folder, urls // 100)
    lost = in_new_process("walk", index, database)
    assert (changed["urls"], lost["held"]) == (urls, urls - urls // 100)
    return [
        ("every file has changed", changed["seconds"], changed["megabytes"]),
        ("99% of the URLs are lost", lost["seconds"], lost["megabytes"]),
        ("the next walk, while that is held", lost["again"], lost["megabytes"]),
    ]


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
        assert result["urls"] == count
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
        ]:
            row(work, f"{result['seconds']:.1f} s", f"{result['megabytes']:.0f} MB")
        result = ours("large", urls, world.postgresql.new_database())
        row(
            "into PostgreSQL",
            f"{result['seconds']:.1f} s",
            f"{result['seconds'] / seconds:.1f}x SQLite's time, {result['megabytes']:.0f} MB",
        )

    for name, database in [
        ("SQLite", world.folder / "later.sqlite3"),
        ("PostgreSQL", world.postgresql.new_database()),
    ]:
        for work, took, megabytes in later_walks(world.folder / "later", urls // 5, database):
            row(f"{urls // 5:,} in {name}: {work}", f"{took:.1f} s", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # a held unlisting is announced
    figures = {"walk": walk, "peer": parse_with_peer}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({**figures, "megabytes": peak_bytes() / 1e6}))
