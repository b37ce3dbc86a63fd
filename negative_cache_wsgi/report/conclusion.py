"""The bar that `replay` and `report` both set for a window."""

import json
from typing import Any, Literal

from msgspec import Struct

from ..settings import HOUR_MS

MIN_HOURS = 24
MIN_SAVED = 300
SAVED_PER_WRONG = 100

RULE = (
    f"A window passes when, over at least {MIN_HOURS} hours, it saves at least {MIN_SAVED} origin "
    f"requests and gives at most 1 wrong answer for each {SAVED_PER_WRONG} that it saves."
)
TO_LOWER_THE_RISK = (
    "List pages in a sitemap or purge them as they come back, take the routes where they do "
    "out of the cache, or shorten 'fresh_ms' and 'life_ms'."
)

State = Literal["ready", "armed", "too-little-evidence", "too-risky", "not-ready"]


class Conclusion(Struct):
    state: State
    headline: str
    reason: str
    rule: str = RULE
    settings: dict[str, Any] = {}  # those that it recommends

    def to_paste(self) -> dict[str, str]:
        """The settings, by where they are to go."""
        items = self.settings.items()
        forms = {
            "In Python": "\n".join(_pair(*it, toml=False) + "," for it in items),
            "In TOML": "\n".join(_pair(*it, toml=True) for it in items),
        }
        return forms if items else {}


def _pair(name: str, value: Any, toml: bool) -> str:
    return (f"{name} = " if toml else f'"{name}": ') + _literal(value, toml)


def _literal(value: Any, toml: bool) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_pair(*it, toml) for it in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_literal(it, toml) for it in value) + "]"
    return "True" if value is True and not toml else json.dumps(value, ensure_ascii=False)


def too_little_evidence(reason: str) -> Conclusion:
    return Conclusion("too-little-evidence", "There is too little evidence.", reason)


def lacking_evidence(span_ms: int, saved: int) -> str | None:
    if span_ms < MIN_HOURS * HOUR_MS:
        return f"The traffic covers less than {MIN_HOURS} hours."
    if saved < MIN_SAVED:
        return f"The saving is {saved:,}, under the {MIN_SAVED} requests needed to judge the risk."
    return None


def risk(saved: int, wrong: int) -> float:
    """As a share of the most that passes."""
    return wrong * SAVED_PER_WRONG / max(1, saved)


def is_too_risky(saved: int, wrong: int) -> bool:
    return wrong * SAVED_PER_WRONG > saved
