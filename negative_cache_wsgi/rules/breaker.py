"""The breaker: while pages that should be alive turn 404 in bulk, no 404 is believed.

Each such page adds to a score once, and each live answer takes from it. So a few dead URLs in a
sitemap never add up, and a section that was really deleted soon has no more pages to add.

A small section that breaks looks just like a deleted one, until its pages come back. Those take
the score below 0, and a few of them close together make an outage in hindsight.
"""

from msgspec.structs import replace

from ..settings import DAY_MS, HOUR_MS, MINUTE_MS
from .entry import Breaker, Outage

# Five falls in a row open it. It stays open while more than a third of the answers are falls.
_FALL, _ALIVE, _OPENS_AT = 2, 1, 10
# It takes three pages that come back within 50 live answers.
_RETURN, _PROVEN_AT = -50, -100
# The first 404s of an outage may be for pages that nothing is known about.
_LOOK_BACK_MS = 10 * MINUTE_MS
_LAPSE_MS = HOUR_MS
_MAX_OUTAGES = 16


def is_open(breaker: Breaker, now: int) -> bool:
    return bool(breaker.outages) and now < breaker.outages[-1].until


def is_in_outage(breaker: Breaker, at: int) -> bool:
    for outage in reversed(breaker.outages):
        if at >= outage.since:
            return at < outage.until
    return False


def after_fall(breaker: Breaker, now: int) -> Breaker:
    """A page that is listed, or was just alive, has given its first 404."""
    score = max(0, _score(breaker, now))
    first_fall = breaker.first_fall if score else now
    score, outages = min(_OPENS_AT, score + _FALL), breaker.outages
    if score == _OPENS_AT or is_open(breaker, now):
        outages = _joined(outages, Outage(first_fall - _LOOK_BACK_MS, now + _LAPSE_MS))
    return Breaker(score, first_fall, now, outages)


def after_alive(breaker: Breaker, fell_at: int, now: int) -> Breaker:
    """A crawler has got a 2xx. `fell_at` is that page's."""
    score, outages = _score(breaker, now), breaker.outages
    if score == _ALIVE and is_open(breaker, now):
        outages = (*outages[:-1], replace(outages[-1], until=now + 1))
    for outage in outages if fell_at else ():
        if outage.since <= fell_at < outage.until > now - DAY_MS and not outage.proven:
            # It was no deletion. If the breaker has closed meanwhile, that was too early.
            outages = _joined(outages, Outage(outage.since, now + 1), proven=True)
            break
    breaker = breaker if outages is breaker.outages else replace(breaker, outages=outages)
    if now - fell_at < DAY_MS and not (is_open(breaker, now) or is_in_outage(breaker, fell_at)):
        return _after_return(breaker, min(0, score), fell_at, now)
    if not breaker.score:
        return breaker
    return replace(breaker, score=max(0, score - _ALIVE) if score > 0 else min(0, score + _ALIVE))


def has_looked_back(before: Breaker, after: Breaker) -> bool:
    """Whether pages that came back have made an outage in hindsight."""
    return before.score < _RETURN and after.score == 0 and after.outages != before.outages


def _after_return(breaker: Breaker, score: int, fell_at: int, now: int) -> Breaker:
    first_fall = min(breaker.first_fall, fell_at) if score else fell_at
    if score + _RETURN >= _PROVEN_AT:
        return Breaker(score + _RETURN, first_fall, now, breaker.outages)
    outage = Outage(first_fall - _LOOK_BACK_MS, now + 1)
    return Breaker(0, first_fall, now, _joined(breaker.outages, outage, proven=True))


def _score(breaker: Breaker, now: int) -> int:
    return breaker.score if now - breaker.last_fall < _LAPSE_MS else 0


def _joined(outages: tuple[Outage, ...], new: Outage, proven: bool = False) -> tuple[Outage, ...]:
    """Adds an outage that reaches to now, merged with those that it overlaps."""
    kept = [outage for outage in outages if outage.until < new.since]
    merged = [*outages[len(kept) :], new]
    kept.append(Outage(min(x.since for x in merged), max(x.until for x in merged), proven))
    if len(kept) > _MAX_OUTAGES:
        # Refusing what lies between the two oldest costs a render; forgetting one might be wrong.
        kept[:2] = [Outage(kept[0].since, kept[1].until, proven=True)]
    return tuple(kept)
