"""The windows that a replay tries."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..errors import ReplayError
from ..report.units import duration
from ..settings import DAY_MS, HOUR_MS, MINUTE_MS, Settings

LONGEST_CAP_MS = 90 * DAY_MS

_FIXED_MS = (15 * MINUTE_MS, HOUR_MS, 2 * HOUR_MS, 4 * HOUR_MS, 12 * HOUR_MS, DAY_MS)
_CAPS_MS = (6 * HOUR_MS, DAY_MS, 7 * DAY_MS, 30 * DAY_MS)
_SLOW = Settings().fresh_growth
# For each first window. A long one is worth its risk only if crawlers are slow, as growth then is.
_GROWTHS = {HOUR_MS: (_SLOW, 0.25, 1.0, 3.0, 10.0), DAY_MS: (1.0, 3.0, 10.0)}

_Window = tuple[int, int | None, float]  # the first window, its cap, and its growth


class Choices(Struct, frozen=True):
    """What the operator has fixed. Raises ReplayError if that makes no window."""

    fresh: Sequence[int] = ()
    life: int | None = None
    max_fresh: int | None = None
    growth: float | None = None
    answer_unseen: bool = False

    def __post_init__(self) -> None:
        if self.life == 0 or self.max_fresh == 0:
            raise ReplayError("--life and --max-fresh must be longer than 0.")
        if self.growth is not None and not self.fresh:
            raise ReplayError("--growth goes with --fresh, as in --fresh 1h --growth 0.5.")
        longest = max(self.fresh, default=0)
        for option, bound in (("--max-fresh", self.max_fresh), ("--life", self.life)):
            if bound is not None and longest > bound:
                raise ReplayError(
                    f"--fresh {duration(longest)} is longer than {option} {duration(bound)}. "
                    "Shorten the one, or raise the other."
                )


def longest_cap(span_ms: int) -> int:
    """The longest that so much traffic can test, in whole days or hours."""
    half = min(LONGEST_CAP_MS, span_ms // 2)
    return half - half % (DAY_MS if half >= 7 * DAY_MS else HOUR_MS)


def windows_to_try(site: Settings, span_ms: int, choices: Choices) -> list[Settings]:
    """An armed cache's settings for each, without predictions."""
    life = choices.life or site.life_ms
    if choices.fresh:  # Only a life that was not given is raised to fit.
        tried = [(each, max(life, each[0])) for each in _chosen(site, choices)]
    elif choices.answer_unseen:
        first, cap = min(site.fresh_ms, life), choices.max_fresh or site.max_fresh_ms
        tried = [((min(first, cap or first), cap, site.fresh_growth), life)]
    else:
        tried = sorted(set(_swept(site, span_ms, choices)), key=_gentlest_first)
    armed = Settings(dry_run=False, statuses=site.statuses, audit_share=site.audit_share)
    return [
        replace(armed, fresh_ms=first, max_fresh_ms=cap, fresh_growth=growth, life_ms=life)
        for (first, cap, growth), life in tried
    ]


def predicting(window: Settings, site: Settings) -> Settings:
    """With `answer_unseen` where the site has it, or else on every cached route."""
    everywhere = tuple(replace(it, answer_unseen=it.negative_cache) for it in site.routes)
    is_set = any(route.answer_unseen for route in site.routes)
    return replace(window, routes=site.routes if is_set else everywhere)


def _chosen(site: Settings, choices: Choices) -> Iterator[_Window]:
    growth = site.fresh_growth if choices.growth is None else choices.growth
    for first in choices.fresh:
        cap = choices.max_fresh or (max(first, LONGEST_CAP_MS) if choices.growth else None)
        yield first, cap, growth


def _swept(site: Settings, span_ms: int, choices: Choices) -> Iterator[tuple[_Window, int]]:
    life = choices.life or site.life_ms
    top = choices.max_fresh or max(_CAPS_MS[0], longest_cap(span_ms))
    longest_first = min(top, choices.life or DAY_MS)
    windows: list[_Window] = [(min(first, longest_first), None, 0.0) for first in _FIXED_MS]
    windows += [
        (first, cap, growth)
        for usual, growths in _GROWTHS.items()
        for first in [min(usual, longest_first)]
        for growth in growths
        for cap in (*_CAPS_MS, top)
        if first < cap <= top
    ]
    for window in windows:
        first, _, growth = window
        # A life as long as the first window leaves no stale window.
        yield window, choices.life or first
        # A stale window ends with the life, which a window that grows fast soon passes.
        if first < life and growth <= _SLOW:
            yield window, life
    if site.fresh_ms <= life:
        cap = site.max_fresh_ms
        yield (site.fresh_ms, cap, site.fresh_growth if cap else 0.0), life


def _gentlest_first(tried: tuple[_Window, int]) -> tuple[float, ...]:
    (first, cap, growth), life = tried
    return cap or 0, first, growth, -life
