"""Runs the cache and its peers in shuffled rounds, checks each timed result, and prints ratios."""

import argparse
import os
import platform

from .audits import audits
from .commands import commands
from .floods import floods, predicted_flood, stalls
from .in_process import after_a_walk, hits, other_requests, passing
from .long_windows import long_windows
from .over_http import over_asgi, over_http, space
from .registry import registry
from .savings import savings
from .unseen import unseen
from .walks import walks
from .world import World
from .wrong_answers import wrong_answers
from .year import churn, overall, year

PARTS = {
    "hits": hits,
    "walked": after_a_walk,
    "passing": passing,
    "long": long_windows,
    "requests": other_requests,
    "http": over_http,
    "asgi": over_asgi,
    "space": space,
    "walks": walks,
    "targets": registry,
    "commands": commands,
    "wrong": wrong_answers,
    "audits": audits,
    "savings": savings,
    "unseen": unseen,
    "year": year,
    "churn": churn,
    "overall": overall,
    "floods": floods,
    "unseen-flood": predicted_flood,
    "stalls": stalls,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
parser.add_argument("--urls", type=int, default=1_000_000, help="listed, or in a flood (1,000,000)")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"unknown part {unknown.pop()!r}; the parts are {', '.join(PARTS)}")
if arguments.urls < 10_000:
    parser.error("--urls must be 10,000 or more")

print(f"Python {platform.python_version()}, {os.cpu_count()} cores. Every workload is generated.")
with World(arguments.urls) as world:
    for part in arguments.parts or PARTS:
        PARTS[part](world)
