"""Keeps the breaker in every node's epoch, so that all workers and hosts share it."""

import contextlib
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from ..errors import StoreError
from ..metrics.catalog import CACHE
from ..metrics.recorder import Metrics
from ..rules.breaker import Step, after_alive, after_fall, is_open
from ..rules.entry import Ban, Breaker
from ..stores.nodes import Node
from ..stores.records import Records
from ..support.background import log
from .alarms import BREAKER_IS_OPEN

_LOOKED_BACK = (
    "Several pages that had just turned 404 are back, so no page that died since is believed. "
    "A deploy may have broken part of the site."
)


class SharedBreaker(Struct):
    records: Records
    metrics: Metrics

    def fell(self, now: int) -> None:
        self._change(lambda breaker: after_fall(breaker, now), now)

    def alive(self, seen: Breaker, fell_at: int, now: int) -> None:
        """On a healthy site this changes nothing, and so costs no round trip."""
        if after_alive(seen, fell_at, now)[0] is not seen:
            self._change(lambda breaker: after_alive(breaker, fell_at, now), now)

    def _change(self, step: Callable[[Breaker], Step], now: int) -> None:
        changes = []
        for node in self.records.nodes.all:
            with contextlib.suppress(StoreError):
                changes.append(self._change_on(node, step))
        for before, after, ban in changes[:1]:
            was_open, now_open = is_open(before, now), is_open(after, now)
            if now_open and not was_open:
                log.warning(BREAKER_IS_OPEN)
                self.metrics.count(CACHE, "breaker-opened")
            elif was_open and not now_open:
                log.warning("The breaker has closed: live pages are answering again.")
                self.metrics.count(CACHE, "breaker-closed")
            elif ban and after.since != before.since:
                log.warning(_LOOKED_BACK)
                self.metrics.count(CACHE, "breaker-suspected")

    def _change_on(
        self, node: Node, step: Callable[[Breaker], Step]
    ) -> tuple[Breaker, Breaker, Ban | None]:
        before, after = node.amend(lambda epoch: replace(epoch, breaker=step(epoch.breaker)[0]))
        if ban := step(before.breaker)[1]:
            self.records.ban(ban, [node])
        return before.breaker, after.breaker, ban
