"""Whatever the order of events, no stored answer is a wrong one and the counters add up."""

import contextlib
from itertools import count, cycle, islice, product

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

from ..support.model import CHECK_TIMEOUT_S, FRESH_S, WORDS, Call
from ..support.model_faults import MemcachedFaults, RedisFaults, Relay, SQLiteFaults
from ..support.model_fleet import ARMED, DRY, NEXT_RELEASE, Fleet
from ..support.servers import wait_until
from ..support.site import AHREFS, BINGBOT, BROWSER, GOOGLEBOT, GOOGLEBOT_MOBILE, SHOP

# Repeats are weights: events have to meet on one entry to race.
pages = st.sampled_from([0, 0, 0, 1])
workers = st.sampled_from([*ARMED * 3, DRY, DRY, NEXT_RELEASE])
crawlers = st.sampled_from([GOOGLEBOT, GOOGLEBOT, BINGBOT, BINGBOT, GOOGLEBOT_MOBILE, AHREFS])
methods = st.sampled_from(["GET", "GET", "GET", "HEAD"])
answers = st.sampled_from(
    [404] * 9 + [200] * 2 + [410, 301, 503, "snapshot 404", "snapshot 200", "brief 404"]
)
OTHER_CLIENTS = [
    {"agent": BROWSER},
    {"method": "POST"},
    {"headers": {"Cookie": "id=1"}},
    {"headers": {"Authorization": "Bearer x"}},
    {"agent": "Mozilla/5.0 (compatible; Google-InspectionTool/1.0;)"},
    {"agent": "Mozilla/5.0+(compatible; UptimeRobot/2.0; http://www.uptimerobot.com/)"},
    {"agent": "Mozilla/5.0 (Linux; Android 9; SM-G960F) SogouMSE,SogouMobileBrowser/5.28"},
]
SLOW_ANSWERS = ["first GET", "GET", "body", "HEAD", "re-check by HEAD", "re-check by GET"]
LIVE_ANSWERS = {
    "200": (1, BINGBOT, 200),
    "redirect": (1, BINGBOT, 301),
    "snapshot": (1, BINGBOT, "snapshot 200"),
    "200 on a phone": (1, GOOGLEBOT_MOBILE, 200),
    "200 in a dry run": (DRY, GOOGLEBOT, 200),
    "redirect in a dry run": (DRY, GOOGLEBOT, 301),
}
RECHECK_ANSWERS = {
    "live re-check": 200,
    "failed re-check": 503,
    "snapshot re-check": "snapshot 404",
}
DROPS = ["purge", "invalidation", "section's invalidation"]
EVENTS = [*LIVE_ANSWERS, *DROPS, "unwritten 200", "200 begun in an outage"]
EVENTS += [*RECHECK_ANSWERS, "timeout", "failing purge", "failing invalidation", "listing"]
EVENTS += ["write", "404 on the next release"]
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
        self.paths = [f"/{run}/hats/red", f"/{run}/caps/red"]
        self.others = (f"/{run}/other/{number}" for number in count())
        self.outage = contextlib.ExitStack()
        self.asked = dict.fromkeys(["miss", "revalidate", "answered", "probe", "live", "moved"], 0)
        # The breaker, and what probes have found, must not carry over from the last run.
        fleet.clock.advance(hours=1)
        fleet.evict("epoch", self.paths[0])
        self.model.start_over()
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
        target, before = page if isinstance(page, str) else self.paths[page], set(self.fleet.held)
        predicted = self.predictions(worker)
        result = self.fleet.request(worker, target, agent=agent, method=method)
        calls = list(set(self.fleet.held) - before)
        if isinstance(result, Call):
            self.asked["miss"] += 1
            result.was_predicted = self.predictions(worker) > predicted
        else:
            assert agent != BINGBOT, "an excluded crawler was answered"
            assert worker != DRY, "a dry run answered"
            self.check_hit(self.fleet.asked, method, result, calls)
        for call in calls:
            kind, _, status = str(answer).rpartition(" ")
            call.status, call.snapshot = int(status), kind == "snapshot"
            call.word = "" if call.snapshot else kind
            if not slow:
                self.deliver(call)
        return calls

    def predictions(self, worker):
        outcomes = self.fleet.workers[worker].outcomes if worker == DRY else {}
        return outcomes.get("would-serve", 0) + outcomes.get("would-revalidate", 0)

    def check_hit(self, asked, method, reply, rechecks):
        age = self.model.check_answer(asked, reply)
        assert reply.body.decode() == (f"call {reply.headers['X-Call']}" if method == "GET" else "")
        self.asked["answered"] += 1
        self.asked["revalidate"] += len(rechecks)
        under_way = [call for call in self.fleet.held if call.is_recheck]
        on_time = [call for call in under_way if not call.is_late(self.fleet.clock() + 1)]
        if age < FRESH_S:
            assert not rechecks, "a fresh entry was re-checked"
            self.model.reached["fresh hit"] += 1
        elif rechecks:
            assert [c.asked.variant for c in on_time].count(asked.variant) == 1, "two re-checks"
            self.model.reached[f"stale hit with a {rechecks[0].method}"] += 1
        else:
            assert under_way, "a stale entry was answered, and nobody asked the origin"
            self.model.reached["stale hit without a re-check"] += 1

    @rule(
        worker=st.sampled_from(ARMED),
        page=pages,
        client=st.sampled_from(OTHER_CLIENTS),
        status=st.sampled_from([404, 404, 200, 302]),
    )
    def visit(self, worker, page, client, status):
        self.crawl(0, page, GOOGLEBOT, "GET", 404, slow=False)
        self.send_other_client(worker, page, client, status)
        self.follow(1, page)

    def send_other_client(self, worker, page, client, status):
        call = self.fleet.request(worker, self.paths[page], **client)
        assert isinstance(call, Call), "a request that is no crawler's was answered"
        # Its 404 stays out of the model, so an answer that it stored or confirmed is caught.
        call.status = status
        self.fleet.release(call, headers_only=False)
        if status != 404:
            self.model.sighted(self.paths[page], by_write="method" in client)

    @rule(path=st.sampled_from(["/robots.txt", "/.well-known/acme-challenge/x", "/sitemap.xml"]))
    def ask_about_the_whole_site(self, path):
        for _ in range(2):
            assert self.crawl(0, path, GOOGLEBOT, "GET", 404, slow=False), f"{path} was stored"

    @rule(minutes=st.sampled_from([0, 70, 400]), worker=workers, page=pages)
    def add_an_ignored_parameter(self, minutes, worker, page):
        self.fleet.clock.advance(minutes=minutes)
        self.crawl(worker, f"{self.paths[page]}?utm_id=1", GOOGLEBOT, "GET", 404, slow=False)
        self.follow(worker, page)

    @rule(minutes=st.sampled_from([10, 70]), page=pages)
    def come_as_another_crawler(self, minutes, page):
        for wait in (0, minutes):
            self.crawl(0, page, GOOGLEBOT, "GET", 404, slow=False)
            self.fleet.clock.advance(minutes=wait)
        self.crawl(0, page, GOOGLEBOT, "GET", 404, slow=False)
        self.crawl(1, page, AHREFS, "GET", 404, slow=True)

    @rule(
        word=st.sampled_from([word for word in WORDS if word]),
        method=methods,
        minutes=st.sampled_from([0, 20, 70]),
    )
    def say_how_long_to_keep_it(self, word, method, minutes):
        self.crawl(0, 0, BINGBOT, method, f"{word} 404", slow=False)
        self.fleet.clock.advance(minutes=minutes)
        self.follow(1, 0)

    @precondition(lambda self: not (self.model.store_is_down or self.model.guard_is_down))
    @rule(blind_to=st.sampled_from([(), ("HEAD",), ("HEAD", "GET")]), hours=st.integers(0, 2))
    def probe_a_live_page(self, blind_to, hours):
        """A stale entry is re-checked, and then a probe shows what the re-check was worth."""
        self.crawl(0, 0, GOOGLEBOT, "GET", 404, slow=False)
        self.fleet.clock.advance(hours=2)
        rechecked = [x.is_recheck for x in self.crawl(0, 0, GOOGLEBOT, "GET", 404, slow=False)]
        self.fleet.workers[0].cache.runtime.probes._passed.clear()  # or they would back off
        probes, self.fleet.blind_to = len(self.fleet.probes), blind_to
        self.crawl(0, next(self.others), GOOGLEBOT, "GET", 200, slow=False)
        self.fleet.blind_to = ()
        assert len(self.fleet.probes) > probes or not any(rechecked), "no probe was sent"
        for _ in range(2):
            self.crawl(1, 0, GOOGLEBOT, "GET", 404, slow=False)
            self.fleet.clock.advance(hours=hours)

    @precondition(lambda self: not self.model.store_is_down)
    @rule(page=pages, minutes=st.sampled_from([1, 30]))
    def deploy_badly_and_roll_back(self, page, minutes):
        others = list(islice(self.others, 5))

        def crawl_all(paths, status):
            for worker, path in zip(cycle(ARMED), paths):
                self.crawl(worker, path, GOOGLEBOT, "GET", status, slow=False)

        crawl_all(others, 200)
        broken_at = self.fleet.clock()
        crawl_all([page, *others], 404)
        self.fleet.clock.advance(minutes=minutes)
        crawl_all([1 - page], 404)
        crawl_all(others * 2, 200)
        self.model.rolled_back(broken_at)
        self.fleet.clock.advance(seconds=1)
        crawl_all([0, 1], 404)
        self.model.reached["bad deploy"] += 1

    @precondition(lambda self: self.fleet.held)
    @rule(which=st.integers(0, 5), headers_only=st.booleans(), follower=workers)
    def release(self, which, headers_only, follower):
        held = list(self.fleet.held)
        call = held[which % len(held)]
        self.deliver(call, headers_only and not call.is_recheck and not call.delivered_at)
        self.follow(follower, call.asked.path, call.asked.mobile)

    def deliver(self, call, headers_only=False):
        if call.was_predicted and not call.delivered_at and call.status < 400:
            self.asked["live" if call.status < 300 else "moved"] += 1
        probes = len(self.fleet.probes)
        self.fleet.release(call, headers_only)
        self.model.delivered(call)
        if sent := len(self.fleet.probes) - probes:
            self.asked["probe"] += sent
            self.model.probed(self.fleet.blind_to)

    def follow(self, worker, page, mobile=False):
        """A crawler comes straight after an event, and finds the origin slow."""
        self.crawl(worker, page, GOOGLEBOT_MOBILE if mobile else GOOGLEBOT, "GET", 404, slow=True)

    @rule(minutes=st.sampled_from([10, 60, 60, 70, 200, 350, 360]), answer=answers, worker=workers)
    def come_back_later(self, minutes, answer, worker):
        self.fleet.clock.advance(minutes=minutes)
        self.crawl(worker, 0, GOOGLEBOT, "GET", answer, slow=True)

    @rule(worker=workers, page=pages, visits=st.sampled_from([1, 2, 3, 8]), head=st.booleans())
    def stay_dead_for_hours(self, worker, page, visits, head):
        agent, method = (BINGBOT, "HEAD") if head else (GOOGLEBOT, "GET")
        for _ in range(visits):
            self.fleet.clock.advance(hours=4)
            self.crawl(worker, page, agent, method, 404, slow=False)
        self.follow(0, page)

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
        if evicted and not self.model.store_is_down:
            self.evict(evicted, 0)
        if meanwhile != "nothing":
            self.crawl(1, 0, GOOGLEBOT, "GET", 404, slow=meanwhile != "stored again")
        self.fleet.clock.advance(minutes=1)
        for call in calls:
            self.deliver(call)
        if not self.model.store_is_down:
            for began in self.fleet.stored_calls(self.paths[0]):
                self.model.check_stored(self.paths[0], began)
        self.follow(NEXT_RELEASE if "release" in event else 1, 0)

    def start_a_slow_404(self, slow):
        if slow == "first GET":
            self.purge_or_invalidate(0, 0, "purge")
        else:
            self.crawl(0, 0, GOOGLEBOT, "GET", 404, slow=False)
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
        if event in DROPS:
            self.purge_or_invalidate(1, 0, event)
        elif event == "write":
            self.send_other_client(1, 0, {"method": "PUT"}, 200)
        elif event == "404 on the next release":
            self.crawl(NEXT_RELEASE, 0, GOOGLEBOT, "GET", 404, slow=False)
        elif event.startswith("failing"):
            self.end_outage()
            self.start_outage(1)
            self.purge_or_invalidate(1, 0, event.removeprefix("failing "))
            self.follow(0, 0)
            self.end_outage()
        elif event == "listing":
            self.end_outage()
            self.list_or_unlist(1, 0, briefly=True, follower=0, answer=503)
            self.list_or_unlist(1, 0, briefly=True, follower=0, answer=404)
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

    @rule(worker=workers, page=pages, drop=st.sampled_from(DROPS))
    def purge_or_invalidate(self, worker, page, drop):
        cache, path = self.fleet.workers[worker].cache, self.paths[page]
        prefix = "/" if drop == "invalidation" else path.removesuffix("red")
        try:
            if drop == "purge":
                cache.purge(SHOP + path)
            else:
                cache.invalidate(None if drop == "invalidation" else prefix)
        except StoreError:
            assert self.model.store_is_down
            for each in self.paths:
                self.model.may_forget(each, history=True)
            return
        why = f"an {drop}" if drop == "invalidation" else f"a {drop}"
        for each in self.paths:
            if each.startswith(prefix):
                self.model.bar(each, why, drops=drop == "purge")

    @precondition(lambda self: not self.model.guard_is_down)
    @rule(worker=workers, page=pages, briefly=st.booleans(), follower=workers, answer=answers)
    def list_or_unlist(self, worker, page, briefly, follower, answer):
        for _ in range(2 if briefly else 1):
            self.model.listed = (self.model.listed & set(self.paths)) ^ {self.paths[page]}
            self.fleet.workers[worker].lists("/", *self.model.listed)
            guarded = self.fleet.counted(f"{OUTCOME}.guarded-listed")
            self.crawl(follower, page, GOOGLEBOT, "GET", answer, slow=False)
            if (
                self.fleet.counted(f"{OUTCOME}.guarded-listed") > guarded
                and not self.model.store_is_down
            ):
                self.model.bar(self.paths[page], "the guard's refusal")

    @precondition(lambda self: not self.model.store_is_down)
    @rule(what=st.sampled_from(EVICTIONS[1:]), page=pages)
    def evict(self, what, page):
        self.fleet.evict(what, self.paths[page])
        if what == "epoch":
            self.model.lost_the_epoch()
        elif what == "record":
            self.model.may_forget(self.paths[page], history=True)

    @precondition(lambda self: not (self.model.store_is_down or self.model.guard_is_down))
    @rule(event=st.sampled_from([*DROPS, "200", "write", None]), follower=workers)
    def restore_a_backup(self, event, follower):
        """Only what the fleet has seen of the serial tells it that the store has gone back."""
        self.crawl(0, 0, GOOGLEBOT, "GET", 404, slow=False)
        had_entry, backup = self.fleet.stored_calls(self.paths[0]), self.fleet.back_up(self.paths)
        if event and had_entry:
            self.happen(event)
        self.fleet.tend()
        self.fleet.restore(backup)
        for path in self.paths:
            self.model.may_forget(path, history=True)
        self.follow(follower, 0)
        self.model.reached["restore"] += 1

    @rule(hours=st.sampled_from([2, 26]), drop=st.sampled_from(DROPS[1:]))
    def release_and_ban_after_a_while(self, hours, drop):
        for wait in (hours, 0):
            for agent in (GOOGLEBOT, AHREFS):
                self.crawl(0, 0, agent, "GET", 404, slow=False)
            self.fleet.clock.advance(hours=wait)
        self.crawl(NEXT_RELEASE, 0, GOOGLEBOT, "GET", 404, slow=False)
        self.purge_or_invalidate(1, 0, drop)
        self.crawl(0, 0, AHREFS, "GET", 404, slow=False)
        self.follow(0, 0)

    @rule(part=st.sampled_from([*ARMED, "guard"]), answer=answers, agent=crawlers)
    def start_or_end_an_outage(self, part, answer, agent):
        if self.model.store_is_down or self.model.guard_is_down:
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
            self.model.store_is_down = True

    def end_outage(self):
        self.outage.close()
        self.fleet.tend()
        self.model.outage_ended()

    def counters(self):
        misses, rechecks, served, served_misses, served_rechecks, *others = self.fleet.counted(
            *("origin_fetch.miss", "origin_fetch.revalidate", "bot_serve."),
            *("bot_serve.origin.miss.", "bot_serve.origin.negative-revalidate."),
            *("origin_fetch.probe", f"{OUTCOME}.would-serve-live", f"{OUTCOME}.would-serve-moved"),
        )
        assert (misses, rechecks) == (served_misses, served_rechecks)
        return dict(zip(self.asked, [misses, rechecks, served - misses, *others], strict=True))

    @invariant()
    def the_origins_requests_are_the_counted_ones(self):
        counted = {name: n - self.counted_before[name] for name, n in self.counters().items()}
        assert counted == self.asked

    @invariant()
    def the_origin_is_asked_as_the_crawler_asked_it(self):
        assert not self.fleet.faulty_asks

    def teardown(self):
        self.end_outage()
        for call in list(self.fleet.held):
            call.status = 503
            self.fleet.release(call, headers_only=False)


