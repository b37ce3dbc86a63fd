"""Stale answers, and the re-checks behind them."""

import importlib
import threading

import pytest

from negative_cache_wsgi.support.threads import Threads

from ..support.site import BODY, SHOP


def go_stale(site, *paths, **options):
    for path in paths or ["/old-hat"]:
        site.crawl(path, **options)
    site.clock.advance(hours=2)


@pytest.mark.parametrize(
    ("status", "outcome", "next_age"),
    [
        (410, "recheck-gone", "0"),
        (200, "recheck-live", None),
        (204, "recheck-live", None),
        (301, "recheck-moved", None),
        (403, "recheck-error", "7200"),
        (503, "recheck-error", "7200"),
    ],
)
def test_a_stale_entry_answers_and_the_recheck_settles_it(site, status, outcome, next_age):
    go_stale(site)
    site.origin.answers(status)

    assert site.crawl("/old-hat").status == 404
    assert site.origin.requests == ["GET /old-hat", "HEAD /old-hat"]
    assert site.outcomes == {"stored": 1, outcome: 1}
    assert site.counted("bot_serve.origin.negative-revalidate.") == {"googlebot": 1}
    assert site.counted("origin_fetch.") == {"miss": 1, "revalidate": 1}
    assert site.crawl("/old-hat").headers.get("Age") == next_age


def test_a_recheck_that_raises_is_tried_again(make_site):
    site = make_site()
    go_stale(site)
    site.origin.app = lambda *_: 1 / 0

    assert [site.crawl("/old-hat").status for _ in "12"] == [404, 404]
    assert site.outcomes == {"stored": 1, "recheck-error": 2}


def test_a_snapshot_confirms_nothing(make_site):
    site = make_site()
    go_stale(site)
    site.origin.answers(404, snapshot=True)
    site.crawl("/old-hat")

    assert site.outcomes == {"stored": 1, "recheck-error": 1}
    assert site.crawl("/old-hat").headers["Age"] == "7200"


def test_one_recheck_at_a_time_across_workers(make_site, store):
    one, two = make_site(**store), make_site(**store)
    go_stale(one)

    with one.origin.holding_next_answer() as arrived:
        assert one.request("/old-hat").from_storage
        assert arrived.wait(30)
        assert two.request("/old-hat").from_storage
    one.settle()

    assert one.origin.requests == ["GET /old-hat", "HEAD /old-hat"]
    assert two.outcomes == {"recheck-joined": 1}
    assert two.counted("bot_serve.") == {"negative.negative-stale.googlebot": 1}


def test_rechecks_past_the_bound_are_shed(make_site):
    site = make_site(max_concurrent_checks=1)
    go_stale(site, "/a", "/b")

    with site.origin.holding_next_answer():
        site.request("/a")
        assert site.request("/b").from_storage
    site.settle()
    site.crawl("/b")

    assert site.outcomes == {"stored": 2, "recheck-busy": 1, "recheck-gone": 2}


def test_a_late_recheck_is_an_error_and_its_result_is_ignored(site):
    go_stale(site)

    with site.origin.holding_next_answer() as arrived:
        site.request("/old-hat")
        assert arrived.wait(30)
        site.clock.advance(seconds=31)
        site.tend()
        assert site.outcomes == {"stored": 1, "recheck-error": 1}

    assert site.crawl("/old-hat").headers["Age"] == "7231"
    assert site.outcomes == {"stored": 1, "recheck-error": 1, "recheck-gone": 1}


def test_an_old_body_is_replaced_by_a_get(site):
    site.crawl("/old-hat")
    site.origin.answers(410, b"new page")
    for _ in "12":
        site.clock.advance(hours=4)
        assert site.crawl("/old-hat").body == BODY

    assert site.crawl("/old-hat")[::2] == (410, b"new page")
    assert site.origin.requests == ["GET /old-hat", "HEAD /old-hat", "GET /old-hat"]


