"""What the cache promises, judged only from what the origin said and what operators did."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count

FRESH_S, LIFE_S, CHECK_TIMEOUT_S = 3600, 6 * 3600, 5400
DEAD = (404, 410)


@dataclass(eq=False)
class Call:
    """One request to the origin. Its body is its `began`, so a stored answer names its call."""

    began: int
    began_at: float
    worker: int
    path: str
    mobile: bool
    method: str
    is_recheck: bool
    status: int = 0
    snapshot: bool = False
    met_a_listing: bool = False
    # The times at which its headers, and then the rest, left the origin.
    delivered_at: list = field(default_factory=list)

    def is_late(self, now):
        return self.is_recheck and now - self.began_at > CHECK_TIMEOUT_S


class Model:
    def __init__(self, clock):
        self._clock, self._moments = clock, count(1)
        self.calls, self.listed = {}, set()
        self.guard_is_down = False
        self.reached = Counter()
        # For each path, the moment before which nothing may be answered, and why.
        self._barriers = defaultdict(lambda: (0, "the start"))
        self._unwritten = []
        self._confirmations = defaultdict(list)

    def begin(self, worker, path, mobile, method, is_recheck):
        call = Call(next(self._moments), self._clock(), worker, path, mobile, method, is_recheck)
        self.calls[call.began] = call
        return call

    def bar(self, path, why):
        self._barriers[path] = next(self._moments), why

    def outage_ended(self):
        for path, barrier in self._unwritten:
            self._barriers[path] = max(self._barriers[path], barrier)
        self._unwritten.clear()

    def delivered(self, call, store_is_down):
        """The origin's headers, or the end of its body, reached a worker."""
        now = self._clock()
        is_head = not call.delivered_at
        call.delivered_at.append(now)
        call.met_a_listing |= is_head and call.path in self.listed
        if call.is_late(now):
            self.reached["late re-check"] += 1
        elif call.status in DEAD and not call.snapshot:
            self._confirmations[call.path, call.mobile].append((call, now))
            moment, why = self._barriers[call.path]
            if call.began < moment:
                self.reached[f"{'re-check' if call.is_recheck else '404'} overtaken by {why}"] += 1
        elif 200 <= call.status < 400 and is_head and (call.is_recheck or call.method == "GET"):
            if store_is_down:
                # No other worker can know of it until this one reaches the store again.
                self._unwritten.append((call.path, (next(self._moments), "an unwritten 200")))
                self.reached["200 during an outage"] += 1
            else:
                self.bar(call.path, "a 200")

    def check_answer(self, path, mobile, reply):
        """Returns the answer's age."""
        now, age = self._clock(), int(reply.headers["Age"])
        source = self.calls[int(reply.headers["X-Call"])]
        barrier, why = self._barriers[path]

        assert path not in self.listed, "a listed URL was answered"
        assert not source.met_a_listing, "a listed URL was stored"
        assert not self.guard_is_down, "answered without the guard"
        assert (source.path, source.mobile) == (path, mobile), "another page's answer"
        assert source.status in DEAD and not source.snapshot, "that was no dead page's response"
        assert source.method == "GET" and reply.status == source.status
        assert source.began > barrier, f"an answer from before {why}"
        assert age < LIFE_S, "an answer past its life"
        assert now - source.delivered_at[-1] < 2 * LIFE_S, "a body past twice its life"
        assert any(
            at == now - age and call.began > barrier
            for call, at in self._confirmations[path, mobile]
        ), "the origin confirmed nothing at the time that Age gives"
        return age
