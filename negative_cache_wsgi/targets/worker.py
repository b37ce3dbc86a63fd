"""Claims due targets, renders them, and records their verdicts."""

import contextlib
import math
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from ..errors import StoreError
from ..rules.verdicts import ERROR, VERDICTS
from ..support.background import FaultLog, begin, log
from ..support.threads import Threads
from .registry import Claim
from .rendering import Host, check_can_render, verdict_on_this_thread

# Renders that timed out and still run: Python cannot end a thread.
MAX_HUNG = 8

_POLL_S = 1.0
_STOP_GRACE_S = 1.0

Progress = Callable[[dict[str, int]], object]


@dataclass(eq=False)
class _Job:
    claim: Claim
    times_out_at: float
    render: Future[str]
    timed_out: bool = False

    @property
    def verdict(self) -> str | None:
        return ERROR if self.timed_out else self.render.result() if self.render.done() else None


class Worker:
    """Starts up to `rate` renders a second, `concurrency` at a time, on threads that it reuses.

    The thread that calls `run` does all the database work. `clock` and `wait` replace
    `time.monotonic` and its sleep. Raises SettingsError if the settings do not say how to render.
    """

    def __init__(
        self,
        cache: Host,
        *,
        rate: float = 5,
        concurrency: int = 2,
        timeout_s: float = 60,
        lease_s: float = 20,
        clock: Callable[[], float] = time.monotonic,
        wait: Callable[[float], object] | None = None,
    ) -> None:
        limits = {"rate": rate, "concurrency": concurrency, "timeout": timeout_s, "lease": lease_s}
        for name, value in limits.items():
            if not 0 < value <= 1e9:
                raise ValueError(f"The {name} must be above 0 and at most 1e9, not {value!r}.")
        check_can_render(cache.settings)
        self.counts = dict.fromkeys(VERDICTS, 0)
        self._cache, self._targets = cache, cache.targets
        self._gap_s, self._concurrency, self._timeout_s = 1 / rate, concurrency, timeout_s
        self._lease_ms, self._renew_every_s = math.ceil(lease_s * 1000), lease_s / 3
        self._clock, self._wait = clock, wait or self._wait_to_be_woken
        # Unlike an Event, it may be used from a signal handler.
        self._wakings: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._jobs: list[_Job] = []
        self._hung: list[_Job] = []
        # Enough that no claimed target waits for one.
        self._threads = Threads("render", concurrency + MAX_HUNG)
        self._start_at = self._renew_at = -math.inf
        self._stopping = False
        self._faults = FaultLog()

    def run(self, progress: Progress | None = None) -> dict[str, int]:
        """Works until `stop()`, and waits out faults. Returns the count of each verdict."""
        self._cache.runtime.start(walk=True)
        with contextlib.closing(self._threads):
            return self._work(None, progress)

    def run_once(self, progress: Progress | None = None) -> dict[str, int]:
        """Renders what is due now. Returns the count of each verdict.

        Raises StoreError if the database fails, and TimeoutError if too many renders hang.
        """
        runtime, settings = self._cache.runtime, self._cache.settings
        if settings.sitemaps is not None and settings.sitemap_refresh_ms:
            self._walk_unless_stopped(runtime.walker.walk_if_due)
        with contextlib.closing(self._threads):
            return self._work(runtime.now(), progress)

    def stop(self) -> None:
        """Safe from any thread, and from a signal handler."""
        self._stopping = True
        self._wake()

    def _wake(self, _: object = None) -> None:
        self._wakings.put(None)

    def _walk_unless_stopped(self, walk: Callable[[], object]) -> None:
        """A sitemap's server may hang, and must not hold up a stop."""
        outcome = begin("walk", walk)
        outcome.add_done_callback(self._wake)
        while not (outcome.done() or self._stopping):
            self._wait_to_be_woken(_POLL_S)
        if not self._stopping:
            outcome.result()

    def _work(self, due_by_ms: int | None, progress: Progress | None) -> dict[str, int]:
        once = due_by_ms is not None
        while not self._stopping:
            try:
                self._tend_jobs()
                none_due = self._may_start() and not self._start_next(due_by_ms)
            except (StoreError, TimeoutError) as error:
                if once:
                    raise
                self._faults.report("work on targets", error)
                self._wait(min(_POLL_S, self._renew_every_s))
                continue
            if progress:
                progress(self.counts)
            if once and none_due and not self._jobs:
                break
            self._wait(self._time_to_spare(none_due))
        self._wind_down()
        return dict(self.counts)

    def _tend_jobs(self) -> None:
        """A job stays until the database has taken its verdict."""
        now = self._clock()
        self._hung = [job for job in self._hung if not job.render.done()]
        for job in list(self._jobs):
            if job.verdict is None and now >= job.times_out_at:
                log.warning("Could not render %s in %g s.", job.claim.url, self._timeout_s)
                job.timed_out = True
                self._hung.append(job)
            if verdict := job.verdict:
                if self._targets.complete(job.claim, verdict):
                    self.counts[verdict] += 1
                else:
                    log.warning("The claim on %s was lost during its render.", job.claim.url)
                self._jobs.remove(job)
        if self._jobs and now >= self._renew_at:
            self._targets.renew([job.claim for job in self._jobs], self._lease_ms)
            self._renew_at = now + self._renew_every_s

    def _has_room(self) -> bool:
        return len(self._jobs) < self._concurrency and len(self._hung) < MAX_HUNG

    def _may_start(self) -> bool:
        if len(self._hung) >= MAX_HUNG and not self._jobs:
            raise TimeoutError(
                f"{len(self._hung)} renders timed out and still run, so no more can start. "
                "Give the renderer a timeout of its own."
            )
        return self._has_room() and self._clock() >= self._start_at and not self._stopping

    def _start_next(self, due_by_ms: int | None) -> bool:
        """Claims one target at the moment when it can start, so none waits under a lease."""
        asked_at = self._clock()
        claims = self._targets.claim(1, self._lease_ms, due_by_ms=due_by_ms)
        if not claims:
            return False
        if not self._jobs:
            self._renew_at = asked_at + self._renew_every_s
        now = self._clock()
        self._start_at = now + self._gap_s
        render = self._threads.submit(lambda: verdict_on_this_thread(self._cache, claims[0].url))
        render.add_done_callback(self._wake)
        self._jobs.append(_Job(claims[0], now + self._timeout_s, render))
        return True

    def _time_to_spare(self, none_due: bool) -> float:
        now = self._clock()
        moments = [now + _POLL_S, *(job.times_out_at for job in self._jobs)]
        if self._jobs:
            moments.append(self._renew_at)
        if self._has_room() and not none_due:
            moments.append(self._start_at)
        return max(0, min(moments) - now)

    def _wind_down(self) -> None:
        give_up_at = self._clock() + _STOP_GRACE_S
        self._tend_jobs()
        while self._jobs and (left := give_up_at - self._clock()) > 0:
            self._wait(min(left, self._time_to_spare(none_due=True)))
            self._tend_jobs()
        if self._jobs:
            self._targets.release([job.claim for job in self._jobs])
            self._jobs.clear()

    def _wait_to_be_woken(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._wakings.get(timeout=seconds)
