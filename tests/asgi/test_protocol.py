"""What is particular to ASGI: the loop, the lifespan, streams, and other kinds of connection."""

import asyncio
import contextlib
import threading

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, HTMLResponse, StreamingResponse

from negative_cache_wsgi import NegativeCache, SettingsError
from negative_cache_wsgi.asgi import NegativeCacheMiddleware, get_cache
from negative_cache_wsgi.targets.worker import Worker
from negative_cache_wsgi.testing import empty_cache

from ..support.asgi import AsgiSite, call, on_loop, reply_of, server_loop
from ..support.faults import paused
from ..support.servers import Memcached
from ..support.site import BROWSER, SHOP

START = {"type": "http.response.start", "status": 404, "headers": []}


def chunk(body, more=False):
    return {"type": "http.response.body", "body": body, "more_body": more}


@pytest.fixture
def site_class():
    return AsgiSite


@pytest.fixture
def around(make_site):
    """A site whose origin is the given ASGI app."""

    def make(app, **settings):
        site = make_site(**settings)
        site.cache = NegativeCacheMiddleware(app, site.settings, clock=site.clock)
        return site

    return make


@pytest.fixture
def shop(make_site):
    """A FastAPI app that notes what each request finds."""
    site = make_site()

    @contextlib.asynccontextmanager
    async def lifespan(app):
        app.state.events = ["started"]
        yield {"browser": asyncio.get_running_loop()}
        app.state.events.append("stopped")

    site.app = app = FastAPI(lifespan=lifespan)
    app.add_middleware(NegativeCacheMiddleware, settings=site.settings, clock=site.clock)

    @app.get("/{name}")
    async def page(name: str, request: Request):
        assert request.state.browser is asyncio.get_running_loop()
        request.app.state.events.append((name, request.headers.get("x_tenant")))
        return HTMLResponse("<html><title>Hat</title>", 200 if name == "hat" else 404)

    site.cache = get_cache(app)
    return site


@contextlib.contextmanager
def running(app):
    """Yields the lifespan's state."""
    state, inbox, outbox = {}, asyncio.Queue(), asyncio.Queue()
    scope = {"type": "lifespan", "state": state}
    life = asyncio.run_coroutine_threadsafe(app(scope, inbox.get, outbox.put), server_loop())
    for event in ("startup", "shutdown"):
        on_loop(inbox.put({"type": f"lifespan.{event}"}))
        assert on_loop(outbox.get()) == {"type": f"lifespan.{event}.complete"}
        if event == "startup":
            yield state
    life.result(30)


def test_a_recheck_runs_on_the_apps_loop_with_its_state_and_the_crawlers_headers(shop):
    with running(shop.app) as state:
        replies = []
        for hours in (0, 2):
            shop.clock.advance(hours=hours)
            scope = {**shop.scope("/cap"), "state": dict(state)}
            scope["headers"] += [(b"x_tenant", b"hats"), (b"range", b"bytes=0-1")]
            replies.append(reply_of(on_loop(call(shop.app, scope))))

    assert [reply.from_storage for reply in replies] == [False, True]
    assert shop.app.state.events == ["started", ("cap", "hats"), ("cap", "hats"), "stopped"]
    assert shop.outcomes == {"stored": 1, "recheck-gone": 1}


def test_the_worker_runs_the_lifespan_itself_where_no_server_does(shop):
    shop.lists("/hat", "/cap")

    counts = Worker(shop.cache, rate=1000).run_once()
    shop.cache.close()

    assert (counts["indexable"], counts["http-gone"]) == (1, 1)
    assert shop.app.state.events[::3] == ["started", "stopped"]


def test_the_worker_needs_no_lifespan(make_site):
    site = make_site()

    async def http_only(scope, receive, send):
        if scope["type"] != "http":
            raise ValueError("only HTTP")
        assert scope["negative_cache.render"]
        await send(START)
        await send(chunk(b"Gone"))

    site.cache = NegativeCacheMiddleware(http_only, site.settings, clock=site.clock)
    site.lists("/cap")

    assert Worker(site.cache).run_once()["http-gone"] == 1


