"""What an operator must hear of shows in `check`, and in each form of `report`."""

import pytest

from ..support.access_logs import command, json_of
from ..support.site import SHOP, urlset
from .reading import APP, REPORT, Page

LISTED = [f"/listed/{number}" for number in range(30)]


def open_the_breaker(site):
    site.lists(*LISTED)
    for path in LISTED:
        site.crawl(path)


def lose_the_sitemaps_urls(site):
    site.lists(*LISTED)
    site.sitemap.write_text(urlset([]))
    site.cache.sync_sitemaps()


def probe(site, sees):
    site.origin.answers_by(lambda it: 200 if it["PATH_INFO"] == "/home" and sees(it) else 404)
    site.crawl("/hat")
    site.clock.advance(hours=2)
    site.crawl("/hat")
    site.crawl("/home", **{"server.tenant": object()})


def blind_head(site):
    probe(site, lambda environ: environ["REQUEST_METHOD"] == "GET")


def blind_rechecks(site):
    probe(site, lambda environ: "server.tenant" in environ)


ALARMS = [
    (open_the_breaker, "The breaker is open", "breaker-opened", "failed"),
    (lose_the_sitemaps_urls, "have lost most of their URLs (30)", "unlisting-held", "failed"),
    (blind_head, "so re-checks use GET", "probe-head-blind", "note"),
    (blind_rechecks, "Re-checks get 404 for live pages", "probe-blind", "note"),
]


@pytest.mark.parametrize(("cause", "message", "outcome", "status"), ALARMS)
def test_an_alarm_is_shown(make_site, as_app, tmp_path, cause, message, outcome, status):
    site = make_site()
    cause(site)

    present, *past = json_of(*as_app(site))["alarms"]

    assert message in present and outcome in " ".join(past)
    text = command(*REPORT, "--html", tmp_path / "page.html").output
    assert present in " ".join(text.split()) and present in Page(tmp_path / "page.html").text
    checked = command(*APP, "check")
    assert any(line.startswith(status) and present in line for line in checked.output.splitlines())
    assert checked.exit_code == (status == "failed")


def test_a_healthy_site_has_none(make_site, as_app):
    site = make_site()
    probe(site, lambda _: True)

    assert json_of(*as_app(site))["alarms"] == []
    assert "Alarms" not in command(*REPORT).output


def test_an_alarm_that_is_over_stays_in_the_report_of_its_period(make_site, as_app):
    site = make_site()
    lose_the_sitemaps_urls(site)
    site.lists(*LISTED)

    (alarm,) = json_of(*as_app(site))["alarms"]

    assert alarm.startswith("unlisting-held, 1 time")
    assert command(*APP, "check").exit_code == 0


def test_check_warns_of_a_urlset_that_names_sitemaps(make_site, as_app):
    site = make_site()
    site.lists("/hat", "/sitemap-2.xml")
    as_app(site)

    (note,) = (it for it in json_of(*APP, "check")["checks"] if it["status"] == "note")

    assert f"is a <urlset> that names sitemaps, such as {SHOP}/sitemap-2.xml" in note["message"]
    assert note["message"] in command(*APP, "check").output
