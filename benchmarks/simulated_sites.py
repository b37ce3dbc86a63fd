"""The crawlers' traffic of SIMULATED sites. Each is a function of a seed, and gives visits."""

import math
import random
from itertools import accumulate, count, takewhile

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from tests.support.site import BINGBOT

from .simulator import DAY_S, HOUR_S, MINUTE_S, Visit, in_order
from .workload import slug

MONTH_S, YEAR_S, SHOP_SPAN_S = 30 * DAY_S, 365 * DAY_S, 730 * DAY_S
REASK_S = 55 * MINUTE_S

# From a real shop's log of 208,074 requests for 83,100 dead pages.
SHOP_PAGES, SHOP_SEGMENTS, SHOP_RETURNS = 83_100, 6_800, 15
GAP_DECILES_H = (0.5, 11, 47, 98, 174, 412, 626, 1272, 2304, 3873, 6000)  # the two ends are guesses
CRAWLER_SHARES = {BINGBOT: 69, GOOGLEBOT: 20, "Mozilla/5.0 (compatible; AhrefsBot/7.0)": 11}
MOBILE_SHARE = 0.24
JUNK_SHARES = {"/{name}": 66, "/s{segment}/{name}": 30, "/?q={name}": 3, "/products/{name}": 1}
TOP_PAGES = ["/", *(f"/page-{number}" for number in range(12))]


def fast_shop(seed, pages=2000, returning=0.2):
    """Pages die at an even rate for a month, one crawler asks for each about every 55 minutes,
    and some come back after a log-uniform time of 1 hour to 14 days.
    """
    rng = random.Random(seed)

    def page(number):
        at, dead_for = rng.uniform(0, MONTH_S), _log_uniform(rng, HOUR_S, 14 * DAY_S)
        back_at = at + dead_for if rng.random() < returning else math.inf
        while at < MONTH_S:
            yield Visit(int(at), f"/products/{number}", 404 if at < back_at else 200, GOOGLEBOT)
            at += rng.expovariate(1 / REASK_S)

    return in_order(*map(page, range(pages)))


def junk_urls(seed, pages=SHOP_PAGES, returning=SHOP_RETURNS / SHOP_PAGES):
    """Two years of dead URLs, as a spam hack leaves them, of which a few come alive."""
    rng = random.Random(seed)

    def junk(number):
        (shape,) = rng.choices(list(JUNK_SHARES), list(JUNK_SHARES.values()))
        path = shape.format(name=slug(number), segment=rng.randrange(SHOP_SEGMENTS))
        times, dead_for = _slow_asks(rng), math.inf
        if rng.random() < returning:
            # Of fifteen real returns, two took minutes and the rest 28 to 107 days.
            dead_for = 600 if rng.random() < 2 / 15 else rng.uniform(28, 107) * DAY_S
            times.append(max(times[-1], dead_for) + _slow_gap(rng))
        start = rng.uniform(0, max(0, SHOP_SPAN_S - times[-1]))
        return _visits(rng, path, start, times, dead_for)

    return _until(SHOP_SPAN_S, *map(junk, range(pages)))