def test_a_hung_store_does_not_hold_up_the_loop(make_site):
    with Memcached() as node:
        site = make_site(memcached=[node.address], store_timeout_ms=60_000)
        site.crawl("/hat")
        with paused(node):
            crawl = asyncio.run_coroutine_threadsafe(
                call(site.cache, site.scope("/hat")), server_loop()
            )
            site.origin.answers(200)
            assert site.request("/cap", agent=BROWSER).status == 200
            assert not crawl.done()

        assert reply_of(crawl.result(30)).from_storage


def test_no_store_is_touched_from_the_loop(site, monkeypatch):
    threads, runtime = set(), site.cache.runtime

    def noting(run):
        def note_and_run(*arguments):
            threads.add(threading.current_thread().name)
            return run(*arguments)

        return note_and_run

    for part, name in ((runtime.nodes.only, "run"), (runtime.database, "query")):
        monkeypatch.setattr(part, name, noting(getattr(part, name)))

    for status in (404, 404, 200, 200):
        site.origin.answers(status)
        site.crawl("/hat")
        site.clock.advance(hours=2)

    assert "negative-cache-store" in threads
    assert all(name.startswith("negative-cache-") for name in threads)


@pytest.mark.parametrize("kind", ["websocket", "webtransport"])
def test_other_connections_pass_through_untouched(around, kind):
    given = []

    async def app(*arguments):
        given.extend(arguments)

    arguments = {"type": kind}, object(), object()
    on_loop(around(app).cache(*arguments))

    assert all(one is other for one, other in zip(given, arguments, strict=True))


def test_a_stream_is_passed_on_as_it_comes_and_then_stored(around):
    sent = []

    async def app(scope, receive, send):
        await send({**START, "headers": iter([(b"x-a", b"1")])})
        for number, body in enumerate((b"one ", b"two"), 2):
            await send(chunk(body, more=number == 2))
            assert len(sent) == number

    async def note(message):
        sent.append(message)

    site = around(app)
    on_loop(site.cache(site.scope("/hat"), None, note))

    assert reply_of(sent).headers["X-A"] == "1"
    assert site.crawl("/hat")[::2] == (404, b"one two")
    assert site.outcomes == {"stored": 1}


@pytest.mark.parametrize("ending", ["returns", "raises", "is cancelled", "raises after the end"])
def test_a_response_that_goes_wrong_is_not_stored_and_frees_its_place(around, ending):
    async def app(scope, receive, send):
        await send(START)
        await send(chunk(b"one", more=ending != "raises after the end"))
        if ending != "returns":
            raise asyncio.CancelledError if ending == "is cancelled" else ZeroDivisionError

    site = around(app, max_concurrent_captures=1)
    for _ in "12":
        with contextlib.nullcontext() if ending == "returns" else pytest.raises(BaseException):
            site.crawl("/hat")

    assert "capture-busy" not in site.outcomes
    assert site.cache.explain(f"{SHOP}/hat")["outcome"] == "miss"


def test_a_disconnect_reaches_the_app(around):
    async def app(scope, receive, send):
        assert await receive() == {"type": "http.disconnect"}

    async def gone():
        return {"type": "http.disconnect"}

    site = around(app)
    on_loop(site.cache(site.scope("/hat"), gone, None))

    assert site.outcomes == {}


@pytest.mark.parametrize("spec_version", ["2.3", "2.4"])
def test_a_stream_that_the_client_cuts_short_is_not_stored(around, spec_version):
    app, hung_up = FastAPI(), asyncio.Event()

    @app.middleware("http")
    async def passing(request, call_next):
        return await call_next(request)

    @app.get("/hat")
    async def page():
        async def halves():
            yield b"one "
            await asyncio.sleep(30 if spec_version == "2.3" else 0)
            yield b"two"

        return StreamingResponse(halves(), 404)

    async def receive():
        await hung_up.wait()
        return {"type": "http.disconnect"}

    async def send(message):
        if message.get("body"):
            hung_up.set()
            if spec_version == "2.4":
                raise ConnectionResetError

    site = around(app)
    scope = {**site.scope("/hat"), "asgi": {"spec_version": spec_version}}
    with contextlib.suppress(ConnectionResetError):
        on_loop(site.cache(scope, receive, send))

    assert hung_up.is_set()
    assert site.outcomes == {}


