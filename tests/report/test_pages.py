"""`pages`, and the dead pages in `report`."""

import csv
import io
from itertools import permutations

import pytest

from ..support.access_logs import command, error_of, json_of
from ..support.site import BINGBOT, BROWSER, SHOP
from .reading import PAGES, REPORT, Page


@pytest.fixture
def pages_of(as_app):
    def read(site, *options):
        as_app(site)
        return json_of(*PAGES, *options)

    return read


def crawl(site, asks):
    for path, times in asks.items():
        for _ in range(times):
            site.crawl(path)


def takes(site, ms_by_path):
    def slowly(environ):
        site.clock.advance(milliseconds=ms_by_path[environ["PATH_INFO"]])
        return 404

    site.origin.answers_by(slowly)


def column(rows, name="requests"):
    return [(row.get("url", row.get("prefix")).removeprefix(SHOP), row[name]) for row in rows]


def test_all_workers_add_to_one_list_with_the_most_asked_first(make_site, database, pages_of):
    site, other = make_site(**database), make_site(**database)
    crawl(site, {"/hats/red": 2, "/hats/blue/": 1, "/old": 1})
    crawl(other, {"/hats/red": 2, "/caps/a/b": 2})
    other.crawl("/for-people", agent=BROWSER)
    other.origin.answers(200)
    other.crawl("/alive")
    other.cache.close()

    found = pages_of(site)

    assert column(found["pages"]) == [
        ("/hats/red", 4),
        ("/caps/a/b", 2),
        ("/hats/blue/", 1),
        ("/old", 1),
    ]
    assert column(found["sections"]) == [("/hats/", 5), ("/caps/", 2), ("/", 1)]
    assert (found["total"]["requests"], found["unnamed_requests"]) == (8, 0)
    assert json_of(*REPORT)["dead_pages"] == found


def test_a_page_saves_its_own_render_time_and_a_recheck_is_a_cost(make_site, pages_of):
    site = make_site()
    takes(site, {"/slow": 2000, "/quick": 125})
    crawl(site, {"/slow": 4, "/quick": 2})
    site.clock.advance(hours=2)
    site.crawl("/slow")

    found = pages_of(site)

    assert column(found["pages"]) == [("/slow", 5), ("/quick", 2)]
    assert column(found["pages"], "render_ms") == [("/slow", 4000), ("/quick", 125)]
    assert column(found["pages"], "saved_ms") == [("/slow", 6000), ("/quick", 125)]
    assert (found["total"]["saved_ms"], found["total"]["would_save_ms"]) == (6125, 0)
    assert "/slow 404 5 4.0 s 6.0 s" in " ".join(command(*PAGES).output.split())


def test_a_dry_run_pays_for_every_render_and_says_what_arming_would_save(make_site, pages_of):
    site = make_site(dry_run=True)
    takes(site, {"/slow": 2000})
    crawl(site, {"/slow": 4})

    (page,) = pages_of(site)["pages"]

    assert (page["render_ms"], page["saved_ms"], page["would_save_ms"]) == (8000, 0, 6000)


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(("status", "word"), [(200, "alive"), (301, "moved")])
def test_a_page_found_after_an_answer_is_named(make_site, pages_of, dry_run, status, word):
    site = make_site(dry_run=dry_run)
    crawl(site, {"/back": 1, "/never-answered": 1})
    site.origin.answers(status)
    site.clock.advance(hours=2)
    site.crawl("/back")
    site.clock.advance(days=1)
    site.crawl("/never-answered")

    found = pages_of(site)

    assert (column(found["found_alive"], "wrong"), found["pages"]) == ([("/back", 1)], [])
    assert f"{word} ({status})" in command(*REPORT).output


def test_a_page_that_was_purged_and_is_alive_leaves_the_dead_ones(make_site, database, pages_of):
    site, other = make_site(**database), make_site(**database)
    crawl(site, {"/back": 2})
    site.cache.close()
    site.cache.purge(f"{SHOP}/back")
    site.origin.answers(200)
    site.clock.advance(minutes=1)
    other.crawl("/back")

    found = pages_of(other)

    assert (column(found["found_alive"], "wrong"), found["pages"]) == ([("/back", 0)], [])
    other.clock.advance(days=10)
    other.crawl("/back")
    assert pages_of(other, "--since", "7d")["found_alive"] == []


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_page_found_alive_has_all_workers_answers_since_its_last_confirmation(
    make_site, pages_of, order
):
    workers = [make_site() for _ in range(3)]
    crawl(workers[0], {"/back": 20})
    crawl(workers[1], {"/back": 30})
    workers[0].clock.advance(hours=7)
    crawl(workers[0], {"/back": 1})
    workers[0].clock.advance(minutes=1)
    crawl(workers[1], {"/back": 3})
    crawl(workers[2], {"/back": 4})
    workers[0].origin.answers(200)
    workers[0].clock.advance(hours=7)
    workers[2].crawl("/back")
    for number in order:
        workers[number].cache.close()

    assert column(pages_of(workers[0])["found_alive"], "wrong_at_most") == [("/back", 7)]
    assert " 0 7 " in " ".join(command(*PAGES).output.split())


