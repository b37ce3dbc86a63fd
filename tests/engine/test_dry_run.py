from ..support.site import GOOGLEBOT_MOBILE


def test_a_dry_run_answers_nothing_and_confirms_only_where_arming_would_ask(make_site, store):
    site = make_site(dry_run=True, **store)
    for _ in range(5):
        assert not site.crawl("/old-hat").from_storage
        site.clock.advance(minutes=40)

    assert site.outcomes == {"stored": 1, "would-serve": 2, "would-revalidate": 2}
    assert len(site.origin.requests) == 5
    assert make_site(**store).crawl("/old-hat").from_storage


def test_wrong_answers_are_counted_until_a_recheck_would_have_ended_them(make_site, store):
    site = make_site(dry_run=True, **store)
    site.crawl("/hat")
    for status in (200, 304, 200, 200):
        site.clock.advance(minutes=25)
        site.origin.answers(status)
        site.crawl("/hat")

    assert site.outcomes == {
        "stored": 1,
        "would-serve": 2,
        "would-revalidate": 1,
        "would-serve-live": 3,
    }


def test_a_page_that_a_dry_run_saw_alive_is_not_answered_after_arming(make_site, store):
    site = make_site(dry_run=True, **store)
    site.crawl("/hat")
    site.crawl("/hat", agent=GOOGLEBOT_MOBILE)
    site.origin.answers(200)
    site.crawl("/hat")

    assert make_site(**store).crawl("/hat", agent=GOOGLEBOT_MOBILE).status == 200
