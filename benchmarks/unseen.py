"""What `answer_unseen` and `exists` save and risk on SIMULATED sites, beside nginx's rules."""

from dataclasses import replace
from functools import partial

from . import simulated_sites as sites
from .simulator import DAY_S, HOUR_S, ROUTE, Case, play, play_nginx, saving, wrong_per_1000
from .timing import heading

# An hour plus the time dead, up to 90 days.
GROWING = {"fresh_growth": 1, "max_fresh_ms": "90d"}
UNSEEN = {**GROWING, "routes": [{**ROUTE, "answer_unseen": True}]}
BORN_AT = 14 * DAY_S

site = partial(Case, settings=GROWING, workers=2, work_every_s=6 * HOUR_S)
SHOP = site(sites.slow_shop, listed=lambda at: sites.TOP_PAGES, walk_every_s=sites.YEAR_S)
SITES = {
    "the slow shop": SHOP,
    "a news site, 20 articles a day": site(sites.news_site),
    "the same, an article in ten days": site(partial(sites.news_site, born_a_day=0.1), seeds=3),
    "the week after a barren section gets 1,000 pages": site(
        partial(sites.barren_section, born_at=BORN_AT),
        is_judged=lambda visit: visit.at >= BORN_AT,
        seeds=40,
    ),
}
CONTENDERS = {
    "nginx, an hour": play_nginx,
    "nginx, 90 days": partial(play_nginx, valid_s=90 * DAY_S),
    "the growing window": play,
    "with answer_unseen": lambda case: play(replace(case, settings=UNSEEN)),
    "and a right exists": lambda case: play(replace(case, settings=UNSEEN, has_exists=True)),
}


def unseen(world):
    for name, case in SITES.items():
        heading(f"Simulated: {name}" + f", the mean of {case.seeds} seeds" * (case.seeds > 1))
        print(f"{'':22}{'dead requests':>15}{'saved':>8}{'wrong':>9}{'per 1,000 saved':>17}")
        for contender, play_it in CONTENDERS.items():
            counts = play_it(case)
            dead, wrong = counts["dead"] / case.seeds, counts["wrong"] / case.seeds
            figures = f"{dead:15,.0f}{saving(counts):>8}{wrong:9,.4g}{wrong_per_1000(counts):>17}"
            print(f"{contender:22}{figures}", flush=True)
