"""Whatever the order of events, no stored answer is a wrong one and the counters add up."""

import contextlib
from itertools import count, product

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from negative_cache_wsgi.errors import StoreError

from ..support.model import CHECK_TIMEOUT_S, FRESH_S, Call
from ..support.model_faults import MemcachedFaults, Relay, SQLiteFaults
from ..support.model_fleet import ARMED, DRY, Fleet
from ..support.servers import wait_until
from ..support.site import BINGBOT, BROWSER, GOOGLEBOT, GOOGLEBOT_MOBILE, SHOP

# Repeats are weights: events have to meet on one entry to race.
pages = st.sampled_from([0, 0, 0, 1])
workers = st.sampled_from([*ARMED, *ARMED, DRY])
crawlers = st.sampled_from([GOOGLEBOT, GOOGLEBOT, BINGBOT, BINGBOT, GOOGLEBOT_MOBILE])
methods = st.sampled_from(["GET", "GET", "GET", "HEAD"])
answers = st.sampled_from([404] * 6 + [200] * 3 + [410, 301, 503, "snapshot 404", "snapshot 200"])
OTHER_CLIENTS = [
    {"agent": BROWSER},
    {"method": "POST"},
    {"headers": {"Cookie": "id=1"}},
    {"headers": {"Authorization": "Bearer x"}},
]
SLOW_ANSWERS = ["first GET", "GET", "body", "HEAD", "re-check by HEAD", "re-check by GET"]
LIVE_ANSWERS = {
    "200": (1, BINGBOT, 200),
    "redirect": (1, BINGBOT, 301),
    "snapshot": (1, BINGBOT, "snapshot 200"),
    "200 on a phone": (1, GOOGLEBOT_MOBILE, 200),
    "200 in a dry run": (DRY, GOOGLEBOT, 200),
}
RECHECK_ANSWERS = {
    "live re-check": 200,
    "failed re-check": 503,
    "snapshot re-check": "snapshot 404",
}
EVENTS = [*LIVE_ANSWERS, "purge", "invalidation", "unwritten 200", "200 begun in an outage"]
EVENTS += [*RECHECK_ANSWERS, "timeout", "failing purge", "failing invalidation", "listing"]
MEANWHILE = ["nothing", "another slow 404", "stored again"]
EVICTIONS = [None, "record", "body", "epoch"]
OUTCOME = "prerender_ops.negative_cache"
_runs = count()


