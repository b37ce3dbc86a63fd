"""A first ask is answered only after a long run of agreement with the origin."""

import asyncio
import threading
from itertools import count

import pytest
from werkzeug.serving import make_server

from negative_cache_wsgi import SettingsError
from negative_cache_wsgi.cli.check import _findings
from negative_cache_wsgi.engine import doubts, exists
from negative_cache_wsgi.rules import predictions
from negative_cache_wsgi.stores import books

from ..support.faults import hits, warnings_about
from ..support.servers import free_port
from ..support.site import BINGBOT, BODY, BROWSER, GOOGLEBOT, SHOP
from .test_history import lose_the_store

ROUTES = [{"prefix": "/", "negative_cache": True, "answer_unseen": True}]
RUN = 12
_numbers = count()


@pytest.fixture(autouse=True)
def short_runs(request, monkeypatch):
    if "whole_run" not in request.node.name:
        monkeypatch.setattr(predictions, "RUN_LENGTH", RUN)


@pytest.fixture
def make(make_site):
    return lambda **settings: make_site(**{"routes": ROUTES, **settings})


def new(pattern="/{}"):
    return pattern.format(f"junk-{next(_numbers)}")


def run_of(site, length=RUN, days=7, pattern="/{}", **options):
    site.origin.answers(404)
    for number in range(length):
        site.clock.advance(days=days if number == length - 1 else 0)
        assert not site.crawl(new(pattern), **options).from_storage


def predicts(site, pattern="/{}", **options):
    return "detail=predicted" in site.crawl(new(pattern), **options).headers.get("Cache-Status", "")


def find(site, path, status=200, **options):
    site.origin.answers(status)
    assert site.crawl(path, **options).status == status
    site.origin.answers(404)


@pytest.mark.wsgi_only
def test_a_whole_run_is_300_new_urls(make):
    site = make()
    run_of(site, 299)
    site.crawl(site.origin.requests[0].removeprefix("GET "))

    assert [predicts(site) for _ in "12"] == [False, True]


def test_a_barren_section_is_answered_on_every_worker(make, store):
    run_of(make(**store))
    site = make(**store)

    assert predicts(site)
    assert site.counted("bot_serve.") == {"negative.negative-predicted.googlebot": 1}
    assert site.cache.explain(SHOP + new())["outcome"] == "predicted"


@pytest.mark.parametrize("lack", ["a week", "the route's setting", "a stored response", "a life"])
def test_a_run_needs(make, lack):
    site = make(routes=[{**ROUTES[0], "answer_unseen": lack != "the route's setting"}])
    headers = {"a stored response": {"Set-Cookie": "a=1"}, "a life": {"Cache-Control": "max-age=9"}}
    site.origin.answers(404, headers=headers.get(lack, {}))
    for _ in range(2 * RUN):
        site.clock.advance(hours=7 if lack == "a week" else 24)
        assert not predicts(site)


def test_sections_are_apart_but_segments_that_never_lived_share_one(make):
    site = make()
    site.lists("/products/hat")
    find(site, "/blog/post")
    run_of(site, pattern="/{0}/page")

    patterns = ["/{}/x", "/{}/x?y", "/{}", "/products/{}", "/blog/{}"]
    assert [predicts(site, pattern) for pattern in patterns] == [True, *[False] * 4]
    assert not predicts(site, "/{}/x", base="https://other.example")


def test_pages_that_were_listed_before_the_route_predicted_count_too(make, make_site):
    make_site().lists("/products/hat")
    site = make()
    run_of(site, pattern="/{0}/page")

    assert [predicts(site, it) for it in ("/{}/x", "/products/{}")] == [True, False]


NEW_PAGES = {
    "200": lambda site: find(site, "/new", agent=BINGBOT),
    "redirect": lambda site: find(site, "/new", 301, agent=BINGBOT),
    "HEAD": lambda site: find(site, "/new", agent=BINGBOT, method="HEAD"),
    "listing": lambda site: site.lists("/new"),
    "purge": lambda site: site.cache.purge(f"{SHOP}/new/"),
}


@pytest.mark.parametrize("event", NEW_PAGES)
def test_a_new_page_ends_the_run_and_is_never_predicted(make, database, event):
    site, other = make(**database), make(**database)
    run_of(site)

    NEW_PAGES[event](other)
    assert not predicts(site)

    other.lists()
    lose_the_store(other, "/new")
    run_of(site, RUN - 1)
    assert predicts(site)
    assert not site.crawl("/new").from_storage


def test_a_known_page_a_person_and_another_schemes_redirect_end_nothing(make):
    site = make()
    find(site, "/about")
    run_of(site)

    find(site, "/about")
    find(site, "/shell", agent=BROWSER)
    find(site, new(), 301, base="http://shop.example")

    assert predicts(site)
    assert not site.crawl("/shell").from_storage


