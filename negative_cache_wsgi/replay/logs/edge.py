"""Whether a CDN or a caching proxy answered a request by itself."""

import re
from functools import lru_cache

from .formats import ANSWERED_AT_EDGE, ASKED_ANYWAY

_words = re.compile(r"[a-z]+").findall
# Without a field's name to go by, only a whole field in the spelling of nginx, Fastly or Varnish.
_STATUS = r"HIT(?:-[A-Z-]+)?|STALE|UPDATING|hit|synth"
_may_have_status = re.compile(r"HIT|STALE|UPDATING|hit|synth").search
_has_status = re.compile(rf'[ =:"\[](?:{_STATUS})(?![^\s,"\]])').search


@lru_cache(maxsize=256)
def answered_at_edge(cache_status: str) -> bool:
    """In a list such as "MISS, HIT", one tier that answered is enough."""
    words = _words(cache_status.lower())
    return not ANSWERED_AT_EDGE.isdisjoint(words) and ASKED_ANYWAY.isdisjoint(words)


def hit_among(fields: str) -> bool:
    """Of the fields that a site added to a combined line, each with a space before it."""
    return bool(_may_have_status(fields) and _has_status(fields))
