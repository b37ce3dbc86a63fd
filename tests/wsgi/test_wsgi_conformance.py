"""However the app responds and the server behaves, the cache is invisible until it answers."""

import contextlib
import gc
import io
from wsgiref.util import FileWrapper
from wsgiref.validate import validator

import pytest

from ..support import responders
from ..support.responders import (
    CHUNKS,
    FAILING_AFTER_OUTPUT,
    FAILING_BEFORE_OUTPUT,
    WHOLE,
    WHOLE_RESPONSES,
    App,
    serve,
)
from ..support.site import BROWSER, GOOGLEBOT

pytestmark = pytest.mark.filterwarnings(
    "error::wsgiref.validate.WSGIWarning", "error::pytest.PytestUnraisableExceptionWarning"
)
FAILING = FAILING_BEFORE_OUTPUT + FAILING_AFTER_OUTPUT
LENGTH = [("Content-Length", str(len(WHOLE)))]
with_and_without_length = pytest.mark.parametrize("headers", [[], LENGTH], ids=["open", "sized"])


class Stack:
    """A server, the cache and an app, with a validator on either side of the cache."""

    def __init__(self, site, validates_inside):
        self.site, self._validates_inside, self._apps = site, validates_inside, []

    def runs(self, way, status=404, headers=()):
        self._apps.append(App(way, status, headers))
        # The validator wraps every body, which would hide the handling of lists.
        self.app = validator(self._apps[-1]) if self._validates_inside else self._apps[-1]
        self.site.origin.app = self.app

    def crawl(self, method="GET", path="/hat", **server):
        served = serve(validator(self.site.cache), self.site.environ(path, method=method), **server)
        self.site.settle()
        return served

    def without_the_cache(self, method="GET", **server):
        return serve(self.app, self.site.environ("/hat", method=method), **server)

    def has_an_entry(self):
        self.runs(responders.as_a_list, 503)
        return self.crawl().from_storage

    def make_stale(self, recheck):
        self.runs(responders.as_a_list)
        self.crawl()
        self.site.clock.advance(hours=4)
        if recheck == "GET":
            self.crawl()
            self.site.clock.advance(hours=4)
        self.site.counted()
        self.site.tally.counts.clear()

    def check_that_nothing_leaked(self):
        assert all(closes == 1 for app in self._apps for closes in app.closes)
        self.runs(responders.starting_late)
        self.crawl(path="/next")
        self.site.clock.advance(hours=2)
        assert self.crawl(path="/next").from_storage
        assert self.site.origin.requests[-1] == "HEAD /next"


@pytest.fixture(params=[True, False], ids=["validated-inside", "bare-inside"])
def stack(request, make_site):
    site = make_site(max_concurrent_captures=1, max_concurrent_checks=1, max_bytes=100)
    stack = Stack(site, request.param)
    yield stack
    stack.check_that_nothing_leaked()


@with_and_without_length
@pytest.mark.parametrize("way", WHOLE_RESPONSES)
def test_a_whole_response_passes_unchanged_and_then_answers(stack, way, headers):
    stack.runs(way, headers=headers)
    assert stack.crawl("HEAD") == stack.without_the_cache("HEAD")
    assert stack.crawl() == stack.without_the_cache()

    hit, head = stack.crawl(), stack.crawl("HEAD")

    assert hit.from_storage
    assert (hit.status, b"".join(hit.chunks), hit.error) == ("404 Not Found", WHOLE, None)
    assert head == hit._replace(chunks=[])
    names = [name for name, _ in hit.headers]
    assert len(names) == len(set(names)), "the server's own headers were stored"


@pytest.mark.parametrize("way", WHOLE_RESPONSES)
def test_a_200_passes_unchanged_and_drops_the_entry(stack, way):
    stack.make_stale("HEAD")
    stack.site.clock.advance(hours=3)
    stack.runs(way, 200)

    assert stack.crawl() == stack.without_the_cache()
    assert stack.site.cache.explain("https://shop.example/hat")["status"] is None


@with_and_without_length
@pytest.mark.parametrize("way", FAILING)
def test_a_failure_passes_unchanged_and_is_not_stored(stack, way, headers):
    stack.runs(way, headers=headers)

    assert stack.crawl("HEAD") == stack.without_the_cache("HEAD")
    assert stack.crawl() == stack.without_the_cache()
    assert not stack.has_an_entry()


@pytest.mark.parametrize("way", FAILING_BEFORE_OUTPUT)
def test_a_clients_head_that_never_sends_its_404_confirms_nothing(stack, way):
    stack.make_stale("HEAD")
    stack.site.clock.advance(hours=3)
    stack.runs(way)

    stack.crawl("HEAD")

    assert not stack.has_an_entry()


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("way", WHOLE_RESPONSES)
def test_a_recheck_takes_any_whole_response(stack, way, method):
    stack.make_stale(method)
    stack.runs(way)

    assert stack.crawl().from_storage

    hit = stack.crawl()
    assert stack.site.origin.requests[-1] == f"{method} /hat"
    assert (dict(hit.headers)["Age"], b"".join(hit.chunks)) == ("0", WHOLE)
    assert stack.site.outcomes == {"recheck-gone": 1}


