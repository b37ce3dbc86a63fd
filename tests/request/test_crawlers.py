import re

import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from negative_cache_wsgi.request.crawlers import GOOGLEBOT, Crawlers
from negative_cache_wsgi.settings.loading import load_settings

from ..support.site import BINGBOT, BROWSER, GOOGLEBOT_MOBILE

PHONE = "Mozilla/5.0 (Linux; Android 9; {}) AppleWebKit/537.36 Chrome/99 Mobile Safari/537.36 {}"
GOOGLES_OTHERS = [
    "AdsBot-Google (+http://www.google.com/adsbot.html)",
    PHONE.format("Nexus 5X", "(compatible; AdsBot-Google-Mobile)"),
    PHONE.format("Pixel 2; Storebot-Google/1.0", ""),
    "Mediapartners-Google",
    "GoogleOther",
]
SEARCH_ENGINES_ASKING_ABOUT_NOW = re.compile(
    "InspectionTool|Testing-Tool|Site-Verification|Certificates-Bridge"
    "|YandexWebmaster|YandexPagechecker|Perplexity-?User|DuckAssistBot|Gemini-Deep-Research"
    "|Google-Read-Aloud|GoogleProducer|StartpagePrivateImageProxy"
)
BULK_AMONG_PREVIEWS = re.compile("meta-externalagent|meta-webindexer|TikTokSpider|Linespider")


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


@pytest.mark.parametrize(
    ("model", "app"),
    [
        ("SM-G960F", "SogouMSE,SogouMobileBrowser/5.28"),
        ("CUBOT X19", "SogouMobileBrowser/5.28"),
        ("Fever_Plus Build/MRA58K", ""),
        ("HTC Butterfly s", ""),
        ("ViewSonic V500", ""),
        ("Pixel 8", "Feedly/90.0"),
    ],
)
def test_a_phone_or_an_app_that_shares_a_crawlers_name_is_a_person(model, app):
    agent = PHONE.format(model, app)

    assert identify(agent) is None
    assert identify(agent, discovery_bots=["sogou", "fever"]) is None
    assert identify(agent, all_clients=True).name == "other"


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("Sogou web spider/4.0(+http://www.sogou.com/docs/help/webmasters.htm#07)", "sogou"),
        (PHONE.format("SM-G960F", "(compatible; Sogou web spider/4.0)"), "sogou"),
        ("Feedly/1.0", "feedly"),
    ],
)
def test_the_crawlers_of_those_names_are_still_found(agent, name):
    assert identify(agent).name == name


@pytest.mark.parametrize(
    "agent",
    [
        "Mozilla/5.0 (compatible; Google-InspectionTool/1.0;)",
        "Mozilla/5.0 (compatible; Google-Site-Verification/1.0)",
        "Mozilla/5.0 (compatible; YandexWebmaster/2.0; +http://yandex.com/bots)",
        "BingSiteAuth/1.0",
        "Mozilla/5.0 (compatible; Let's Encrypt validation server; +https://www.letsencrypt.org)",
        "cert-manager-challenges/v1.14.4 (linux/amd64)",
        "Sectigo DCV",
        "Mozilla/5.0+(compatible; UptimeRobot/2.0; http://www.uptimerobot.com/)",
        "Pingdom.com_bot_version_1.4_(http://www.pingdom.com/)",
        f"{BROWSER} StatusCake",
        "ELB-HealthChecker/2.0",
        "kube-probe/1.30",
        "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)",
        "WhatsApp/2.24.1 A",
        "facebookexternalhit/1.1 Facebot Twitterbot/1.0",
        "meta-externalfetcher/1.1",
        "LinkedInBot/1.0 (compatible; Mozilla/5.0)",
        "Mozilla/5.0 (compatible; Bluesky Cardyb/1.1)",
        "Mozilla/5.0 (compatible; ChatGPT-User/1.0; +https://openai.com/bot)",
        "Claude-User/1.0",
        "Mozilla/5.0 (compatible; Perplexity-User/1.0)",
        "Unheard-Of-User/1.0",
        f"{BROWSER} (via ggpht.com GoogleImageProxy)",
        "YahooMailProxy; https://help.yahoo.com/",
    ],
)
@pytest.mark.parametrize("posing", ["{}", f"{GOOGLEBOT} {{}}"])
def test_a_client_that_asks_about_now_is_never_a_crawler(agent, posing):
    for settings in ({}, {"all_clients": True}, {"discovery_bots": [agent]}):
        assert identify(posing.format(agent), **settings) is None


@pytest.mark.parametrize(
    "name",
    [
        *("GPTBot", "OAI-SearchBot", "ClaudeBot", "Claude-SearchBot", "PerplexityBot", "Amazonbot"),
        *("meta-externalagent", "meta-webindexer", "FacebookBot", "TikTokSpider", "Linespider"),
    ],
)
def test_the_bulk_crawlers_of_previews_and_assistants_companies_are_crawlers(name):
    assert identify(f"Mozilla/5.0 (compatible; {name}/1.1)").name == name.lower()


def test_every_search_engine_of_the_registry_is_found_under_a_safe_name():
    crawlers = Crawlers(load_settings({}))
    for known in CRAWLER_USER_AGENTS_DATA:
        for agent in known["instances"]:
            crawler = crawlers.identify(agent)
            if "search-engine" in known["tags"]:
                assert bool(crawler) != bool(SEARCH_ENGINES_ASKING_ABOUT_NOW.search(agent)), agent
            assert crawler is None or "monitoring" not in known["tags"], agent
            if "social-preview" in known["tags"]:
                assert bool(crawler) == bool(BULK_AMONG_PREVIEWS.search(agent)), agent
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


@pytest.mark.parametrize("agent", [*GOOGLES_OTHERS, GOOGLEBOT_MOBILE])
def test_excluding_googlebot_excludes_all_of_googles_crawlers(agent):
    assert identify(agent, exclude_bots=["Googlebot"]).excluded
    assert not identify(agent, exclude_bots=["bingbot", "googlebot-news"]).excluded


def test_excluding_googlebot_makes_no_crawler_of_a_google_phone():
    assert identify(PHONE.format("Google Pixel 8", ""), exclude_bots=["googlebot"]) is None


@pytest.mark.parametrize("folder", ["agents", "more/agents"])
def test_real_user_agents(shared_data, folder):
    crawlers = Crawlers(load_settings({}))

    def those(name, identified):
        agents = (shared_data / folder / name).read_text(encoding="utf-8").splitlines()
        return [agent for agent in agents if bool(crawlers.identify(agent)) is identified]

    previews = [
        known["pattern"] for known in CRAWLER_USER_AGENTS_DATA if "social-preview" in known["tags"]
    ]
    checks = (
        "Validator",
        "Verification",
        "Server Monitor",
        "page-preview",
        "Image Proxy",
        "imgproxy",
    )
    assistants = "-User", "Claude-Web", "cohere-ai", "NotebookLM", "kagi-fetcher"
    # The list of browsers has a robot in it, and the list of crawlers a browser.
    about_now = re.compile("|".join([*previews, *checks, *assistants, "TSM-turingos"]))
    assert all("Miniature.io" in agent for agent in those("browsers.txt", True))
    assert all(map(SEARCH_ENGINES_ASKING_ABOUT_NOW.search, those("search-crawlers.txt", False)))
    assert [
        agent for agent in those("other-crawlers.txt", False) if not about_now.search(agent)
    ] == []
    assert not any(map(re.compile("-User/").search, those("other-crawlers.txt", True)))
