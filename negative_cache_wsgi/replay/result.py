"""What a replay found. A Result is `replay --json`."""

from msgspec import Struct, field

from ..report.conclusion import Conclusion
from ..report.curve import Curve
from .logs import Unreadable


class Policy(Struct):
    fresh_ms: int
    max_fresh_ms: int | None
    life_ms: int
    saved: int
    wrong: int


class CrawlerHabits(Struct):
    name: str
    dead_requests: int
    curve: Curve


class Result(Struct, kw_only=True):
    lines: int
    unreadable: int
    first_unreadable: Unreadable | None
    first_ms: int
    last_ms: int
    dead_requests: int
    dead_urls: int
    returned_urls: int
    policies: list[Policy]
    recommended: Policy | None
    conclusion: Conclusion = field(name="verdict")
    crawlers: list[CrawlerHabits]
    most_asked: dict[str, int]
    most_returned: dict[str, int]
    notes: list[str]
