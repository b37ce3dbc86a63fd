"""Fixed and growing windows on a SIMULATED month: `python -m benchmarks.simulated_month`.

No real traffic is involved. Pages die at an even rate, one crawler asks for each about every 55
minutes, and some pages come back after a log-uniform time of 1 hour to 14 days.
"""

import argparse
import heapq
import math
import random
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from negative_cache_wsgi.replay.candidates import Choices
from negative_cache_wsgi.replay.options import site_settings
from negative_cache_wsgi.replay.run import replay_logs
from negative_cache_wsgi.report.units import window
from negative_cache_wsgi.request.crawlers import GOOGLEBOT

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
START_S = 1_767_225_600  # 1 January 2026
HOUR_S, DAY_S = 3600, 86_400
MONTH_S = 30 * DAY_S
REASK_S = 55 * 60
# After its return a page is followed for longer than an entry lives.
FOLLOWED_S = 8 * HOUR_S

# The second since 1970, the path, the status and the User-Agent.
Request = tuple[int, str, int, str]


def month(pages: int, returning: float, seed: int = 0) -> Iterator[Request]:
    rng = random.Random(seed)

    def page(number: int) -> Iterator[Request]:
        at = rng.uniform(0, MONTH_S)
        dead_for = math.exp(rng.uniform(math.log(HOUR_S), math.log(14 * DAY_S)))
        back_at = at + dead_for if rng.random() < returning else math.inf
        while at < min(MONTH_S, back_at + FOLLOWED_S):
            yield START_S + int(at), f"/products/{number}", 404 if at < back_at else 200, GOOGLEBOT
            at += rng.expovariate(1 / REASK_S)

    return heapq.merge(*map(page, range(pages)))


def write_log(
    path: Path, lines: int, crawlers: float = 0.3, dead: float = 1 / 3, seed: int = 0
) -> None:
    """A combined log of exactly `lines` simulated lines, over a week, for timing `replay`.

    `crawlers` is their share of the lines, and `dead` the share of their requests that get a 404.
    A dead page is asked for about 50 times, and a live one about 5 times.
    """
    rng = random.Random(seed)
    dead_pages, live_pages = int(lines * crawlers * dead) // 50 + 1, lines // 5 + 1

    def request(number: int) -> Request:
        at = START_S + number * 7 * DAY_S // lines
        agent = GOOGLEBOT if rng.random() < crawlers else BROWSER
        if agent == GOOGLEBOT and rng.random() < dead:
            return at, f"/products/old-{rng.randrange(dead_pages)}", 404, agent
        return at, f"/products/{rng.randrange(live_pages)}", 200, agent

    write_requests(path, islice(map(request, count()), lines))


def write_requests(path: Path, requests: Iterable[Request]) -> None:
    with open(path, "w", encoding="ascii") as log:
        log.writelines(
            f'192.0.2.1 - - [{_minute(at // 60)}:{at % 60:02} +0000] "GET {target} HTTP/1.1" '
            f'{status} 5120 "-" "{agent}"\n'
            for at, target, status, agent in requests
        )


@lru_cache(maxsize=1)
def _minute(minute: int) -> str:
    return time.strftime("%d/%b/%Y:%H:%M", time.gmtime(minute * 60))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=2000)
    parser.add_argument("--returning", type=float, default=0.2, help="the share that come back")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="FILE", help="write the log here")
    options = parser.parse_args()
    site = site_settings(None)
    with TemporaryDirectory() as folder:
        log = options.keep or Path(folder, "month.log")
        write_requests(log, month(options.pages, options.returning, options.seed))
        result = replay_logs([str(log)], site, Choices())
    print(
        f"A simulated month: {result.lines:,} requests for {result.dead_urls:,} pages, "
        f"of which {result.returned_urls:,} came back.\n"
    )
    print(f"{'window':18}{'origin requests':>16}{'fewer':>8}{'wrong answers':>15}{'more':>8}")
    hour = result.policies[0]
    for policy in result.policies:
        asked = result.lines - policy.saved
        print(
            f"{window(policy.fresh_ms, policy.max_fresh_ms):18}"
            f"{asked:16,}{(result.lines - hour.saved) / asked:7.1f}x"
            f"{policy.wrong:15,}{policy.wrong / hour.wrong if hour.wrong else math.nan:7.1f}x"
        )


if __name__ == "__main__":
    main()
