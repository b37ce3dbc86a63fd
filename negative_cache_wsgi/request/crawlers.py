"""Tells crawlers from people and from those who ask about now, and desktop ones from mobile."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, json

from ..settings import Settings

MAX_AGENT_LENGTH = 1024
UNNAMED = "other"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

# Apps, CDNs and the site's own renderer send these, and all of them need the origin's answer.
_NOT_CRAWLERS = {"http-library", "browser-automation"}
# Registry patterns that match people in a way that no rule tells: narrowed, or left out.
_CORRECTIONS = {
    r"Fetch\/": r"^Fetch\/",
    r"AP3A\.240617\.008": None,
    "MetaIAB Facebook": None,
    "TSM-turingos": None,
}
# Clients that ask how a page is now. A link preview also remembers a 404 for days.
_TAGS_ABOUT_NOW = {"monitoring", "social-preview"}
# The registry tags these as previews, but they crawl in bulk.
_BULK = {r"meta-externalagent\/", "meta-webindexer", "TikTokSpider", "Linespider"}
_ASKS_ABOUT_NOW = re.compile(
    # Live tests, checks of ownership, certificate authorities and health checks.
    r"inspectiontool|testing.?tool|verif|validat|siteauth|yandex(webmaster|pagechecker)"
    r"|let.?s.?encrypt|zerossl|certbot|cert-manager|certificates|trust.services|\bdcv\b"
    r"|\bacme\.sh|-acme\b|acme.?(client|challenge)"
    r"|uptime|monitor(ing)?\b|health.?check|kube-probe|googlehc"
    # Previews and mail's image proxies that the registry lacks, or tags otherwise.
    r"|preview|unfurl|(image|img|mail).?proxy|cardyb|kakaotalk-scrap"
    # Assistants that fetch a page for a person. They share a tag with the bulk crawlers.
    r"|[a-z]-user\b|perplexityuser|claude-web|cohere-ai|duckassist|kagi-fetcher|deep-research"
    r"|google-?(notebooklm|agent|read-aloud|producer)"
)
_BROWSER = re.compile(r"Gecko|WebKit|MSIE|Opera|Android|iPhone|iPad|CFNetwork")
# Cubot makes phones.
_SAYS_ROBOT = re.compile(r"(?<!cu)bot|crawl|spider|compatible(?!; ?msie)|https?:|www\.|\w@\w")
_NAMES = {r"yandex\.com\/bots": "yandex"}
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


def _looks_like_a_person(agent: str) -> bool:
    return bool(_BROWSER.search(agent)) and not _SAYS_ROBOT.search(agent.lower())


class _Known(NamedTuple):
    rank: int
    pattern: str
    asks_about_now: bool
    poses_as_browser: bool


class _Registry:
    """The known crawlers, indexed by how their patterns start so that few are tried."""

    def __init__(self) -> None:
        self._by_start: dict[str, list[_Known]] = defaultdict(list)
        self._unindexed: list[_Known] = []
        for rank, listed in enumerate(_known_crawlers()):
            pattern = _CORRECTIONS.get(listed["pattern"], listed["pattern"])
            tags = listed.get("tags") or ["untagged"]
            if pattern and not _NOT_CRAWLERS.issuperset(tags):
                poses = any(map(_looks_like_a_person, listed["instances"]))
                about_now = not _TAGS_ABOUT_NOW.isdisjoint(tags) and pattern not in _BULK
                known = _Known(rank, pattern, about_now, poses)
                start = _LITERAL_START.fullmatch(pattern)
                (self._by_start[start[1]] if start else self._unindexed).append(known)

    def matching(self, agent: str) -> list[_Known]:
        grams = {agent[at : at + _GRAM] for at in range(len(agent))}
        likely = [known for gram in grams & self._by_start.keys() for known in self._by_start[gram]]
        return sorted(
            known for known in likely + self._unindexed if _compiled(known.pattern).search(agent)
        )


_registry = cache(_Registry)
_compiled = cache(re.compile)


@cache
def _name_in(pattern: str) -> str:
    if pattern in _NAMES:
        return _NAMES[pattern]
    text = re.sub(r"\[\\s\\S\]\*|\\d|\(\^\| \)|\(\[\^-\]\|\$\)", " ", pattern)
    text = re.sub(r"\[(\w)\w*\]", r"\1", text)
    text = re.sub(r"\(([^|)]*)\|[^)]*\)", r"\1", text)
    return metric_name(text.partition("|")[0])


def metric_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-") or UNNAMED


@lru_cache(maxsize=64)
def agent_named(name: str) -> str | None:
    """A User-Agent of the crawler that the counts call so, with or without a last "bot"."""
    agents = {_name_in(it["pattern"]): it["instances"] for it in reversed(_known_crawlers())}
    wanted = metric_name(name)
    for each in (wanted, wanted.removesuffix("bot"), f"{wanted}bot"):
        if agents.get(each):
            return str(agents[each][0])
    return None


def _first_named(names: Iterable[str], agent: str, known_as: str | None) -> str | None:
    agent = agent.lower()
    for name in names:
        if name.lower() in agent or (known_as or "").startswith(metric_name(name)):
            return metric_name(name)
    return None


def _crawler_among(matches: list[_Known], agent: str) -> str | None:
    """A phone, browser or app may share a crawler's name, as SogouMobileBrowser does.

    So in a browser's User-Agent, a name counts only if that crawler is known to send one.
    """
    if _looks_like_a_person(agent):
        matches = [known for known in matches if known.poses_as_browser]
    return _name_in(matches[0].pattern) if matches else None


class Crawlers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # AdsBot, Storebot and the rest lack "Googlebot" in their names, but not "Google".
        self._excludes_google = "googlebot" in map(metric_name, settings.exclude_bots)
        # Callers cut the User-Agent to MAX_AGENT_LENGTH, which bounds this memo's bytes.
        self.identify = lru_cache(maxsize=4096)(self._identify)

    def _identify(self, agent: str) -> Crawler | None:
        if len(agent) >= MAX_AGENT_LENGTH:
            return None
        settings = self._settings
        matches, lowered = _registry().matching(agent), agent.lower()
        if _ASKS_ABOUT_NOW.search(lowered) or any(known.asks_about_now for known in matches):
            return None
        known = _crawler_among(matches, agent)
        excluded = _first_named(settings.exclude_bots, agent, known)
        discovering = _first_named(settings.discovery_bots or (), agent, known)
        name = known if matches else excluded or discovering
        name = name or (UNNAMED if settings.all_clients else None)
        if name is None:
            return None
        return Crawler(
            name,
            mobile=not settings.device_independent and _MOBILE.search(agent) is not None,
            excluded=excluded is not None or (self._excludes_google and "google" in lowered),
            discovers=settings.discovery_bots is None or discovering is not None,
        )
