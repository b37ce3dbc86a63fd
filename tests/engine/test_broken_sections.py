"""A section too small to open the breaker is found out when its pages come back."""

import pytest

from ..support.faults import hits, warnings_about

SECTION = [f"/hats/{number}" for number in range(10)]
OTHERS = [f"/caps/{number}" for number in range(30)]


def break_the_section_and_mend_it(site):
    site.lists(*SECTION[:3])
    site.crawl("/old-cap")
    site.clock.advance(minutes=15)
    site.origin.answers_by(lambda environ: 404 if environ["PATH_INFO"] in SECTION else 200)
    for path in SECTION:
        hits(site, [path, *OTHERS[:3]])
    assert hits(site, SECTION) == set(SECTION[3:])
    site.clock.advance(minutes=5)
    site.origin.answers(200)


def test_three_pages_that_come_back_refuse_the_rest_on_every_worker(make_site, store, caplog):
    site, other = make_site(**store), make_site(**store)
    break_the_section_and_mend_it(site)

    for path in SECTION[:3]:
        hits(site, [path, *OTHERS[:10]])

    assert hits(other, [*SECTION, "/old-cap"]) == {"/old-cap"}
    assert site.outcomes["breaker-suspected"] == 1
    assert len(warnings_about("are back", caplog)) == 1


@pytest.mark.parametrize(("back", "between"), [(2, 0), (3, 30)])
def test_pages_that_come_back_now_and_then_refuse_nothing(make_site, back, between):
    site = make_site()
    break_the_section_and_mend_it(site)

    for path in SECTION[:back]:
        hits(site, [path, *OTHERS[:between]])

    assert hits(site, SECTION[3:]) == set(SECTION[3:])
