"""Wrong 404s and renders saved on a SIMULATED site, for the armed cache and for nginx's rules."""

import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, product

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from tests.support.site import BINGBOT, BROWSER

from .nginx_rules import check_against_nginx
from .simulator import HOUR_S, MINUTE_S, Case, Visit, play, play_nginx
from .timing import heading

AHREFS = "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)"
LIVE_TEST = "Mozilla/5.0 (compatible; Google-InspectionTool/1.0;)"
CRAWLERS = ((0.7, GOOGLEBOT, {}), (0.3, BINGBOT, {}))
SECTIONS, DEAD_SHARE = 10, 1 / 3
# The first is the most asked for. Pages of every kind are spread over the sections.
LIVE = [f"/section-{number // 2 % SECTIONS}/live-{number}" for number in range(1000)]
DEAD = [f"/section-{number % SECTIONS}/dead-{number}" for number in range(300)]
LISTED = LIVE[::2]
_WEIGHTS = list(accumulate(rank**-0.5 for rank in range(1, len(LIVE) + 1)))
usual_status = Case.status


@dataclass
class Crawl(Case):
    """Steady traffic. Times count from the event, so the cache warms up before 0."""

    listed: Callable | None = lambda at: LISTED
    work_every_s: int = HOUR_S  # Nothing here predicts, or loses its store.
    # Each client's share of the traffic, its User-Agent, and its other request variables.
    clients: tuple = CRAWLERS
    per_minute: float = 10
    since: float = -3 * HOUR_S
    until: float = 9 * HOUR_S

    def visits(self, seed):
        chance, at = random.Random(seed), self.since
        shares = [share for share, _, _ in self.clients]
        while (at := at + chance.expovariate(self.per_minute / MINUTE_S)) < self.until:
            pages, status = (DEAD, 404) if chance.random() < DEAD_SHARE else (LIVE, 200)
            (path,) = chance.choices(pages, cum_weights=_WEIGHTS[: len(pages)])
            ((_, agent, more),) = chance.choices(self.clients, shares)
            yield Visit(at, path, status, agent, more)


WITH_PEOPLE = Crawl(clients=(*CRAWLERS, (3, BROWSER, {})), per_minute=40, until=6 * HOUR_S)


def returning(status=200):
    """A third of the dead pages come back, each at its own time in the first three hours."""

    def status_of(visit):
        draw = zlib.crc32(visit.path.encode()) / 2**32
        is_back = "/dead-" in visit.path and draw < 1 / 3 and visit.at > draw * 9 * HOUR_S
        return status if is_back else usual_status(visit)

    return status_of


def refusing(is_refused, otherwise=usual_status):
    return lambda visit: 404 if is_refused(visit) else otherwise(visit)


def saying(name, value):
    return Crawl(status=returning(), headers=((name, value),))


