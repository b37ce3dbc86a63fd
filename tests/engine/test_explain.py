"""Whatever has happened, `explain` says what the next request then does."""

from collections import Counter
from itertools import count

from hypothesis import example, given, settings
from hypothesis import strategies as st

from negative_cache_wsgi.rules import decisions

from ..support.site import BINGBOT, BROWSER, GOOGLEBOT, GOOGLEBOT_MOBILE, SHOP

YANDEX = "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)"
AGENTS = [GOOGLEBOT, GOOGLEBOT, GOOGLEBOT_MOBILE, BINGBOT, YANDEX, BROWSER]
COUNTED = {
    each.name
    for each in vars(decisions).values()
    if isinstance(each, decisions.Decision) and each.counted
}
_pages = count()


def lose_the_bodies(site, path):
    runtime = site.cache.runtime
    reading = runtime.records.read(runtime.pages.of_url(SHOP + path))
    runtime.bodies.held.clear()
    for entry in reading.record.entries if reading.record else ():
        reading.node.run(lambda store, key: store.remove(key), runtime.bodies.key(entry.body))


EVENTS = {
    "an hour": lambda site, path: site.clock.advance(hours=1),
    "five hours": lambda site, path: site.clock.advance(hours=5),
    "dead": lambda site, path: site.origin.answers(404),
    "alive": lambda site, path: site.origin.answers(200),
    "listed": lambda site, path: site.lists(*KEPT, path),
    "unlisted": lambda site, path: site.lists(*KEPT),
    "invalidated": lambda site, path: site.cache.invalidate(),
    "purged": lambda site, path: site.cache.purge(SHOP + path),
    "section invalidated": lambda site, path: site.cache.invalidate(prefix=path[:-1]),
    "body lost": lose_the_bodies,
}
KEPT = ["/"]


def check_a_request(site, path, agent):
    before, asked = Counter(site.outcomes), len(site.origin.requests)
    explained = site.cache.explain(SHOP + path, agent)
    assert (Counter(site.outcomes), len(site.origin.requests)) == (before, asked)

    reply = site.crawl(path, agent=agent)

    outcome, counted = explained["outcome"], set(Counter(site.outcomes) - before)
    assert reply.from_storage == (explained["answered_by"] == "storage")
    if crawler := explained["crawler"]:
        rows = (row for row in explained["answered"] if row["device"] == explained["device"])
        listed = [row["outcome"] for row in rows if crawler in row["crawlers"]]
        assert listed == [outcome] * (reply.from_storage or outcome.startswith("would-"))
    assert (len(site.origin.requests) == asked) == (outcome == "fresh")
    if outcome == "guarded-listed" and not counted & COUNTED:
        assert not counted & {"stored", "stored-unshared"}  # It had no entry to refuse.
    else:
        assert counted & COUNTED == {outcome} & COUNTED
    if reply.from_storage:
        assert int(reply.headers["Age"]) == explained["age_ms"] // 1000


def test_explain_agrees_with_the_request(make_site):
    sites = {dry: make_site(dry_run=dry, exclude_bots=["yandex"]) for dry in (False, True)}

    @settings(max_examples=60)
    @given(st.booleans(), st.lists(st.sampled_from([*EVENTS, *AGENTS]), min_size=8, max_size=25))
    @example(False, ["listed", "invalidated", GOOGLEBOT])
    @example(False, ["body lost", GOOGLEBOT])
    def play(dry, steps):
        site, path = sites[dry], f"/hat-{next(_pages)}"
        for step in ["dead", GOOGLEBOT, *steps]:
            if step in EVENTS:
                EVENTS[step](site, path)
            else:
                check_a_request(site, path, step)

    play()


def answered(explained):
    return {(row["device"], name) for row in explained["answered"] for name in row["crawlers"]}


def test_explain_shows_every_device_and_crawler_that_is_answered(site):
    site.crawl("/hat", agent=GOOGLEBOT_MOBILE)
    explained = site.cache.explain(f"{SHOP}/hat")

    assert (explained["outcome"], explained["device"]) == ("fresh", "mobile")
    assert answered(explained) == {("mobile", "googlebot"), ("mobile", "*")}
    assert site.cache.explain(f"{SHOP}/hat", GOOGLEBOT)["outcome"] == "miss"

    site.clock.advance(hours=2)
    site.crawl("/hat", agent=BINGBOT)
    site.crawl("/hat", agent=YANDEX, headers={"X-Forwarded-Proto": "https"})

    assert answered(site.cache.explain(f"{SHOP}/hat", BROWSER)) == {
        ("mobile", "googlebot"),
        ("desktop", "bingbot"),
        ("desktop", "yandex"),
    }


def test_explain_takes_a_crawlers_name(make_site):
    site = make_site(exclude_bots=["yandex"])
    site.crawl("/hat", agent=BINGBOT)
    site.crawl("/hat", agent=YANDEX)

    def asked_as(name):
        explained = site.cache.explain(f"{SHOP}/hat", name)
        assert ("desktop", "yandex") not in answered(explained)
        return explained["crawler"], explained["outcome"]

    assert asked_as("bingbot") == asked_as("Bing") == ("bingbot", "fresh")
    assert asked_as("YandexBot") == ("yandex", "bot-excluded")
    for name in ("gogglebot", "curl", "ChatGPT-User", ""):
        assert asked_as(name) == (None, "not-a-crawler")


def test_explain_gives_the_history_of_a_page_even_as_a_proxy_has_it(site):
    def history():
        explained = site.cache.explain(f"{SHOP}/hat")
        times = (explained[key] for key in ("dead_since", "confirmed_at", "found_at"))
        return [at and (at - start) / 3_600_000 for at in times]

    start = site.clock() * 1000
    assert history() == [None, None, None]
    site.crawl("/hat", base="http://shop.example")
    site.clock.advance(hours=2)
    site.crawl("/hat", base="http://shop.example")
    site.cache.invalidate()
    assert history() == [0, 2, None]

    site.clock.advance(hours=1)
    site.cache.purge(f"{SHOP}/hat")
    dead_since, _, found_at = history()
    assert (dead_since, found_at) == (None, 3)
