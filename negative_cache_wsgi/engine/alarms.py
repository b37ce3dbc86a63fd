"""What an operator should know about the whole site: for the log, check, explain and report."""

from collections.abc import Iterable
from typing import NamedTuple

from ..rules import blindness, breaker
from ..rules.entry import Blindness, Epoch

BREAKER_IS_OPEN = (
    "The breaker is open: pages that are listed, or were just alive, are giving 404 in bulk. "
    "No 404 is stored or confirmed until live pages answer again. Look at the last deploy."
)


class Alarm(NamedTuple):
    part: str
    message: str
    urgent: bool


def blindness_alarm(route: str, known: Blindness) -> str | None:
    if blindness.is_blind(known):
        return (
            f"Re-checks get 404 for live pages under {route}, so stale requests go to the origin. "
            "The app needs something from the server that is not text in the request."
        )
    if blindness.is_head_blind(known):
        return f"The origin gives HEAD a 404 for live pages under {route}, so re-checks use GET."
    return None


def alarms_in(epochs: Iterable[Epoch], now: int) -> list[Alarm]:
    alarms = set()
    for epoch in epochs:
        if breaker.is_open(epoch.breaker, now):
            alarms.add(Alarm("breaker", BREAKER_IS_OPEN, urgent=True))
        for route, known in epoch.blindness.items():
            if message := blindness_alarm(route, known):
                alarms.add(Alarm("re-checks", message, urgent=False))
    return sorted(alarms)