CASES = {
    "nothing goes wrong": Crawl(),
    "dead pages come back, unseen": Crawl(status=returning()),
    "the same, with life_ms of an hour": Crawl(status=returning(), settings={"life_ms": "1h"}),
    "1. the app refuses one crawler": Crawl(
        status=refusing(lambda visit: visit.agent == AHREFS), clients=(*CRAWLERS, (0.2, AHREFS, {}))
    ),
    "1. it refuses one country's Googlebot": Crawl(
        status=refusing(lambda visit: "HTTP_X_COUNTRY" in visit.more),
        clients=(*CRAWLERS, (0.2, GOOGLEBOT, {"HTTP_X_COUNTRY": "AQ"})),
    ),
    "2. it refuses every HEAD": Crawl(
        status=refusing(lambda visit: visit.more["REQUEST_METHOD"] == "HEAD", returning())
    ),
    "2. it needs a tenant header": Crawl(
        status=refusing(lambda visit: "HTTP_X_TENANT" not in visit.more, returning()),
        clients=tuple((share, agent, {"HTTP_X_TENANT": "hats"}) for share, agent, _ in CRAWLERS),
    ),
    "3. people see the pages that are back": replace(
        WITH_PEOPLE,
        status=returning(),
        is_judged=lambda visit: visit.at >= 0 and visit.agent != BROWSER,
    ),
    "5. 404s say no-cache": saying("Cache-Control", "no-cache"),
    "5. 404s say s-maxage=600": saying("Cache-Control", "s-maxage=600"),
    "5. 404s say CDN-Cache-Control: no-store": saying("CDN-Cache-Control", "no-store"),
    "6. people get a shell, behind nginx": replace(
        WITH_PEOPLE,
        status=lambda visit: 200 if visit.agent == BROWSER else usual_status(visit),
        is_judged=lambda visit: visit.at >= 0 and visit.agent == BROWSER,
        behind_nginx=True,
    ),
    "7. dead pages are redirected": Crawl(status=returning(301)),
    "8. a live test asks for pages that are back": Crawl(
        status=returning(),
        clients=(*CRAWLERS, (0.2, LIVE_TEST, {})),
        is_judged=lambda visit: visit.at >= 0 and visit.agent == LIVE_TEST,
    ),
}
CRAWLS = {
    "fast": Crawl(per_minute=20, since=-2 * HOUR_S),
    "slow": Crawl(per_minute=1, since=-24 * HOUR_S, seeds=4),
}
SITEMAPS = {
    "sitemap": lambda outage_s: lambda at: LISTED,
    "emptied sitemap": lambda outage_s: lambda at: [] if -outage_s - HOUR_S < at < 0 else LISTED,
    "no sitemap": lambda outage_s: None,
}
PARTS_OF_THE_SITE = {"whole site": "/", "a tenth": "/section-3/"}


def bad_deploy(crawl, prefix, outage_s, sitemap):
    """It is fixed at time 0, and the hour after that is judged."""
    return replace(
        crawl,
        status=refusing(lambda visit: -outage_s <= visit.at < 0 and visit.path.startswith(prefix)),
        listed=sitemap(outage_s),
        since=crawl.since - outage_s,
        until=HOUR_S,
    )


def figures(counts):
    wrong = f"{counts['wrong']:,} ({counts['wrong'] / counts['found']:.1%})"
    saved = f"{counts['saved'] / counts['dead']:.0%}" if counts["dead"] else ""
    return f"{wrong:>15}{saved:>7}"


def table(title, cases):
    heading(title)
    print(f"{'':50}{'cache: wrong':>15}{'saved':>7}{'nginx: wrong':>15}{'saved':>7}  outages")
    for name, case in cases.items():
        ours, theirs = play(case), play_nginx(case)
        outages = ours["cache.breaker-opened"] / case.seeds
        print(f"{name:50}{figures(ours)}{figures(theirs)}{outages:9.2g}", flush=True)


def bad_deploys():
    choices = product(CRAWLS, PARTS_OF_THE_SITE, SITEMAPS, (5, 60, 300))
    return {
        f"4. {crawl}, {part}, {sitemap}, {minutes} min": bad_deploy(
            CRAWLS[crawl], PARTS_OF_THE_SITE[part], minutes * MINUTE_S, SITEMAPS[sitemap]
        )
        for crawl, part, sitemap, minutes in choices
        if (part, sitemap) != ("a tenth", "emptied sitemap")
    }


def no_bad_deploys():
    stale = set(LISTED[7::20])
    statuses = {
        "nothing goes wrong": usual_status,
        "5% of listed URLs are dead": refusing(lambda visit: visit.path in stale),
        "half is deleted, and stays listed": refusing(
            lambda visit: visit.at > 0 and visit.path < "/section-5/"
        ),
    }
    return {
        f"{crawl}, {name}": replace(CRAWLS[crawl], status=status, until=until)
        for crawl, until in (("fast", 6 * HOUR_S), ("slow", 48 * HOUR_S))
        for name, status in statuses.items()
    }


def wrong_answers(world):
    print(f"\nThe model of nginx agreed with nginx on all {check_against_nginx(world)} requests.")
    table("A simulated site: wrong answers to requests for live pages, and renders saved", CASES)
    redirected = CASES["7. dead pages are redirected"]
    dry = play(replace(redirected, settings={"dry_run": True}))
    print(f"A dry run of case 7 counts {dry['cache.would-serve-moved']:,} wrong answers.")
    table("The hour after a bad deploy is fixed", bad_deploys())
    table("What must not hold the breaker open", no_bad_deploys())