def test_a_stream_that_ends_properly_after_a_failed_send_is_not_stored(around):
    async def app(scope, receive, send):
        await send(START)
        with contextlib.suppress(OSError):
            await send(chunk(b"one ", more=True))
        await send(chunk(b""))

    async def send(message):
        if message.get("body"):
            raise ConnectionResetError

    site = around(app)
    on_loop(site.cache(site.scope("/hat"), None, send))

    assert site.outcomes == {}


def test_a_file_that_the_server_sends_is_stored(around, tmp_path):
    (file := tmp_path / "404.html").write_bytes(b"Gone")
    site = around(FileResponse(file, 404))
    scope = {**site.scope("/hat"), "extensions": {"http.response.pathsend": {}}}

    assert on_loop(call(site.cache, scope))[1]["path"] == str(file)
    assert site.crawl("/hat").from_storage
    assert site.crawl("/hat").body == b"Gone"


def sending(file):
    async def app(scope, receive, send):
        await send(START)
        await send({"type": "http.response.pathsend", "path": str(file)})

    return app


def test_a_recheck_reads_a_file_too(around, tmp_path):
    (file := tmp_path / "404.html").write_bytes(b"Gone")
    site = around(sending(file))
    site.crawl("/hat")
    file.write_bytes(b"Long gone")
    for _ in "12":
        site.clock.advance(hours=4)
        site.crawl("/hat")

    assert site.crawl("/hat").body == b"Long gone"
    assert site.outcomes == {"stored": 1, "recheck-gone": 2}


@pytest.mark.parametrize(("size", "outcomes"), [(None, {}), (2001, {"oversize": 1})])
def test_a_file_that_is_missing_or_too_long_is_only_passed_on(around, tmp_path, size, outcomes):
    file = tmp_path / "404.html"
    if size:
        file.write_bytes(b"x" * size)
    site = around(sending(file), max_bytes=2000)

    assert len(on_loop(call(site.cache, site.scope("/hat")))) == 2
    assert site.outcomes == outcomes


def test_a_recheck_stops_a_stream_that_never_ends(around):
    async def endless():
        while True:
            yield b"more"
            await asyncio.sleep(0)

    async def app(scope, receive, send):
        live = scope["method"] == "HEAD"
        response = StreamingResponse(endless()) if live else HTMLResponse("Gone", 404)
        await response(scope, receive, send)

    site = around(app)
    site.crawl("/hat")
    site.clock.advance(hours=2)
    site.crawl("/hat")

    assert site.outcomes == {"stored": 1, "recheck-live": 1}


def test_a_header_with_underscores_does_not_stand_for_the_one_with_dashes(make_site):
    site = make_site()
    forged = site.scope("/hat")
    forged["headers"].append((b"x_api_key", b"k"))
    on_loop(call(site.cache, forged))

    assert not site.crawl("/hat", headers={"X-Api-Key": "k"}).from_storage


def test_a_mounted_app_is_keyed_by_its_whole_path_whatever_the_server(make_site):
    site = make_site()
    scope = {**site.scope("/shop/hat"), "root_path": "/shop"}
    on_loop(call(site.cache, dict(scope)))

    assert reply_of(on_loop(call(site.cache, {**scope, "path": "/hat"}))).from_storage
    assert site.cache.purge(f"{SHOP}/shop/hat")


@pytest.mark.parametrize("app", [FastAPI(), call], ids=["object", "function"])
def test_the_wsgi_middleware_refuses_an_asgi_app(app):
    with pytest.raises(SettingsError, match=r"ASGI .*NegativeCacheMiddleware"):
        NegativeCache(app, {})


def test_the_asgi_middleware_refuses_a_wsgi_app():
    with pytest.raises(SettingsError, match=r"WSGI .*NegativeCache\b"):
        NegativeCacheMiddleware(lambda environ, start_response: [], {})


def test_an_apps_tests_can_have_an_empty_cache(make_site):
    site = make_site()
    site.crawl("/hat")

    with empty_cache(site.cache):
        assert [site.crawl("/hat").from_storage for _ in "12"] == [False, True]
