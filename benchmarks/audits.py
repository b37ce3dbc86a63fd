"""How often the report's range holds the true number of wrong answers, on SIMULATED sites."""

import random
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from negative_cache_wsgi.report.audits import Armed, armed_conclusion, armed_risk
from negative_cache_wsgi.report.conclusion import Conclusion
from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from negative_cache_wsgi.settings import Settings
from tests.support.site import Site

from .timing import heading
from .workload import environ, serve

DAY_S = 86_400
WINDOW = {"fresh_ms": "1d", "life_ms": "1d", "fresh_growth": 3, "max_fresh_ms": "30d"}
AUDITS = {"audit_share": Settings().audit_share}
# Dead pages, and the days in which they are asked for.
CRAWLS = {"slow": (200, 60), "fast": (20, 4)}
SHARES_BACK = (0, 0.05, 0.2, 0.5)
RUNS = 20


class Run(NamedTuple):
    truth: int
    armed: Armed
    conclusion: Conclusion

    @property
    def holds(self):
        return self.armed.wrong_range[0] <= self.truth <= self.armed.wrong_range[1]


def play(seed, share_back, pages, days, requests=5000, **settings):
    """Pages come back unlisted, each at its own time. Some are asked for far more than others."""
    chance, paths = random.Random(seed), [f"/{seed}/{number}" for number in range(pages)]
    back = chance.sample(paths, round(share_back * pages))
    back_at = {path: chance.uniform(0, days * DAY_S) for path in back}
    asked = chance.choices(paths, [rank**-0.5 for rank in range(1, pages + 1)], k=requests)
    times = sorted(chance.uniform(0, days * DAY_S) for _ in asked)
    with tempfile.TemporaryDirectory() as folder:
        kept = {"statsd": None, "counter_retention_ms": f"{days + 1}d"}
        site = Site(Path(folder), **WINDOW | AUDITS | kept | settings)
        start, truth = site.clock.seconds, 0
        for path, at in zip(asked, times, strict=True):
            site.clock.seconds, is_back = start + at, back_at.get(path, at) < at
            site.origin.answers(200 if is_back else 404)
            (((status, _), _),) = serve(site.cache, [environ(path, GOOGLEBOT)])
            truth += is_back and status.startswith("404")
        site.cache.close()
        totals = site.cache.runtime.counters.totals()
        site.cache.close()
    armed = armed_risk(site.cache.settings, totals)
    return Run(truth, armed, armed_conclusion(site.cache.settings, armed, totals.gaps))


def audits(_world, runs=RUNS):
    heading(f"Wrong answers and their estimate on simulated sites: means of {runs} runs")
    columns = ["answers", "audits", "wrong", "estimate", "in range"]
    columns += ["perhaps", "too-risky", "then wrong"]
    print(f"{'':16}" + "".join(f"{name:>11}" for name in columns))
    for crawl, size in CRAWLS.items():
        for share in SHARES_BACK:
            played = [play(seed, share, *size) for seed in range(runs)]
            risky = {n: it for n, it in enumerate(played) if it.conclusion.state == "too-risky"}
            # The same traffic, with the window that the report named.
            mended = [play(n, share, *size, **it.conclusion.settings) for n, it in risky.items()]
            counts = (
                (it.armed.answers, it.armed.audits, it.truth, it.armed.wrong) for it in played
            )
            cells = [f"{mean(column):,.0f}" for column in zip(*counts, strict=True)]
            perhaps = sum(it.conclusion.state == "too-little-evidence" for it in played)
            cells += [f"{n}/{runs}" for n in (sum(it.holds for it in played), perhaps, len(risky))]
            wrong, saved = sum(it.truth for it in mended), sum(it.armed.saved for it in mended)
            cells.append(f"{wrong / saved:.1%}" if saved else "")
            name = f"{crawl}, {share:.0%} back"
            print(f"{name:16}" + "".join(f"{cell:>11}" for cell in cells), flush=True)