@pytest.fixture(params=["sqlite", "memcached", "redis"])
def fleet(request, make_site, tmp_path):
    path = tmp_path / "cache.sqlite3"
    if request.param == "sqlite":
        faults = SQLiteFaults(path)
    else:
        kind = MemcachedFaults if request.param == "memcached" else RedisFaults
        faults = kind(path, request.getfixturevalue(request.param))
    with contextlib.closing(faults):
        yield Fleet(make_site, faults)


def test_no_order_of_events_gives_a_wrong_answer(fleet):
    run_state_machine_as_test(
        lambda: Crawling(fleet), settings=settings(max_examples=50, stateful_step_count=30)
    )

    reached = fleet.model.reached
    for wanted in (
        *("fresh hit", "stale hit with a HEAD", "stale hit with a GET", "overtaken", "dispute"),
        *("another crawler", "in doubt", "bad deploy", "blind to HEAD and GET"),
        *("restore", "hit for another release"),
    ):
        assert any(wanted in name for name in +reached), f"the runs never reached: {wanted}"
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

    events = ("a 200", "an unwritten 200", "a write", "a purge", "an invalidation")
    events += ("a section's invalidation",)
    overtaken = {f"{slow} overtaken by {event}" for slow in ("404", "re-check") for event in events}
    assert overtaken | {"late re-check"} <= set(fleet.model.reached)
    assert all(fleet.counted(f"{OUTCOME}.would-serve-live", f"{OUTCOME}.would-serve-moved"))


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
