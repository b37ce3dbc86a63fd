"""The registry of targets at two sizes: an index look-up takes the same time at both."""

import random

from .timing import Contender, heading, race, row
from .workload import listed_url

BATCH = 20


def operations(targets, size):
    chance = random.Random(size)

    def urls(count):
        return [listed_url(chance.randrange(size)) for _ in range(count)]

    def found(url, target):
        assert target.url == url

    def recorded(url, _):
        assert targets.get(url).reason == "noindex"

    def claimed(_, claims):
        assert len(claims) == BATCH
        targets.release(claims)

    return {
        "get": Contender(urls, lambda some: [targets.get(url) for url in some], found),
        "record": Contender(
            urls, lambda some: [targets.record(url, "noindex") for url in some], recorded
        ),
        f"claim {BATCH}": Contender(
            range, lambda some: [targets.claim(BATCH) for _ in some], claimed
        ),
    }


def registry(world):
    large, small = world.urls, world.urls // 10
    heading(f"Targets: {large:,} of them, against {small:,}")
    for database, settings in [
        ("SQLite", (world.settings, world.indexed(small))),
        (
            "PostgreSQL",
            (world.postgresql_settings, world.indexed(small, world.postgresql.new_database())),
        ),
    ]:
        contenders = {
            (name, size): contender
            for size, each in zip((large, small), settings, strict=True)
            for name, contender in operations(world.cache(each).targets, size).items()
        }
        us = race(contenders, per_round=20, rounds=9)
        for name in dict.fromkeys(name for name, _ in us):
            row(
                f"{name} on {database}",
                f"{us[name, large]:.0f} us",
                f"{us[name, large] / us[name, small]:.1f}x",
            )
