import re

import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from negative_cache_wsgi.request.crawlers import GOOGLEBOT, Crawlers
from negative_cache_wsgi.settings.loading import load_settings

from ..support.site import BINGBOT, BROWSER, GOOGLEBOT_MOBILE


def identify(agent, **settings):
    return Crawlers(load_settings(settings)).identify(agent)


@pytest.mark.parametrize(
    ("agent", "name", "mobile"),
    [
        (GOOGLEBOT, "googlebot", False),
        (GOOGLEBOT_MOBILE, "googlebot", True),
        ("Googlebot-Image/1.0", "googlebot-image", False),
        ("AdsBot-Google (+http://www.google.com/adsbot.html)", "adsbot-google", False),
        (BINGBOT + " evil:1|c\n", "bingbot", False),
        ("Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)", "yandex", False),
        ("Mozilla/5.0 (compatible; ClaudeBot/1.0)", "claudebot", False),
    ],
)
def test_a_crawler_has_a_name_and_a_device(agent, name, mobile):
    assert (identify(agent).name, identify(agent).mobile) == (name, mobile)


@pytest.mark.parametrize(
    "agent",
    [
        BROWSER,
        "Mozilla/5.0 (Linux; Android 15; Pixel Build/AP3A.240617.008) Chrome/130 Mobile Safari",
        "Mozilla/5.0 (Linux; Android 9; wv) Chrome/70 Safari/537.36 Viber/20.1",
        "Mozilla/5.0 (X11; Linux x86_64) HeadlessChrome/130.0 Safari/537.36",
        "okhttp/4.12.0",
        "curl/8.0",
    ],
)
def test_people_apps_and_renderers_are_not_crawlers(agent):
    assert identify(agent) is None


def test_every_search_engine_of_the_registry_is_found_under_a_safe_name():
    crawlers = Crawlers(load_settings({}))
    for known in CRAWLER_USER_AGENTS_DATA:
        for agent in known["instances"]:
            crawler = crawlers.identify(agent)
            assert crawler or "search-engine" not in known["tags"], agent
            assert crawler is None or re.fullmatch("[a-z0-9-]+", crawler.name), agent


@pytest.mark.parametrize(
    ("name", "agent", "excluded"),
    [
        ("GoogleBot", "Googlebot-News", True),
        ("googlebot", BINGBOT, False),
        ("googlebot-image", GOOGLEBOT, False),
        ("YandexBot", "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)", True),
        ("Acme Spider", "acme spider/1.0", True),
    ],
)
def test_an_excluded_name_covers_its_family_and_unknown_crawlers(name, agent, excluded):
    assert identify(agent, exclude_bots=[name]).excluded is excluded


def test_real_user_agents(shared_data):
    def found(name):
        agents = (shared_data / "agents" / name).read_text(encoding="utf-8").splitlines()
        return [identify(agent) is not None for agent in agents]

    assert not any(found("browsers.txt"))
    assert all(found("search-crawlers.txt"))
    # Two of them are in the list of browsers as well.
    assert found("other-crawlers.txt").count(False) <= 2
