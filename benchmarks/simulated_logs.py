"""Writes SIMULATED traffic as an access log."""

import random
import time
from collections.abc import Iterable
from functools import lru_cache
from itertools import count, islice
from pathlib import Path

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from tests.support.site import BROWSER

from .simulator import DAY_S, START_S, Visit


def write_log(
    path: Path, lines: int, crawlers: float = 0.3, dead: float = 1 / 3, seed: int = 0
) -> None:
    """A combined log of exactly `lines` simulated lines, over a week, for timing `replay`.

    `crawlers` is their share of the lines, and `dead` the share of their requests that get a 404.
    A dead page is asked for about 50 times, and a live one about 5 times.
    """
    rng = random.Random(seed)
    dead_pages, live_pages = int(lines * crawlers * dead) // 50 + 1, lines // 5 + 1

    def request(number: int) -> Visit:
        at = number * 7 * DAY_S // lines
        agent = GOOGLEBOT if rng.random() < crawlers else BROWSER
        if agent == GOOGLEBOT and rng.random() < dead:
            return Visit(at, f"/products/old-{rng.randrange(dead_pages)}", 404, agent)
        return Visit(at, f"/products/{rng.randrange(live_pages)}", 200, agent)

    write_requests(path, islice(map(request, count()), lines))


def write_requests(path: Path, requests: Iterable[Visit]) -> None:
    with open(path, "w", encoding="ascii") as log:
        log.writelines(
            f'192.0.2.1 - - [{_minute(at // 60)}:{at % 60:02} +0000] "GET {target} HTTP/1.1" '
            f'{status} 5120 "-" "{agent}"\n'
            for at, target, status, agent, _ in requests
        )


@lru_cache(maxsize=1)
def _minute(minute: int) -> str:
    return time.strftime("%d/%b/%Y:%H:%M", time.gmtime(START_S + minute * 60))
