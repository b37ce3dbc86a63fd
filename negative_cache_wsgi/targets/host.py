"""What rendering and the worker use of the cache that they are given."""

from collections.abc import Callable
from typing import Protocol

from ..metrics.recorder import Metrics
from ..request.origin import AskOrigin
from ..request.page import Pages
from ..settings import Settings
from ..sitemaps.walker import Walker
from .registry import Targets


class HostRuntime(Protocol):
    pages: Pages
    walker: Walker
    ask_origin: AskOrigin
    now: Callable[[], int]

    def start(self, walk: bool) -> None: ...


class Host(Protocol):
    settings: Settings
    targets: Targets

    @property
    def metrics(self) -> Metrics: ...

    @property
    def runtime(self) -> HostRuntime: ...
