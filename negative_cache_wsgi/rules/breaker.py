"""The breaker: while pages that should be alive turn 404 in bulk, no 404 is believed.

Each such page adds to a score once, and each live answer takes from it. So a few dead URLs in a
sitemap never add up, and a section that was really deleted soon has no more pages to add.

A small section that breaks looks just like a deleted one, until its pages come back. Those take
the score below 0, and a few of them close together raise a suspicion. Ordinary churn does that
too, so a suspicion refuses only the entries of pages that have just died.
"""

from msgspec.structs import replace

from ..settings import DAY_MS, HOUR_MS, MINUTE_MS
from .entry import Ban, Breaker

# Five falls in a row open it. It stays open while more than a third of the answers are falls.
_FALL, _ALIVE, _OPENS_AT = 2, 1, 10
# It takes three pages that come back within 50 live answers.
_RETURN, _PROVEN_AT = -50, -100
# The first 404s of an outage may be for pages that nothing is known about.
_LOOK_BACK_MS = 10 * MINUTE_MS
_LAPSE_MS = HOUR_MS

# The new state, and the ban that goes with it.
Step = tuple[Breaker, Ban | None]


def is_open(breaker: Breaker, now: int) -> bool:
    return breaker.since <= now < breaker.until


def after_fall(breaker: Breaker, now: int) -> Step:
    """A page that is listed, or was just alive, has given its first 404."""
    score = max(0, _score(breaker, now))
    first_fall = breaker.first_fall if score else now
    score = min(_OPENS_AT, score + _FALL)
    breaker = replace(breaker, score=score, first_fall=first_fall, last_fall=now)
    if is_open(breaker, now):
        return replace(breaker, until=now + _LAPSE_MS, proven=False), None
    if score < _OPENS_AT:
        return breaker, None
    since = first_fall - _LOOK_BACK_MS
    return Breaker(score, first_fall, now, since, now + _LAPSE_MS), Ban("outage", now, since)


def after_alive(breaker: Breaker, fell_at: int, now: int) -> Step:
    """A crawler has got a 2xx. `fell_at` is that page's."""
    score, ban, was_open = _score(breaker, now), None, is_open(breaker, now)
    fell_in_outage = fell_at > 0 and breaker.since <= fell_at <= breaker.until
    if fell_in_outage and now - breaker.until < DAY_MS and not breaker.proven:
        # It was no deletion. If the breaker has closed meanwhile, that was too early.
        breaker = replace(breaker, until=max(breaker.until, now), proven=True)
        ban = Ban("suspicion", now, breaker.since)
    elif now - fell_at < DAY_MS and not (was_open or fell_in_outage):
        return _after_return(breaker, min(0, score), fell_at, now)
    if score == _ALIVE and was_open:
        breaker = replace(breaker, until=now)
    if breaker.score:
        score = max(0, score - _ALIVE) if score > 0 else min(0, score + _ALIVE)
        breaker = replace(breaker, score=score)
    return breaker, ban


def _after_return(breaker: Breaker, score: int, fell_at: int, now: int) -> Step:
    first_fall = min(breaker.first_fall, fell_at) if score else fell_at
    if score + _RETURN >= _PROVEN_AT:
        return replace(breaker, score=score + _RETURN, first_fall=first_fall, last_fall=now), None
    since = first_fall - _LOOK_BACK_MS
    return Breaker(0, first_fall, now, since, now, proven=True), Ban("suspicion", now, since)


def _score(breaker: Breaker, now: int) -> int:
    return breaker.score if now - breaker.last_fall < _LAPSE_MS else 0