def slow_shop(seed):
    """The junk, 13 live top-level pages, and each day a new product and a page like "/?p=7"."""
    rng, days = random.Random(f"live {seed}"), range(SHOP_SPAN_S // DAY_S)
    return _until(
        SHOP_SPAN_S,
        junk_urls(seed),
        *(_visits(rng, path, 0, _asks_every(rng, 7 * DAY_S, SHOP_SPAN_S)) for path in TOP_PAGES),
        *(
            _visits(rng, path, (day + rng.random()) * DAY_S, _slow_asks(rng))
            for day in days
            for path in (f"/products/new-{day}", f"/?p={day}")
        ),
    )


def news_site(seed, born_a_day=20, days=90, junk_a_day=100):
    """Articles that nobody lists, purges or visits, among junk that is crawled like the shop's.

    One in fifty is first asked for up to an hour before it is published.
    """
    rng, span_s = random.Random(seed), days * DAY_S

    def article(number):
        early_s = rng.uniform(0, HOUR_S) * (rng.random() < 0.02)
        return _visits(rng, f"/news/a-{number}", rng.uniform(0, span_s), _eager_asks(rng), early_s)

    articles = map(article, range(round(born_a_day * days)))
    return _until(span_s, *_junk(rng, "/news/", junk_a_day * days, span_s), *articles)


def barren_section(seed, born_at, junk_a_day=50, born=1000):
    """Only junk, until that many unlisted pages come at once. Crawlers find them within a day."""
    rng, span_s = random.Random(seed), born_at + 7 * DAY_S
    pages = (
        _visits(rng, f"/old/new-{number}", born_at + rng.uniform(0, DAY_S), _slow_asks(rng))
        for number in range(born)
    )
    return _until(span_s, *_junk(rng, "/old/", junk_a_day * span_s // DAY_S, span_s), *pages)


def weekly_crawl(seed, span_s=YEAR_S, pages=150):
    """One crawler asks for each page every 5 to 9 days. Half are dead, and half die at some time.

    One in ten comes back, unlisted and unseen, after 28 to 107 days.
    """
    rng = random.Random(seed)

    def page(number):
        dies_at = rng.uniform(0, span_s) * (number % 2)
        back_at = dies_at + rng.uniform(28, 107) * DAY_S if rng.random() < 0.1 else math.inf
        at = rng.uniform(0, 7 * DAY_S)
        while at < span_s:
            status = 404 if dies_at <= at < back_at else 200
            yield Visit(int(at), f"/products/{slug(number)}", status, GOOGLEBOT)
            at += rng.uniform(5, 9) * DAY_S

    return in_order(*map(page, range(pages)))


def churn(seed, span_s, together, a_day=10, gone_s=5 * HOUR_S):
    """Products that are gone for some hours. Each is crawled hourly, from before until after."""
    rng = random.Random(seed)

    def product(number):
        goes_at = number // a_day * DAY_S + (0 if together else rng.uniform(0, DAY_S))
        for after in _asks_every(rng, HOUR_S, 2 * gone_s):
            status = 404 if 0 <= (since := after - gone_s / 2) < gone_s else 200
            yield Visit(int(goes_at + since), f"/products/stock-{number}", status, GOOGLEBOT)

    return _until(span_s, *map(product, range(a_day * span_s // DAY_S)))


def _junk(rng, section, pages, span_s):
    for number in range(pages):
        start = rng.uniform(0, span_s)
        yield _visits(rng, section + slug(number), start, _slow_asks(rng), math.inf)


def _visits(rng, path, start, times, dead_for=0):
    """The shop's figures do not say how crawlers share a page. Here each page has a usual crawler
    and device, and one request in five comes from any.
    """

    def agent():
        (name,) = rng.choices(list(CRAWLER_SHARES), list(CRAWLER_SHARES.values()))
        return name + " Mobile" * (rng.random() < MOBILE_SHARE)

    usual = agent()
    return [
        Visit(
            int(start + after),
            path,
            404 if after < dead_for else 200,
            agent() if rng.random() < 0.2 else usual,
        )
        for after in times
    ]


def _slow_asks(rng):
    """Half the pages are asked for once, and nine in ten at most 5 times."""
    many = 6 + int(rng.expovariate(1 / 3.5))
    (asks,) = rng.choices((1, 2, 3, 4, 5, many), (50, 19, 11, 6, 4, 10))
    return list(accumulate((_slow_gap(rng) for _ in range(asks - 1)), initial=0.0))


def _slow_gap(rng):
    decile = rng.randrange(10)
    return HOUR_S * _log_uniform(rng, *GAP_DECILES_H[decile : decile + 2])


def _eager_asks(rng):
    return list(accumulate((_log_uniform(rng, MINUTE_S, DAY_S) for _ in range(3)), initial=0.0))


def _asks_every(rng, mean_s, span_s):
    times = accumulate(rng.expovariate(1 / mean_s) for _ in count())
    return list(takewhile(lambda at: at < span_s, times))


def _log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _until(span_s, *pages):
    return (visit for visit in in_order(*pages) if 0 <= visit.at < span_s)
