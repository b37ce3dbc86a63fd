"""The worker's order, pace, leases and faults, on each database and a clock that the test moves."""

import threading
from contextlib import contextmanager

import pytest
from sqlalchemy import text

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.database import schema
from negative_cache_wsgi.targets.worker import MAX_HUNG, Worker

from ..support.servers import wait_until
from ..support.site import SHOP, urlset

HAT, CAP = f"{SHOP}/hat", f"{SHOP}/cap"


class Stage:
    """A site with a scripted renderer. Time passes only while the worker has nothing to do."""

    def __init__(self, make_site, **settings):
        self.site = make_site(render=self._render, **settings)
        self.targets, self.clock = self.site.targets, self.site.clock
        self.began, self.verdict, self.slow = self.clock(), "indexable", set()
        self.rendered, self.times, self.held = [], [], []
        self._worker, self.threads = None, set()
        self._go_on, self._cues, self._finished = threading.Event(), [], 0

    def make_due(self, *urls):
        self.site.lists(*urls)
        return urls

    def worker(self, **options):
        self._worker = Worker(self.site.cache, clock=self.clock, wait=self._wait, **options)
        return self._worker

    def running(self):
        """How many renders have started and not ended."""
        jobs = self._worker._jobs + self._worker._hung if self._worker else []
        return sum(not job.render.done() for job in jobs)

    def at(self, seconds, action):
        self._cues.append((self.began + seconds, action))

    def finish_slow_renders(self):
        self._go_on.set()
        wait_until(lambda: not self.running())
        self.held.clear()

    def _render(self, url):
        self.rendered.append(url)
        self.threads.add(threading.current_thread())
        if url in self.slow and not self._go_on.is_set():
            self.held.append(url)
            assert self._go_on.wait(60)
        return self.verdict

    def _wait(self, seconds):
        wait_until(lambda: self.running() == len(self.held))
        self.times += [self.clock() - self.began] * (len(self.rendered) - len(self.times))
        finished = len(self.rendered) - len(self.held)
        if finished == self._finished:
            self.clock.seconds += seconds
        self._finished = finished
        assert self.clock() - self.began < 600, "the worker never ended"
        while self._cues and self._cues[0][0] <= self.clock():
            self._cues.pop(0)[1]()


@pytest.fixture
def make_stage(make_site, database):
    stages = []

    def make(**settings):
        stages.append(Stage(make_site, **database, **settings))
        return stages[-1]

    yield make
    for stage in stages:
        stage.finish_slow_renders()


@pytest.fixture
def stage(make_stage):
    return make_stage()


def pages(count):
    return [f"{SHOP}/{number}" for number in range(count)]


def given(counts):
    return {verdict: count for verdict, count in counts.items() if count}


def rename_table(site, old, new):
    with site.cache.runtime.database.write() as connection:
        connection.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))


def break_database(site):
    rename_table(site, schema.targets.name, "elsewhere")


def mend_database(site):
    rename_table(site, "elsewhere", schema.targets.name)


def test_a_reopened_target_is_rendered_first_and_lifted(make_stage):
    stage = make_stage(reopen={"dry_run": False})
    stage.make_due(CAP)
    stage.targets.record(HAT, "http-gone")
    stage.clock.advance(seconds=10)
    stage.site.origin.answers(200)
    stage.site.crawl("/hat")

    assert given(stage.worker().run_once()) == {"indexable": 2}

    assert stage.rendered == [HAT, CAP]
    assert (stage.targets.get(HAT).state, stage.targets.due()) == ("active", [])
    assert stage.site.counted("prerender_ops.suppression_lifted.") == {"http-gone.0-1d": 1}
    assert stage.site.counted("origin_fetch.")["render"] == 2


def test_renders_start_at_the_rate(stage):
    stage.make_due(*pages(4))

    stage.worker(rate=0.5, concurrency=4).run_once()

    assert stage.times == [0, 2, 4, 6]


def test_renders_share_a_few_threads_that_end_with_the_run(stage):
    stage.make_due(*pages(30))

    assert given(stage.worker(concurrency=1).run_once()) == {"indexable": 30}

    assert len(stage.threads) <= 1 + MAX_HUNG
    wait_until(lambda: not any(thread.is_alive() for thread in stage.threads))


def test_only_what_can_start_is_claimed(stage):
    stage.slow.update(stage.make_due(*pages(5)))
    seen = []
    stage.at(10, lambda: seen.append((len(stage.rendered), len(stage.targets.due()))))
    stage.at(10, stage.finish_slow_renders)

    assert given(stage.worker(concurrency=2).run_once()) == {"indexable": 5}
    assert seen == [(2, 3)]


def test_a_render_that_outlasts_its_lease_stays_claimed(stage):
    stage.slow.update(stage.make_due(HAT))
    taken_by_another = []
    for seconds in range(1, 30):
        stage.at(seconds, lambda: taken_by_another.extend(stage.targets.claim()))
    stage.at(30, stage.finish_slow_renders)

    assert given(stage.worker(lease_s=3).run_once()) == {"indexable": 1}
    assert (taken_by_another, stage.rendered) == ([], [HAT])