def test_a_get_that_may_not_be_stored_drops_the_entry(site):
    site.crawl("/old-hat")
    site.origin.answers(404, headers={"Cache-Control": "no-store"})
    for _ in "12":
        site.clock.advance(hours=4)
        site.crawl("/old-hat")

    assert not site.crawl("/old-hat").from_storage


@pytest.mark.parametrize("refusal", ["405 Method Not Allowed", "501 Not Implemented"])
def test_an_app_that_refuses_head_gets_gets(make_site, refusal):
    def app(environ, start_response):
        start_response(refusal if environ["REQUEST_METHOD"] == "HEAD" else "404 Not Found", [])
        return [BODY]

    site = make_site()
    site.origin.app = app
    go_stale(site)
    go_stale(site)
    site.crawl("/old-hat")

    assert [request.split()[0] for request in site.origin.requests] == ["GET", "HEAD", "GET", "GET"]
    assert site.outcomes == {"stored": 1, "recheck-gone": 2}
    assert sum(site.counted("origin_fetch.").values()) == 4


@pytest.mark.wsgi_only
def test_a_recheck_carries_all_text_but_what_makes_it_conditional_or_partial(make_site):
    site = make_site()
    headers = {"X-Tenant": "hats", "If-None-Match": '"1"', "If-Range": '"1"', "Range": "bytes=0-1"}
    go_stale(site, "/a%2Fb?x=1")
    site.crawl("/a%2Fb?x=1", headers=headers, SHOP_KEY="k", **{"gunicorn.socket": object()})

    first, recheck = site.origin.environs
    assert {key for key in recheck if key.startswith("HTTP_")} == {
        *("HTTP_HOST", "HTTP_USER_AGENT", "HTTP_X_TENANT")
    }
    assert (recheck["SHOP_KEY"], "gunicorn.socket" in recheck) == ("k", False)
    for key in ("PATH_INFO", "RAW_URI", "QUERY_STRING", "wsgi.url_scheme", "HTTP_USER_AGENT"):
        assert recheck[key] == first[key]


@pytest.mark.wsgi_only
def test_a_stale_entry_does_not_answer_if_its_recheck_would_ask_for_another_page(make_site):
    site = make_site(page_url=lambda environ: environ.get("page", [f"{SHOP}/"])[0])
    go_stale(site, "/render", page=[f"{SHOP}/old-hat"])

    assert not site.crawl("/render", page=[f"{SHOP}/old-hat"]).from_storage
    assert site.crawl("/render", page=[f"{SHOP}/old-hat"]).from_storage


@pytest.mark.parametrize(("setting", "started"), [(None, 1), (2, 2)])
@pytest.mark.wsgi_only
def test_a_server_without_threads_gets_one_recheck_at_a_time(make_site, setting, started):
    site = make_site(max_concurrent_checks=setting)
    go_stale(site, "/a", "/b")

    with site.origin.holding_next_answer() as arrived:
        site.request("/a", **{"wsgi.multithread": False})
        assert arrived.wait(30)
        site.request("/b", **{"wsgi.multithread": False})
    site.settle()

    assert site.outcomes["recheck-gone"] == started


def test_rechecks_share_a_few_threads(make_site, monkeypatch):
    site, threads = make_site(max_concurrent_checks=2), set()
    paths = [f"/hat-{number}" for number in range(20)]
    go_stale(site, *paths)

    asker = site.cache.runtime.asker

    # Not in the app: under ASGI, that runs on threads of the test's own.
    def noting(request, method, ask=asker.ask):
        threads.add(threading.current_thread())
        return ask(request, method)

    monkeypatch.setattr(asker, "ask", noting)
    for path in paths:
        site.crawl(path)

    assert site.outcomes["recheck-gone"] == 20
    assert 1 <= len(threads) <= 2


def test_an_app_that_has_only_imported_django_is_rechecked_without_a_fault(caplog):
    importlib.import_module("django.db")
    threads, done = Threads("re-check", 1), threading.Event()

    threads.run(lambda: None)
    threads.run(done.set)
    threads.close()

    assert done.wait(30)
    assert caplog.records == []