class Crawling(RuleBasedStateMachine):
    """Runs share one fleet, and each has pages of its own."""

    def __init__(self, fleet):
        super().__init__()
        self.fleet, self.model = fleet, fleet.model
        run = next(_runs)
        self.paths = [f"/{run}/hat", f"/{run}/cap"]
        self.outage, self.store_is_down = contextlib.ExitStack(), False
        self.asked = dict.fromkeys(["miss", "revalidate", "answered"], 0)
        self.counted_before = self.counters()

    @initialize()
    def start_with_an_entry(self):
        self.crawl(0, 0, GOOGLEBOT, "GET", 404, slow=False)

    @rule(
        worker=workers,
        page=pages,
        agent=crawlers,
        method=methods,
        answer=answers,
        slow=st.booleans(),
    )
    def request(self, worker, page, agent, method, answer, slow):
        self.crawl(worker, page, agent, method, answer, slow)

    def crawl(self, worker, page, agent, method, answer, slow):
        """Returns the origin's calls that the request led to."""
        path, before = self.paths[page], set(self.fleet.held)
        result = self.fleet.request(worker, path, agent=agent, method=method)
        calls = list(set(self.fleet.held) - before)
        if isinstance(result, Call):
            self.asked["miss"] += 1
        else:
            assert agent != BINGBOT, "an excluded crawler was answered"
            assert worker != DRY, "a dry run answered"
            self.check_hit(path, agent == GOOGLEBOT_MOBILE, method, result, calls)
        for call in calls:
            call.status, call.snapshot = int(str(answer)[-3:]), isinstance(answer, str)
            if not slow:
                self.deliver(call)
        return calls

    def check_hit(self, path, mobile, method, reply, rechecks):
        age = self.model.check_answer(path, mobile, reply)
        assert reply.body.decode() == (f"call {reply.headers['X-Call']}" if method == "GET" else "")
        self.asked["answered"] += 1
        self.asked["revalidate"] += len(rechecks)
        under_way = [call for call in self.fleet.held if call.is_recheck]
        on_time = [call for call in under_way if not call.is_late(self.fleet.clock() + 1)]
        if age < FRESH_S:
            assert not rechecks, "a fresh entry was re-checked"
            self.model.reached["fresh hit"] += 1
        elif rechecks:
            assert [(c.path, c.mobile) for c in on_time].count((path, mobile)) == 1, "two re-checks"
            self.model.reached[f"stale hit with a {rechecks[0].method}"] += 1
        else:
            assert under_way, "a stale entry was answered, and nobody asked the origin"
            self.model.reached["stale hit without a re-check"] += 1

    @rule(worker=st.sampled_from(ARMED), page=pages, client=st.sampled_from(OTHER_CLIENTS))
    def visit(self, worker, page, client):
        call = self.fleet.request(worker, self.paths[page], **client)
        assert isinstance(call, Call), "a request that is no crawler's was answered"
        # It stays out of the model, so an answer that it stored or confirmed is caught.
        call.status = 404
        self.fleet.release(call, headers_only=False)

    @precondition(lambda self: self.fleet.held)
    @rule(which=st.integers(0, 5), headers_only=st.booleans(), probe=workers)
    def release(self, which, headers_only, probe):
        held = list(self.fleet.held)
        call = held[which % len(held)]
        self.deliver(call, headers_only and not call.is_recheck and not call.delivered_at)
        self.probe(probe, self.paths.index(call.path), call.mobile)

    def deliver(self, call, headers_only=False):
        self.fleet.release(call, headers_only)
        self.model.delivered(call, self.store_is_down)

    def probe(self, worker, page, mobile=False):
        """A crawler comes straight after an event, and finds the origin slow."""
        self.crawl(worker, page, GOOGLEBOT_MOBILE if mobile else GOOGLEBOT, "GET", 404, slow=True)

    @rule(minutes=st.sampled_from([10, 60, 60, 70, 200, 350, 360]), answer=answers, worker=workers)
    def come_back_later(self, minutes, answer, worker):
        self.fleet.clock.advance(minutes=minutes)
        self.crawl(worker, 0, GOOGLEBOT, "GET", answer, slow=True)

    @rule(worker=workers, page=pages, visits=st.integers(1, 3), head=st.booleans())
    def stay_dead_for_hours(self, worker, page, visits, head):
        agent, method = (BINGBOT, "HEAD") if head else (GOOGLEBOT, "GET")
        for _ in range(visits):
            self.fleet.clock.advance(hours=4)
            self.crawl(worker, page, agent, method, 404, slow=False)
        self.probe(0, page)

    @rule(
        slow=st.sampled_from(SLOW_ANSWERS),
        event=st.sampled_from(EVENTS),
        evicted=st.sampled_from(EVICTIONS),
        meanwhile=st.sampled_from(MEANWHILE),
    )
    def overtake(self, slow, event, evicted, meanwhile):
        """A whole race in one step, since chance seldom lines its parts up."""
        calls = self.start_a_slow_404(slow)
        self.happen(event)
        if evicted and not self.store_is_down:
            self.fleet.evict(evicted, self.paths[0])
        if meanwhile != "nothing":
            self.crawl(1, 0, GOOGLEBOT, "GET", 404, slow=meanwhile != "stored again")
        self.fleet.clock.advance(minutes=1)
        for call in calls:
            self.deliver(call)
        self.probe(1, 0)

    def start_a_slow_404(self, slow):
        if slow == "first GET":
            self.purge_or_invalidate(0, 0, everything=False)
        else:
            self.crawl(0, 0, BINGBOT, "GET", 404, slow=False)
        if slow == "re-check by GET":
            self.fleet.clock.advance(hours=4)
            self.crawl(0, 0, BINGBOT, "HEAD", 404, slow=False)
        self.fleet.clock.advance(hours=4 if slow.startswith("re-check") else 0)
        agent = GOOGLEBOT if slow.startswith("re-check") else BINGBOT
        calls = self.crawl(0, 0, agent, "HEAD" if slow == "HEAD" else "GET", 404, slow=True)
        if slow == "body":
            self.deliver(calls[0], headers_only=True)
        return calls

    def happen(self, event):
        if event in ("purge", "invalidation"):
            self.purge_or_invalidate(1, 0, everything=event == "invalidation")
        elif event.startswith("failing"):
            self.end_outage()
            self.start_outage(1)
            self.purge_or_invalidate(1, 0, everything="invalidation" in event)
            self.probe(0, 0)
            self.end_outage()
        elif event == "listing":
            self.end_outage()
            self.list_or_unlist(1, 0, briefly=True, probe=0, answer=503)
            self.list_or_unlist(1, 0, briefly=True, probe=0, answer=404)
        elif event == "unwritten 200":
            calls = self.crawl(1, 0, BINGBOT, "GET", 200, slow=True)
            self.end_outage()
            self.start_outage(1)
            self.deliver(calls[0])
            self.end_outage()
        elif event == "200 begun in an outage":
            self.end_outage()
            self.start_outage(0)
            calls = self.crawl(0, 0, BINGBOT, "GET", 200, slow=True)
            self.end_outage()
            self.crawl(1, 0, GOOGLEBOT, "GET", 404, slow=False)
            self.deliver(calls[0])
        elif event in ("timeout", *RECHECK_ANSWERS):
            self.fleet.clock.advance(seconds=CHECK_TIMEOUT_S + 1)
            if event != "timeout":
                self.crawl(1, 0, GOOGLEBOT, "GET", RECHECK_ANSWERS[event], slow=False)
        else:
            worker, agent, answer = LIVE_ANSWERS[event]
            self.crawl(worker, 0, agent, "GET", answer, slow=False)

    @rule(worker=workers, page=pages, everything=st.booleans())
    def purge_or_invalidate(self, worker, page, everything):
        cache = self.fleet.workers[worker].cache
        try:
            cache.invalidate() if everything else cache.purge(SHOP + self.paths[page])
        except StoreError:
            assert self.store_is_down
            return
        for path in self.paths if everything else [self.paths[page]]:
            self.model.bar(path, "an invalidation" if everything else "a purge")

    @precondition(lambda self: not self.model.guard_is_down)
    @rule(worker=workers, page=pages, briefly=st.booleans(), probe=workers, answer=answers)
    def list_or_unlist(self, worker, page, briefly, probe, answer):
        for _ in range(2 if briefly else 1):
            self.model.listed = (self.model.listed & set(self.paths)) ^ {self.paths[page]}
            self.fleet.workers[worker].lists("/", *self.model.listed)
            guarded = self.fleet.counted(f"{OUTCOME}.guarded-listed")
            self.crawl(probe, page, GOOGLEBOT, "GET", answer, slow=False)
            if self.fleet.counted(f"{OUTCOME}.guarded-listed") > guarded and not self.store_is_down:
                self.model.bar(self.paths[page], "the guard's refusal")

    @precondition(lambda self: not self.store_is_down)
    @rule(what=st.sampled_from(EVICTIONS[1:]), page=pages)
    def evict(self, what, page):
        self.fleet.evict(what, self.paths[page])

    @rule(part=st.sampled_from([*ARMED, "guard"]), answer=answers, agent=crawlers)
    def start_or_end_an_outage(self, part, answer, agent):
        if self.store_is_down or self.model.guard_is_down:
            self.end_outage()
        else:
            self.start_outage(part)
        self.crawl(0 if part == "guard" else part, 0, agent, "GET", answer, slow=False)

    def start_outage(self, part):
        if part == "guard":
            self.outage.enter_context(self.fleet.faults.guard_outage())
            self.model.guard_is_down = True
        else:
            self.outage.enter_context(self.fleet.faults.store_outage(part))
            self.store_is_down = True

    def end_outage(self):
        self.outage.close()
        self.store_is_down = self.model.guard_is_down = False
        for site in self.fleet.workers:
            site.cache.runtime.tend()
        self.model.outage_ended()

    def counters(self):
        misses, rechecks, served, served_misses, served_rechecks = self.fleet.counted(
            *("origin_fetch.miss", "origin_fetch.revalidate", "bot_serve."),
            *("bot_serve.origin.miss.", "bot_serve.origin.negative-revalidate."),
        )
        assert (misses, rechecks) == (served_misses, served_rechecks)
        return {"miss": misses, "revalidate": rechecks, "answered": served - misses}

    @invariant()
    def the_origins_requests_are_the_counted_ones(self):
        counted = {name: n - self.counted_before[name] for name, n in self.counters().items()}
        assert counted == self.asked

    def teardown(self):
        self.end_outage()
        for call in list(self.fleet.held):
            call.status = 503
            self.fleet.release(call, headers_only=False)