def test_the_verdict_of_a_lost_claim_is_dropped(stage):
    stage.slow.update(stage.make_due(HAT))
    stage.at(1, lambda: stage.targets.record(HAT, "noindex"))
    stage.at(2, stage.finish_slow_renders)

    assert given(stage.worker().run_once()) == {}
    assert stage.targets.get(HAT).reason == "noindex"


def test_a_timeout_is_an_error_and_the_late_verdict_is_ignored(stage, caplog):
    stage.slow.update(stage.make_due(HAT))
    stage.verdict, worker = "http-gone", stage.worker(timeout_s=5)
    stage.at(6, stage.finish_slow_renders)
    stage.at(9, worker.stop)

    assert given(worker.run()) == {"error": 1}
    target = stage.targets.get(HAT)
    assert (target.state, target.due_at) == ("active", stage.began + 5 + 60)
    assert f"Could not render {HAT} in 5 s." in caplog.text


def test_hung_renders_end_a_single_run(stage):
    stage.slow.update(stage.make_due(*pages(MAX_HUNG + 5)))

    with pytest.raises(TimeoutError, match="renders timed out and still run"):
        stage.worker(concurrency=1, timeout_s=1).run_once()

    assert stage.running() == MAX_HUNG
    assert len(stage.targets.due()) == 5


def test_hung_renders_pause_a_long_run(stage):
    stage.slow.update(stage.make_due(*pages(MAX_HUNG + 5)))
    worker, running = stage.worker(concurrency=1, timeout_s=1), []
    stage.at(30, lambda: running.append(stage.running()))
    stage.at(30, stage.finish_slow_renders)
    stage.at(40, worker.stop)

    assert given(worker.run()) == {"error": MAX_HUNG, "indexable": 5}
    assert running == [MAX_HUNG]


def test_a_single_run_renders_each_target_once_though_errors_make_it_due_again(make_stage):
    stage = make_stage(schedule={"error_ms": 1, "indexable_ms": 1}, reopen={"dry_run": False})
    stage.targets.record(HAT, "http-gone")
    urls = stage.make_due(HAT, *pages(3))
    stage.site.origin.answers(200)
    stage.site.crawl("/hat")
    assert stage.targets.get(HAT).reopened
    stage.verdict = "error"

    assert given(stage.worker().run_once()) == {"error": 4}
    assert sorted(stage.rendered) == sorted(urls)


def test_stopping_records_what_finishes_and_releases_the_rest(stage):
    stage.make_due(HAT, CAP)
    stage.slow.add(HAT)
    worker = stage.worker()
    stage.at(1, worker.stop)

    assert given(worker.run()) == {"indexable": 1}
    assert stage.targets.due() == [HAT]
    assert stage.clock() - stage.began < 3


def test_a_long_run_keeps_a_verdict_through_a_database_fault(stage, caplog):
    stage.slow.update(stage.make_due(HAT))
    stage.verdict, worker = "http-gone", stage.worker()
    stage.at(1, lambda: break_database(stage.site))
    stage.at(2, stage.finish_slow_renders)
    stage.at(50, lambda: mend_database(stage.site))
    stage.at(55, worker.stop)

    assert given(worker.run()) == {"http-gone": 1}
    assert (stage.targets.get(HAT).reason, stage.rendered) == ("http-gone", [HAT])
    assert caplog.text.count("Could not work on targets") == 1


def test_a_database_fault_ends_a_single_run(stage):
    break_database(stage.site)

    with pytest.raises(StoreError):
        stage.worker().run_once()


@pytest.mark.parametrize(("refresh_ms", "rendered"), [(60_000, [HAT]), (0, [])])
def test_a_single_run_walks_the_sitemaps_if_that_is_due(make_stage, refresh_ms, rendered):
    stage = make_stage(sitemap_refresh_ms=refresh_ms, sync=False)
    stage.site.sitemap.write_text(urlset([HAT]))

    stage.worker().run_once()

    assert stage.rendered == rendered


@contextmanager
def running(worker):
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        thread.join()


def test_a_long_run_walks_the_sitemaps_itself(make_site, database):
    site = make_site(**database, sitemap_refresh_ms=60_000, sync=False, enabled=False)
    site.sitemap.write_text(urlset([HAT]))

    with running(Worker(site.cache)):
        wait_until(lambda: getattr(site.targets.get(HAT), "reason", None) == "http-gone")

    assert site.origin.requests == ["GET /hat"]


@pytest.mark.parametrize("option", ["rate", "concurrency", "timeout_s", "lease_s"])
def test_a_limit_must_be_above_zero(make_site, option):
    cache = make_site().cache
    for value in (0, -1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="must be above 0"):
            Worker(cache, **{option: value})
