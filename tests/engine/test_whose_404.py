"""A 404 that the origin gave one client is not passed off as everybody's."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ..support.site import BINGBOT, GOOGLEBOT, GOOGLEBOT_MOBILE, SHOP

AHREFS = "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)"
IGNORING = [{"prefix": "/", "negative_cache": True, "ignore_params": ["utm_*"]}]


def wrong_answers_in_three_days(site, refused, other):
    """The client that the app refuses always asks just before Googlebot does."""
    site.origin.answers_by(lambda environ: 404 if refused(environ) else 200)
    wrong = []
    for half_hour in range(144):
        site.crawl("/hat", **other)
        if site.crawl("/hat").status == 404:
            wrong.append(half_hour)
        site.clock.advance(minutes=30)
    return wrong


def test_an_app_that_refuses_one_crawler_misleads_the_others_for_an_hour_at_most(site):
    def refused(environ):
        return "Ahrefs" in environ["HTTP_USER_AGENT"]

    assert wrong_answers_in_three_days(site, refused, {"agent": AHREFS}) == [0, 1]


def test_a_fake_googlebots_404s_end_once_the_page_is_found_alive(make_site):
    site, fake = make_site(), {"REMOTE_ADDR": "192.0.2.66"}
    site.origin.answers_by(lambda environ: 404 if "REMOTE_ADDR" in environ else 200)
    site.crawl("/hat", **fake)
    site.clock.advance(hours=2)
    site.crawl("/hat")

    assert wrong_answers_in_three_days(site, lambda environ: "REMOTE_ADDR" in environ, fake) == []


@pytest.mark.parametrize("meanwhile", [[404], [404, 200]], ids=str)
def test_a_slow_200_disputes_a_404_that_came_during_its_render(site, meanwhile):
    site.origin.answers(200)
    with ThreadPoolExecutor(1) as pool, site.origin.holding_next_answer() as arrived:
        pool.submit(site.request, "/hat")
        assert arrived.wait(30)
        for status, agent in zip(meanwhile, (GOOGLEBOT, GOOGLEBOT_MOBILE), strict=False):
            site.origin.answers(status)
            site.request("/hat", agent=agent)

    site.origin.answers(404)
    site.crawl("/hat")

    assert site.cache.explain(f"{SHOP}/hat")["outcome"] == "disputed"


def test_a_page_that_was_just_alive_is_not_shared_even_in_its_first_hour(make_site):
    site = make_site()
    site.origin.answers_by(lambda environ: 404 if "Ahrefs" in environ["HTTP_USER_AGENT"] else 200)
    site.crawl("/hat")
    site.crawl("/hat", agent=AHREFS)

    assert site.crawl("/hat").status == 200


def test_each_crawler_hears_the_404_from_the_origin_once(make_site, store):
    site = make_site(**store)
    site.crawl("/old-hat")
    site.clock.advance(hours=2)

    agents = [BINGBOT, BINGBOT, GOOGLEBOT]
    other_worker = make_site(**store)
    assert [other_worker.crawl("/old-hat", agent=a).from_storage for a in agents] == [0, 1, 1]
    assert other_worker.outcomes == {"new-crawler": 1}


@pytest.mark.parametrize("status", [200, 301])
def test_a_disputed_page_is_answered_once_it_has_been_only_dead_for_a_day(site, status):
    site.crawl("/hat")
    site.clock.advance(hours=6)
    site.origin.answers(status)
    site.crawl("/hat")
    site.cache.purge(f"{SHOP}/hat")
    site.origin.answers(404)

    answered = []
    for _ in range(7):
        site.crawl("/hat")
        answered.append(site.crawl("/hat").from_storage)
        site.clock.advance(hours=4)

    assert answered == [False] * 6 + [True]


@pytest.mark.parametrize("target", ["/hat?utm_source=<script>", "/h%61t"])
def test_a_404_for_an_altered_url_does_not_answer_the_plain_one(make_site, target):
    site = make_site(routes=IGNORING)
    site.origin.answers_by(lambda environ: 200 if environ["RAW_URI"] == "/hat" else 404)
    site.crawl(target)

    assert site.crawl(target).from_storage
    assert site.crawl("/hat").status == 200


def test_an_altered_url_is_answered_by_the_plain_entry_but_never_confirms_it(make_site):
    site = make_site(routes=IGNORING)
    site.crawl("/hat")
    assert site.crawl("/hat?utm_source=mail").from_storage

    for _ in range(3):
        site.clock.advance(hours=2)
        site.crawl("/hat?utm_source=mail")

    assert not site.crawl("/hat").from_storage


@pytest.mark.parametrize(
    ("page_url", "plain", "altered"),
    [
        ("path", f"/{SHOP}/hat", f"/{SHOP}/hat?utm_x=1"),
        ("query:url", f"/render?url={SHOP}/hat", f"/render?url={SHOP}/hat%3Futm_x%3D1"),
        ("query:url", f"/render?url={SHOP}/hat", f"/render?url={SHOP}/hat&utm_x=1"),
    ],
)
def test_the_same_holds_for_a_prerender_service(make_site, page_url, plain, altered):
    site = make_site(routes=IGNORING, page_url=page_url)
    site.crawl(altered)

    assert [site.crawl(each).from_storage for each in (altered, plain)] == [True, False]


@pytest.mark.parametrize(
    ("target", "stored"),
    [
        ("/robots.txt", False),
        ("/robots.txt?x", False),
        ("/.well-known/acme-challenge/abc", False),
        ("/sitemap.xml", False),
        ("/maps/news.xml?page=2", False),
        ("/index.php?route=sitemap", False),
        ("/index.php?route=hat", True),
        ("/hats/robots.txt", True),
    ],
)
def test_files_that_speak_for_the_whole_site_are_never_stored(make_site, target, stored):
    site = make_site(sync=False)
    remote = [f"{SHOP}/maps/news.xml", f"{SHOP}/index.php?route=sitemap"]
    runtime = make_site(sync=False, sitemaps=[site.sitemap, *remote]).cache.runtime

    bypass = runtime.engine.finder.scope.bypass(runtime.pages.of_url(SHOP + target))

    assert (bypass and bypass.name) == (None if stored else "never-stored")


def test_a_missing_robots_txt_is_asked_for_each_time(make_site):
    site = make_site()

    assert [site.crawl("/robots.txt").from_storage for _ in "12"] == [False, False]
    assert site.cache.explain(f"{SHOP}/robots.txt")["outcome"] == "never-stored"


@pytest.mark.parametrize(
    ("accept", "shared"),
    [
        ("text/markdown", False),
        ("text/markdown, */*;q=0.8", False),
        ("text/markdown, text/html", False),
        ("application/json", False),
        ("text/html;q=0", False),
        ("*/*", True),
        ("", True),
        ("Text/HTML,application/xhtml+xml,application/signed-exchange;v=b3,*/*;q=0.8", True),
    ],
)
def test_a_404_for_another_type_says_nothing_about_the_html(make_site, accept, shared):
    site = make_site()
    site.crawl("/hat", headers={"Accept": accept})
    site.crawl("/cap")

    assert site.crawl("/hat", headers={"Accept": accept}).from_storage
    assert site.crawl("/hat").from_storage is shared
    assert site.crawl("/cap", headers={"Accept": accept}).from_storage is shared
