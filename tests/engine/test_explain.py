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