def test_each_crawler_has_to_have_had_ten_itself(make):
    site = make()
    run_of(site)

    assert [predicts(site, agent=BINGBOT) for _ in range(11)] == [False] * 10 + [True]
    assert not predicts(site, headers={"X-Prerender-Token": "wrong"})


def test_one_url_gets_three_even_if_the_store_is_lost(make, store):
    site = make(**store)
    run_of(site)
    site.origin.answers(200)

    statuses = []
    for _ in range(4):
        statuses.append(site.crawl("/unknown").status)
        lose_the_store(site, "/unknown")

    assert statuses == [404, 404, 404, 200]
    assert not predicts(site)


def test_a_render_that_agrees_allows_three_more_and_no_fourth(make, store):
    site = make(**store)
    run_of(site)

    answered = []
    for _ in range(12):
        answered.append(site.crawl("/unknown").from_storage)
        lose_the_store(site, "/unknown")
        site.clock.advance(days=1)

    assert answered == [True, True, True, False] * 3


def test_all_that_guards_an_entry_guards_a_prediction(make):
    site, listed = make(), [f"/listed/{number}" for number in range(5)]
    site.lists(*listed)
    run_of(site)
    site.cache.invalidate("/junk-")

    assert not predicts(site)
    assert predicts(site, "/other-{}")
    assert not predicts(make(exclude_bots=["googlebot"]), "/other-{}")
    assert not predicts(make(sitemaps=["never-read.xml"], sync=False), "/other-{}")
    assert not predicts(site, "/other-{}", headers={"Accept": "text/markdown"})
    hits(site, listed)
    assert not predicts(site, "/other-{}")


def test_an_audit_that_finds_a_page_stops_every_worker_at_once(make):
    site, auditor = make(), make(audit_share=1)
    run_of(site)
    auditor.cache.runtime.books.job.stop()
    site.origin.answers(200)

    assert auditor.request(new()).status == 200
    assert not predicts(site)
    assert [*auditor.counted("prerender_ops.negative_audit.prediction.alive.").values()] == [1]


def test_a_dry_run_counts_them_and_leaves_no_run_that_it_saw_fail(make):
    dry = make(dry_run=True)
    run_of(dry)
    assert not predicts(dry)
    assert predicts(make())

    for _ in range(2):
        find(dry, "/new")

    assert (dry.outcomes["would-predict"], dry.outcomes["would-predict-live"]) == (3, 2)
    assert not predicts(make())


@pytest.mark.parametrize(("module", "bound"), [(books, "MAX_MARKS"), (doubts, "MAX_WAITING")])
def test_nothing_is_predicted_once_a_sign_of_life_could_not_be_kept(
    make, monkeypatch, module, bound
):
    site = make()
    run_of(site)
    monkeypatch.setattr(module, bound, 0)

    find(site, "/shell", agent=BROWSER)

    assert not predicts(make())


def test_hosts_without_end_push_out_no_long_run(make, database, monkeypatch):
    monkeypatch.setattr(books, "MAX_RUNS", 3)
    site = make(**database)
    run_of(site)
    for number in range(6):
        site.crawl("/x", base=f"https://{number}.example")

    assert predicts(site)


@pytest.mark.parametrize("shows_its_url", [False, True])
def test_the_response_never_shows_another_urls_content(make, shows_its_url):
    site = make()

    def app(environ, start_response):
        path = environ["PATH_INFO"]
        start_response("410 Gone", [("Content-Type", "text/plain"), ("Link", f"<{path}>")])
        return [path.encode() if shows_its_url else BODY]

    site.origin.app = app
    run_of(site)
    reply = site.crawl(new(), headers={"Accept-Encoding": "gzip"})

    assert reply.from_storage and "Link" not in reply.headers
    assert reply.headers["Cache-Control"] == "private"
    assert (reply.status, reply.content == BODY) == ((404, False) if shows_its_url else (410, True))
    assert b"junk" not in reply.content


class Catalogue(set):
    def __call__(self, url):
        return url.removeprefix(SHOP) in self

    async def later(self, url):
        await asyncio.sleep(0)
        return self(url)


PATIENT = {"exists_timeout_ms": 30_000}


@pytest.mark.parametrize("is_async", [False, True])
def test_exists_ends_a_stored_404_on_any_route(make_site, is_async):
    catalogue = Catalogue()
    site = make_site(exists=catalogue.later if is_async else catalogue, **PATIENT)
    site.crawl("/hat")
    assert site.crawl("/hat").from_storage

    catalogue.add("/hat")
    site.origin.answers(200)

    assert site.crawl("/hat").status == 200
    assert site.outcomes["exists-true"] == 1


