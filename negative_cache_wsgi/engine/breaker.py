"""Keeps the breaker in every node's epoch, so that all workers and hosts share it."""

import contextlib
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..metrics.recorder import Metrics
from ..rules.breaker import after_alive, after_fall, has_looked_back, is_open
from ..rules.entry import Breaker
from ..stores.nodes import Nodes
from ..support.background import log
from .alarms import BREAKER_IS_OPEN

_LOOKED_BACK = (
    "Several pages that had just turned 404 are back, so no 404 since they fell is believed. "
    "A deploy may have broken part of the site."
)


class SharedBreaker(Struct):
    nodes: Nodes
    metrics: Metrics

    def fell(self, now: int) -> None:
        self._change(lambda breaker: after_fall(breaker, now), now)

    def alive(self, seen: Breaker, fell_at: int, now: int) -> None:
        """On a healthy site this changes nothing, and so costs no round trip."""
        if after_alive(seen, fell_at, now) is not seen:
            self._change(lambda breaker: after_alive(breaker, fell_at, now), now)

    def _change(self, change: Callable[[Breaker], Breaker], now: int) -> None:
        with contextlib.suppress(StoreError):
            epochs = self.nodes.amend(lambda epoch: replace(epoch, breaker=change(epoch.breaker)))
            was_open, now_open = (
                each.breaker.score and is_open(each.breaker, now) for each in epochs
            )
            if now_open and not was_open:
                log.warning(BREAKER_IS_OPEN)
                self.metrics.count(CACHE, "breaker-opened")
            elif was_open and not now_open:
                log.warning("The breaker has closed: live pages are answering again.")
                self.metrics.count(CACHE, "breaker-closed")
            elif has_looked_back(*(each.breaker for each in epochs)):
                log.warning(_LOOKED_BACK)
                self.metrics.count(CACHE, "breaker-opened")
                self.metrics.count(CACHE, "breaker-closed")
