"""Replay's advice on two SIMULATED shops, and what an armed cache makes of it."""

from collections import Counter
from pathlib import Path

from negative_cache_wsgi.replay.advice import recommend
from negative_cache_wsgi.replay.candidates import Choices
from negative_cache_wsgi.replay.result import Result
from negative_cache_wsgi.replay.run import replay_logs
from negative_cache_wsgi.replay.site import site_settings
from negative_cache_wsgi.report.units import duration, percent

from .simulated_logs import write_requests
from .simulated_sites import fast_shop, slow_shop
from .simulator import HOUR_S, Case, Visit, play
from .timing import heading


def replayed(requests: list[Visit], log: Path) -> Result:
    write_requests(log, requests)
    return replay_logs([str(log)], site_settings(None), Choices(), pages_only=True)


def armed(requests: list[Visit], settings: dict, work_every_s: int = 6 * HOUR_S) -> Counter:
    return play(
        Case(lambda seed: requests, settings=settings, work_every_s=work_every_s, workers=1)
    )


def savings(world):
    for name, traffic in (("fast", fast_shop), ("slow", slow_shop)):
        _advise(name, list(traffic(seed=0)), world.folder / "access.log")


def _advise(name, requests, log):
    result = replayed(requests, log)
    heading(
        f"The simulated {name} shop: {result.dead_requests:,} requests for "
        f"{result.dead_urls:,} dead pages, of which {result.returned_urls:,} came back"
    )

    def show(what, saved, wrong):
        share = percent(saved, result.dead_requests)
        print(f"{what:84}{saved:9,}{share:>7}{wrong:7,}{1000 * wrong / saved:11.2f}", flush=True)

    def show_policy(what, it):
        sampled = " (estimated)" * it.estimated
        show(f"{what}: {it.name}, life {duration(it.life_ms)}{sampled}", it.saved, it.wrong)

    print(f"{'':84}{'saved':>9}{'':7}{'wrong':>7}{'per 1,000':>11}")
    show_policy("the default", result.current)
    windows = [it for it in result.policies if not it.answer_unseen]
    alone, _ = recommend(site_settings(None), windows, result.last_ms - result.first_ms)
    show_policy("without predictions", alone)
    show("every repeat", result.repeats, 0)
    show_policy("recommended", result.recommended)
    counts = armed(requests, result.conclusion.settings)
    show("an armed cache with the recommendation", counts["spared"], counts["wrong"])