def test_a_believed_no_answers_first_asks_and_expired_entries_without_a_limit(make):
    site = make(exists=(catalogue := Catalogue()).later, **PATIENT)
    site.crawl("/old")
    run_of(site, RUN - 1, days=1)
    catalogue.add("/new")

    find(site, "/new")

    assert all(site.crawl(path).from_storage for path in ["/old", "/unknown"] * 4)
    catalogue.clear()
    assert not site.crawl("/new").from_storage  # The origin itself has to say that it died.


@pytest.mark.parametrize("status", [200, 301])
def test_one_disagreement_starts_the_run_again_and_is_named(make, status):
    site = make(exists=lambda url: False, **PATIENT)
    run_of(site, days=0)

    find(site, "/forgotten?key=secret", status, agent=BINGBOT)

    run_of(site, days=0)
    assert predicts(site)
    assert site.cache.runtime.books.disagreements() == [f"{SHOP}/forgotten?..."]


@pytest.mark.parametrize("word", [lambda url: None, lambda url: 1 / 0, lambda url: "yes"])
def test_no_word_leaves_the_windows_to_decide(make, word):
    site = make(exists=word, **PATIENT)
    run_of(site, days=0)

    assert [site.crawl("/hat").from_storage for _ in "12"] == [False, True]


@pytest.mark.parametrize("is_async", [False, True])
def test_calls_that_hang_have_a_deadline_and_a_bound(make_site, is_async, caplog):
    calls, released = [], threading.Event()

    def hang(url):
        calls.append(url)
        return released.wait()

    async def outlast_its_cancellation(url):
        """As a query of Django's does, on its thread."""
        calls.append(url)
        try:
            await asyncio.Future()
        finally:
            await asyncio.to_thread(released.wait)

    site = make_site(exists=outlast_its_cancellation if is_async else hang, exists_timeout_ms=5)
    site.crawl("/hat")
    try:
        assert all(site.crawl("/hat").from_storage for _ in range(12))
        assert len(calls) <= exists.MAX_CALLS
        assert site.outcomes["exists-error"] == 12
        assert len(warnings_about("'exists_timeout_ms'", caplog)) == 1
    finally:
        released.set()


@pytest.mark.parametrize(
    ("status", "answered"), [(200, False), (302, False), (404, True), (503, True)]
)
def test_exists_url_asks_over_http(make_site, status, answered, caplog):
    asked = []

    def api(environ, start_response):
        asked.append(environ["QUERY_STRING"])
        start_response(f"{status} Whatever", [("Location", "/elsewhere")])
        return []

    server = make_server("127.0.0.1", 0, api)
    threading.Thread(target=server.handle_request, daemon=True).start()
    template = f"http://127.0.0.1:{server.port}/exists?key=sesame&url={{quoted_url}}"
    site = make_site(exists_url=template, **PATIENT)
    site.crawl("/hat?a=1&b", agent=GOOGLEBOT)

    assert site.crawl("/hat?a=1&b").from_storage is answered
    assert asked == ["key=sesame&url=https%3A%2F%2Fshop.example%2Fhat%3Fa%3D1%26b"]
    assert len(warnings_about("gave the status", caplog)) == (status == 503)
    assert warnings_about("sesame", caplog) == []
    server.server_close()


def test_no_crawler_steers_exists_url_to_another_path(make_site):
    site = make_site(exists_url=f"http://127.0.0.1:{free_port()}/exists/{{url}}", **PATIENT)

    assert [site.crawl("/%2E%2E/../../admin").from_storage for _ in "12"] == [False, True]
    assert site.outcomes == {"stored": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"routes": [{"prefix": "/", "answer_unseen": True}]}, "needs 'negative_cache'"),
        ({"exists": "os.path:exists", "exists_url": "http://api/{url}"}, "both set"),
        ({"exists_url": "http://api/exists"}, "holds {url}"),
        ({"exists": "shop:missing"}, "failed to import"),
        ({"audit_share": 2}, "from 0 to 1"),
    ],
)
def test_bad_settings_name_their_fix(make_site, settings, message):
    with pytest.raises(SettingsError, match=message):
        make_site(**settings)


@pytest.mark.wsgi_only
@pytest.mark.parametrize(
    ("word", "status", "message"),
    [
        (lambda url: True, "ok", "knows 1 of 1"),
        (lambda url: False, "failed", "it is not there"),
        (lambda url: 1 / 0, "failed", "ZeroDivisionError"),
    ],
)
def test_check_tries_exists_on_listed_pages(make_site, word, status, message):
    site = make_site(exists=word, **PATIENT)
    site.lists("/hat")

    (finding,) = (it for it in _findings(site.cache) if it.part == "exists")

    assert finding.status == status and message in finding.message


def test_explain_asks_exists_once_and_says_that_it_failed(make_site):
    calls = []
    site = make_site(exists=lambda url: calls.append(url) or 1 / 0, **PATIENT)
    site.crawl("/hat")

    assert "'exists' failed" in site.cache.explain(f"{SHOP}/hat")["reason"]
    assert len(calls) == 1
