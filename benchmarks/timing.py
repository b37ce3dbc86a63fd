"""Times contenders in shuffled rounds, and prints what was measured."""

import random
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

ROUNDS = 21


class Contender(NamedTuple):
    inputs: Callable  # (count) -> inputs that were not used before; not timed
    run: Callable  # (inputs) -> results
    check: Callable  # (input, result) raises unless the result is the right one


def race(contenders, per_round, rounds=ROUNDS):
    """The median microseconds that each contender takes for one input. A first round warms up."""
    times = {name: [] for name in contenders}
    shuffling = random.Random(0)
    for _ in range(rounds + 1):
        for name in shuffling.sample(list(contenders), len(contenders)):
            contender = contenders[name]
            inputs = contender.inputs(per_round)
            seconds, results = timed(contender.run, inputs)
            times[name].append(seconds / per_round * 1e6)
            for given, result in zip(inputs, results, strict=True):
                contender.check(given, result)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def heading(text):
    print(f"\n{text}\n{'-' * len(text)}", flush=True)


def row(work, figure, note=""):
    print(f"{work:<58}{figure:>14}  {note}".rstrip(), flush=True)