@pytest.fixture(params=["sqlite", "memcached"])
def fleet(request, make_site, tmp_path):
    path = tmp_path / "cache.sqlite3"
    if request.param == "sqlite":
        faults = SQLiteFaults(path)
    else:
        faults = MemcachedFaults(path, request.getfixturevalue("memcached"))
    with contextlib.closing(faults):
        yield Fleet(make_site, faults)


def test_no_order_of_events_gives_a_wrong_answer(fleet):
    run_state_machine_as_test(
        lambda: Crawling(fleet), settings=settings(max_examples=50, stateful_step_count=30)
    )

    reached = fleet.model.reached
    for wanted in ("fresh hit", "stale hit with a HEAD", "stale hit with a GET", "overtaken"):
        assert any(wanted in name for name in reached), f"the runs never reached: {wanted}"
    outcomes = ("gone", "live", "moved", "error")
    started, *ended = fleet.counted(
        "origin_fetch.revalidate", *(f"{OUTCOME}.recheck-{o}" for o in outcomes)
    )
    assert sum(ended) == started


def test_no_slow_404_wins_any_race(fleet):
    plain = product(SLOW_ANSWERS, EVENTS, [None], MEANWHILE)
    with_evictions = product(SLOW_ANSWERS, ["200", "invalidation"], EVICTIONS[1:], MEANWHILE)
    for race in (*plain, *with_evictions):
        machine = Crawling(fleet)
        try:
            machine.overtake(*race)
            machine.the_origins_requests_are_the_counted_ones()
        except AssertionError as error:
            raise AssertionError(f"in the race {race}") from error
        finally:
            machine.teardown()

    events = ("a 200", "an unwritten 200", "a purge", "an invalidation")
    overtaken = {f"{slow} overtaken by {event}" for slow in ("404", "re-check") for event in events}
    assert overtaken | {"late re-check"} <= set(fleet.model.reached)


def test_a_200_whose_write_vanished_on_the_way_to_memcached_is_made_good(make_site, memcached):
    relay = Relay(memcached)
    cut_off, other = make_site(memcached=[relay.address]), make_site(memcached=[memcached.address])

    def live_page_while_a_404_is_stored(environ, start_response):
        other.origin.app = None
        wait_until(lambda: other.crawl("/hat").from_storage)
        relay.is_cut = True
        other.origin.answers(200)
        return other.origin(environ, start_response)

    with contextlib.closing(relay):
        cut_off.origin.app = live_page_while_a_404_is_stored
        assert cut_off.crawl("/hat").status == 200
        wait_until(lambda: relay.has_lost_data)
        relay.is_cut = False

        wait_until(lambda: other.crawl("/hat").status == 200, 10, "the worker to notice its loss")
