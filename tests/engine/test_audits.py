"""Some old answers go to the origin instead, to show how often an armed cache is wrong."""

from ..support.faults import hits
from ..support.site import GROWING, SHOP


def audits(site):
    counted = site.counted("prerender_ops.negative_audit.entry.")
    return {name.partition(".")[0]: count for name, count in counted.items()}


def test_the_default_windows_have_none(make_site):
    site = make_site(audit_share=1)
    site.crawl("/hat")
    site.clock.advance(hours=5.9)

    assert site.crawl("/hat").from_storage
    assert audits(site) == {}


def test_an_audit_is_an_ordinary_request_that_settles_the_entry(make_site, store):
    site = make_site(audit_share=1, **GROWING, **store)
    site.dead_for(10, "/hat", "/cap", "/boot")
    site.clock.advance(hours=7)
    site.origin.answers_by(lambda it: {"/hat": 404, "/cap": 200, "/boot": 503}[it["PATH_INFO"]])

    assert site.cache.explain(f"{SHOP}/hat")["answered_by"] == "storage"
    assert [site.crawl(path).status for path in ("/hat", "/cap", "/boot")] == [404, 200, 503]
    assert audits(site) == {"dead": 1, "alive": 1, "error": 1}
    assert hits(site, ["/hat", "/cap"]) == {"/hat"}


def test_the_share_holds_for_pages_that_are_asked_for_in_one_second(make_site):
    site, paths = make_site(audit_share=0.25, **GROWING), [f"/{n}" for n in range(200)]
    site.dead_for(10, *paths)
    site.clock.advance(days=1)

    answered = len(hits(site, paths))

    assert 130 < answered < 170
    assert audits(site) == {"answered": answered, "dead": 200 - answered}
