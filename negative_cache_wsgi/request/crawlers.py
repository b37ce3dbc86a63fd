"""Tells crawlers from people, and desktop crawlers from mobile ones."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from ..settings import Settings

MAX_AGENT_LENGTH = 1024
UNNAMED = "other"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

# Apps, CDNs and the site's own renderer send these, and all of them need the origin's answer.
_NOT_CRAWLERS = {"http-library", "browser-automation"}
# Registry patterns that also match people: narrowed, or left out where that cannot be done.
_CORRECTIONS = {
    "Sonic": r"Sonic(/|SiteAuditor)",
    r"Fetch\/": r"^Fetch\/",
    "Viber": r"^Viber$",
    "Butterfly": r"Butterfly\/",
    r"AP3A\.240617\.008": None,
    "MetaIAB Facebook": None,
    "TSM-turingos": None,
}
_NAMES = {r"yandex\.com\/bots": "yandex", r"pinterest\.com\/bot": "pinterest"}
_MOBILE = re.compile(r"Mobi|Android|iPhone|iPad|iPod")
_GRAM = 4
_LITERAL_START = re.compile(rf"\^?([A-Za-z0-9 _-]{{{_GRAM}}})(?![?*{{])[^|]*")


class Crawler(Struct, frozen=True):
    name: str  # from the registry or the settings, never from the client
    mobile: bool
    excluded: bool
    discovers: bool


def _known_crawlers() -> Any:
    # Importing the package would read this file in the locale's encoding, which may be ASCII.
    package = find_spec("crawleruseragents")
    assert package and package.origin, "crawler-user-agents is not installed"
    return json.decode(Path(package.origin).with_name("crawler-user-agents.json").read_bytes())


class _Registry:
    """The known crawlers, indexed by how their patterns start so that few are tried."""

    def __init__(self) -> None:
        self._by_start: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self._unindexed: list[tuple[int, str]] = []
        for rank, known in enumerate(_known_crawlers()):
            pattern = _CORRECTIONS.get(known["pattern"], known["pattern"])
            if pattern and not _NOT_CRAWLERS.issuperset(known.get("tags") or ["untagged"]):
                start = _LITERAL_START.fullmatch(pattern)
                (self._by_start[start[1]] if start else self._unindexed).append((rank, pattern))

    def name_of(self, agent: str) -> str | None:
        grams = {agent[at : at + _GRAM] for at in range(len(agent))}
        likely = [known for gram in grams & self._by_start.keys() for known in self._by_start[gram]]
        for _, pattern in sorted(likely + self._unindexed):
            if _compiled(pattern).search(agent):
                return _NAMES.get(pattern) or _name_in(pattern)
        return None


_registry = cache(_Registry)
_compiled = cache(re.compile)


@cache
def _name_in(pattern: str) -> str:
    text = re.sub(r"\[\\s\\S\]\*|\\d|\(\^\| \)|\(\[\^-\]\|\$\)", " ", pattern)
    text = re.sub(r"\[(\w)\w*\]", r"\1", text)
    text = re.sub(r"\(([^|)]*)\|[^)]*\)", r"\1", text)
    return metric_name(text.partition("|")[0])


def metric_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-") or UNNAMED


def _first_named(names: Iterable[str], agent: str, known_as: str | None) -> str | None:
    agent = agent.lower()
    for name in names:
        if name.lower() in agent or (known_as or "").startswith(metric_name(name)):
            return metric_name(name)
    return None


class Crawlers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Callers cut the User-Agent to MAX_AGENT_LENGTH, which bounds this memo's bytes.
        self.identify = lru_cache(maxsize=4096)(self._identify)

    def _identify(self, agent: str) -> Crawler | None:
        if len(agent) >= MAX_AGENT_LENGTH:
            return None
        settings = self._settings
        known = _registry().name_of(agent)
        excluded = _first_named(settings.exclude_bots, agent, known)
        discovering = _first_named(settings.discovery_bots or (), agent, known)
        name = known or excluded or discovering or (UNNAMED if settings.all_clients else None)
        if name is None:
            return None
        return Crawler(
            name,
            mobile=not settings.device_independent and _MOBILE.search(agent) is not None,
            excluded=excluded is not None,
            discovers=settings.discovery_bots is None or discovering is not None,
        )