@pytest.mark.parametrize(
    ("way", "method"),
    [*((way, "GET") for way in FAILING), *((way, "HEAD") for way in FAILING_BEFORE_OUTPUT)],
)
def test_a_recheck_that_fails_keeps_the_entry_unconfirmed(stack, way, method):
    stack.make_stale(method)
    stack.runs(way)

    stack.crawl()

    assert stack.site.outcomes == {"recheck-error": 1}
    assert dict(stack.crawl().headers)["Age"] == str(4 * 3600)


@with_and_without_length
@pytest.mark.parametrize("chunks", [0, 1])
@pytest.mark.parametrize(
    "way", [responders.as_an_iterator, responders.starting_late, responders.by_writing]
)
def test_what_a_client_hung_up_on_is_not_stored(stack, way, chunks, headers):
    stack.runs(way, headers=headers)

    assert stack.crawl(hangs_up_after=chunks) == stack.without_the_cache(hangs_up_after=chunks)
    assert not stack.has_an_entry()


def test_a_body_is_not_whole_because_the_app_ignored_a_failed_write(stack):
    def ignoring_a_broken_pipe(start):
        with contextlib.suppress(BrokenPipeError):
            responders.by_writing(start)
        return []

    stack.runs(ignoring_a_broken_pipe)
    stack.crawl(hangs_up_after=1)

    assert not stack.has_an_entry()


@pytest.mark.parametrize("way", [responders.as_an_iterator, responders.starting_late])
def test_a_server_may_stop_at_the_content_length(stack, way):
    stack.runs(way, headers=LENGTH)
    stack.crawl(stops_at_length=True)

    hit = stack.crawl()

    assert (hit.from_storage, hit.chunks) == (True, [WHOLE])


@pytest.mark.parametrize("length", [0, 5, len(CHUNKS[0]), len(WHOLE) + 1])
@pytest.mark.parametrize(
    "way", [responders.as_a_list, responders.starting_late, responders.by_writing]
)
def test_a_body_that_belies_its_content_length_is_not_stored(stack, way, length):
    stack.runs(way, headers=[("Content-Length", str(length))])

    assert stack.crawl() == stack.without_the_cache()
    assert not stack.has_an_entry()


@pytest.mark.parametrize("length", [5, len(WHOLE) + 1])
def test_a_recheck_that_belies_its_content_length_replaces_nothing(stack, length):
    stack.make_stale("GET")
    stack.runs(responders.starting_late, 410, [("Content-Length", str(length))])
    stack.crawl()

    assert stack.crawl().status == "404 Not Found"


def test_a_recheck_does_not_read_an_endless_body(stack):
    def endless(start):
        start()
        while True:
            yield b"more"

    stack.make_stale("GET")
    stack.runs(endless)
    stack.crawl()

    assert stack.site.outcomes == {"recheck-gone": 1, "oversize": 1}


@pytest.mark.parametrize(("status", "size"), [(200, 10), (404, 10), (404, 60)])
def test_each_chunk_reaches_the_server_before_the_next_is_made(stack, status, size):
    made = []

    def streaming(start):
        start()
        for chunk in (b"a" * size, b"", b"b" * size, b"c" * size):
            made.append(chunk)
            yield chunk

    stack.runs(streaming, status)
    environ = stack.site.environ("/hat")

    with contextlib.closing(validator(stack.site.cache)(environ, lambda *_: print)) as body:
        assert made == []
        assert [(chunk, len(made)) for chunk in body] == list(zip(made, [1, 2, 3, 4], strict=True))


def serving_a_file(site, status, headers=(), agent=GOOGLEBOT):
    """The app's file wrapper, and what the server is given."""
    wrapper = FileWrapper(io.BytesIO(WHOLE), 8)

    def app(environ, start_response):
        start_response(status, [("Content-Type", "text/html"), *headers])
        return wrapper

    site.origin.app = app
    return wrapper, site.cache(site.environ("/hat", agent=agent), lambda *_: print)


@pytest.mark.parametrize(
    "response",
    [
        {"status": "200 OK"},
        {"status": "404 Not Found", "agent": BROWSER},
        {"status": "404 Not Found", "headers": [("Cache-Control", "no-store")]},
        {"status": "404 Not Found", "headers": [("Content-Length", "9999999")]},
    ],
    ids=str,
)
def test_a_file_that_will_not_be_stored_is_handed_back_for_sendfile(make_site, response):
    wrapper, given = serving_a_file(make_site(), **response)

    assert given is wrapper
    assert wrapper.filelike.tell() == 0


def test_a_404_from_a_file_is_stored_and_the_file_is_closed(make_site):
    site = make_site()
    wrapper, given = serving_a_file(site, "404 Not Found")

    assert b"".join(given) == WHOLE
    given.close()

    assert wrapper.filelike.closed
    assert site.crawl("/hat").body == WHOLE


def test_a_response_that_the_server_never_closes_gives_its_place_back(make_site):
    site = make_site(max_concurrent_captures=1)
    site.origin.app = App(responders.starting_late)
    forgotten = site.cache(site.environ("/hat"), lambda *_: print)
    next(iter(forgotten))
    site.crawl("/cap")

    del forgotten
    gc.collect()
    site.crawl("/cap")

    assert site.outcomes == {"capture-busy": 1, "stored": 1}