@pytest.mark.parametrize("saves_often", [True, False])
def test_each_return_adds_to_the_most_that_was_wrong(make_site, database, pages_of, saves_often):
    site = make_site(**database)
    for status, asks in ((404, 3), (200, 1), (404, 1), (404, 9), (404, 5), (200, 1), (404, 1)):
        site.origin.answers(status)
        crawl(site, {"/back": asks})
        site.clock.advance(days=2)
        if saves_often:
            site.cache.runtime.journal.flush()

    assert column(pages_of(site)["found_alive"], "wrong_at_most") == [("/back", 2 + 4)]


def test_a_dead_url_does_not_vouch_for_another_of_its_name(make_site, pages_of):
    site = make_site()
    crawl(site, {"/p?id=1": 4, "/p?id=2": 1})
    site.origin.answers(200)
    site.clock.advance(hours=7)
    site.crawl("/p?id=1")

    assert column(pages_of(site)["found_alive"], "wrong_at_most") == [("/p?...", 3)]


def test_the_latest_status_wins_whichever_worker_saves_last(make_site, database, pages_of):
    early, late = make_site(**database), make_site(**database)
    early.crawl("/hat")
    late.clock.advance(hours=7)
    late.origin.answers(410)
    late.crawl("/hat")
    late.cache.close()

    assert column(pages_of(early)["pages"], "status") == [("/hat", 410)]


def test_since_and_the_retention_leave_older_days_out(make_site, database, pages_of):
    site = make_site(**database)
    crawl(site, {"/hat": 3, "/cap": 1})
    site.clock.advance(days=10)
    site.crawl("/hat", agent=BINGBOT)

    assert column(pages_of(site)["pages"]) == [("/hat", 4), ("/cap", 1)]
    assert column(pages_of(site, "--since", "7d")["pages"]) == [("/hat", 1)]
    site.clock.advance(days=30)
    assert column(pages_of(site)["pages"]) == [("/hat", 1)]


@pytest.mark.parametrize("prefix", ["/café/", "/caf%C3%A9/", "https://any.example/café/"])
def test_a_prefix_opens_a_section(make_site, pages_of, prefix):
    site = make_site()
    crawl(site, {"/caf%C3%A9/cups/1": 2, "/caf%C3%A9/menu": 1, "/cafe/menu": 1})

    found = pages_of(site, "--prefix", prefix)

    assert column(found["pages"]) == [("/caf%C3%A9/cups/1", 2), ("/caf%C3%A9/menu", 1)]
    assert column(found["sections"]) == [("/caf%C3%A9/cups/", 2), ("/caf%C3%A9/", 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--prefix", "hats"], "starts with '/'"),
        (["--prefix", "/hats/*"], "needs none"),
        (["--prefix", "/p?id=1"], "Queries are not stored"),
        (["--since", "soon"], "soon"),
        (["--csv", "--json"], "not both"),
    ],
)
def test_bad_options_are_refused(make_site, as_app, options, message):
    as_app(make_site())

    assert message in error_of(*PAGES, *options)


def test_a_url_stays_text_in_a_spreadsheet_a_terminal_and_a_page(make_site, as_app, tmp_path):
    site = make_site()
    crawl(site, {'/",=1+1,;@SUM(1)\x1b[2J<script>': 1})
    as_app(site)
    url = f"{SHOP}/%22,=1+1,;@SUM(1)%1B[2J%3Cscript%3E"

    table = command(*PAGES, "--csv").output
    terminal = command(*REPORT, "--html", tmp_path / "page.html").output

    (row,) = csv.DictReader(io.StringIO(table))
    assert (row["url"], row["status"], row["requests"]) == (url, "404", "1")
    assert [len(cells) for cells in csv.reader(io.StringIO(table), delimiter=";")] == [1, 1]
    assert url in terminal and url in Page(tmp_path / "page.html").text


def test_tables_are_short_and_csv_and_json_are_whole(make_site, pages_of):
    site, long = make_site(), "/" + "a" * 500 + "/the-end"
    crawl(site, {long: 2, **{f"/{number}": 1 for number in range(30)}})

    assert len(pages_of(site)["pages"]) == 31
    assert len(json_of(*PAGES, "--limit", "3")["pages"]) == 3
    assert long in command(*PAGES, "--csv").output
    lines = command(*PAGES).output.splitlines()
    assert max(map(len, lines)) < 170 and "a/the-end " in "".join(lines)
    assert "the 25 most asked for, of 31" in " ".join(lines)


def test_without_dead_pages_it_says_so(make_site, as_app):
    as_app(make_site())

    assert "No crawler got a 404 or 410" in command(*PAGES).output
    assert len(command(*PAGES, "--csv").output.splitlines()) == 1
