"""Cuts a page's requests into stretches in which little happens, once for all windows."""

from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from ..rules.entry import MAX_ENTRIES, Epoch
from ..rules.history import is_found
from .asks import Ask
from .outages import Outages

# "dead": plain GETs by crawlers that may be answered, which all get a dead status, in no outage.
# "found": anybody's 2xx and 3xx.
Sort = Literal["dead", "found", "mixed"]


class Stretch(NamedTuple):
    sort: Sort
    epoch: Epoch
    asks: list[Ask]


def stretches(asks: list[Ask], statuses: tuple[int, ...], outages: Outages) -> Iterator[Stretch]:
    """Leaves out the errors that people got, which change nothing."""

    def sort_of(ask: Ask) -> Sort:
        if ask.status not in statuses:
            return "found" if is_found(ask.status) else "mixed"
        is_plain = ask.method == "GET" and not ask.altered
        return "dead" if is_plain and ask.crawler and not ask.crawler.excluded else "mixed"

    asks = [ask for ask in asks if ask.crawler or is_found(ask.status)]
    variants = {(ask.crawler.mobile, ask.carrier, ask.altered) for ask in asks if ask.crawler}
    # Entries that push each other out of the record cannot be followed one by one.
    is_crowded = len(variants) > MAX_ENTRIES
    for (epoch, in_outage), together in outages.periods(asks):
        for sort, some in groupby(together, sort_of):
            yield Stretch("mixed" if in_outage or is_crowded else sort, epoch, list(some))
