"""What a replay found."""

from msgspec import Struct, field
from msgspec.structs import replace

from ..report.conclusion import Conclusion
from ..report.document import Curve
from ..report.units import window
from ..settings import Settings
from .logs import Unreadable


class Policy(Struct):
    """A window, under the names of its settings, and what it came to."""

    fresh_ms: int
    max_fresh_ms: int | None
    fresh_growth: float
    life_ms: int
    saved: int = 0
    wrong: int = 0
    answer_unseen: bool = False
    predicted: int = 0  # these two are part of `saved` and of `wrong`
    predicted_wrong: int = 0
    estimated: bool = False  # from a sample of the pages

    @classmethod
    def of(cls, it: Settings) -> "Policy":
        growth = it.fresh_growth if it.max_fresh_ms else 0.0
        predicts = any(route.answer_unseen for route in it.routes)
        return cls(it.fresh_ms, it.max_fresh_ms, growth, it.life_ms, answer_unseen=predicts)

    def is_of(self, it: Settings) -> bool:
        own = Policy.of(it)
        return self.window == own.window and self.answer_unseen == own.answer_unseen

    def scaled(self, saved: float, wrong: float) -> "Policy":
        return replace(self, saved=round(self.saved * saved), wrong=round(self.wrong * wrong))

    def caution(self) -> tuple[float, ...]:
        """Sorts the fewest wrong answers first, then the shortest windows, with a stale one."""
        length = self.fresh_ms, self.longest_ms, self.fresh_growth
        return self.wrong, self.answer_unseen, *length, -self.life_ms

    @property
    def window(self) -> tuple[int, int | None, float, int]:
        return self.fresh_ms, self.max_fresh_ms, self.fresh_growth, self.life_ms

    @property
    def longest_ms(self) -> int:
        return self.max_fresh_ms or self.fresh_ms

    @property
    def name(self) -> str:
        name = window(self.fresh_ms, self.max_fresh_ms, self.fresh_growth)
        return name + " with answer_unseen" * self.answer_unseen


class CrawlerHabits(Struct):
    name: str
    dead_requests: int
    curve: Curve


class Comparison(Struct, kw_only=True):
    """The windows that were tried on some traffic, whether a log's or a dry run's."""

    first_ms: int
    last_ms: int
    dead_requests: int
    repeats: int
    policies: list[Policy]
    current: Policy | None  # the site's own window, if it was tried
    recommended: Policy | None
    conclusion: Conclusion = field(name="verdict")


class Result(Comparison, kw_only=True):
    """`replay --json`."""

    lines: int
    unreadable: int
    first_unreadable: Unreadable | None
    dead_urls: int
    returned_urls: int
    file_requests: int
    crawlers: list[CrawlerHabits]
    most_asked: dict[str, int]
    most_returned: dict[str, int]
    most_asked_files: dict[str, int]
    notes: list[str]
