"""What the cache promises, judged only from what the origin said and what operators did."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import NamedTuple

HOUR_S, DAY_S = 3600, 24 * 3600
FRESH_S, LIFE_S, CHECK_TIMEOUT_S = HOUR_S, 6 * HOUR_S, 5400
DEAD = (404, 410)
# The headers that the origin may add to a 404, and for how many seconds they allow its use.
WORDS = {
    "": ({}, inf),
    "no-cache": ({"Cache-Control": "no-cache"}, 0),
    "expired": ({"Expires": "Thu, 01 Jan 1998 00:00:00 GMT"}, 0),
    "cdn-no-store": ({"Cache-Control": "max-age=9000", "CDN-Cache-Control": "no-store"}, 0),
    "brief": ({"Cache-Control": "max-age=9000, s-maxage=600"}, 600),
    "must-revalidate": ({"Cache-Control": "must-revalidate"}, FRESH_S),
    "public": (
        {"Cache-Control": "public, max-age=99999", "Surrogate-Control": "max-age=99999"},
        99999,
    ),
}


class Asked(NamedTuple):
    """What a request asks for, by whom, and of which release."""

    path: str
    mobile: bool
    altered: bool  # it has a parameter that the cache ignores
    crawler: str
    release: str

    @property
    def variant(self):
        return self[:3]


@dataclass(eq=False)
class Call:
    """One request to the origin. Its body is its `began`, so a stored answer names its call."""

    began: int
    began_at: float
    worker: int
    asked: Asked
    method: str
    is_recheck: bool
    had_entry: bool  # for certain
    status: int = 0
    snapshot: bool = False
    word: str = ""
    met_a_listing: bool = False
    was_predicted: bool = False  # a dry run said that it would have answered
    # The times at which its headers, and then the rest, left the origin.
    delivered_at: list = field(default_factory=list)

    def is_late(self, now):
        return self.is_recheck and now - self.began_at > CHECK_TIMEOUT_S


class Confirmation(NamedTuple):
    call: Call
    moment: int
    at: float


@dataclass
class Story:
    """What has happened to one path. Events are ordered by their moments."""

    # Nothing that began before this moment may be answered, and why.
    barrier: tuple = (0, "the start")
    dropped: int = 0  # the latest barrier that also keeps what began before it out of the store
    confirmations: list = field(default_factory=list)
    answered: set = field(default_factory=set)  # variants, since anything could have ended them
    disputed: tuple = (0, -inf)  # moment and time
    first_sighted: float = inf
    sighted: int = 0
    first_dead_at: float = inf


class Model:
    def __init__(self, clock):
        self._clock, self._moments = clock, count(1)
        self.calls, self.listed = {}, set()
        self.guard_is_down = self.store_is_down = False
        self.reached = Counter()
        self.start_over()

    def start_over(self):
        self._stories, self._unwritten = defaultdict(Story), []
        self._bad_deploys = []
        self._blind_until = {"HEAD": 0, "GET": 0}

    def begin(self, worker, asked, method, is_recheck):
        had_entry = asked.variant in self._stories[asked.path].answered
        call = Call(self._moment(), self._clock(), worker, asked, method, is_recheck, had_entry)
        self.calls[call.began] = call
        return call

    def bar(self, path, why, drops=False):
        story = self._stories[path]
        story.barrier = self._moment(), why
        story.dropped = story.barrier[0] if drops else story.dropped
        story.answered.clear()

    def may_forget(self, path, history=False):
        """The cache may have lost the path's entries, and with `history` all that it knew of it."""
        story = self._stories[path]
        story.answered.clear()
        if history:
            story.disputed = 0, -inf

    def lost_the_epoch(self):
        self._blind_until = dict.fromkeys(self._blind_until, 0)
        for path in self._stories:
            self.may_forget(path)

    def outage_ended(self):
        for path, barrier in self._unwritten:
            self._stories[path].barrier = max(self._stories[path].barrier, barrier)
        self._unwritten.clear()
        self.store_is_down = self.guard_is_down = False

    def rolled_back(self, broken_at):
        """The first 404s of a bad deploy may come before anything shows it."""
        self._bad_deploys.append((broken_at - 300, self._clock()))

    def probed(self, blind_to):
        """A probe of a live page got 404 for these methods."""
        self.reached[f"probe blind to {' and '.join(blind_to) or 'nothing'}"] += 1
        if not self.store_is_down:
            for method, until in self._blind_until.items():
                self._blind_until[method] = (
                    inf if method in blind_to else min(until, self._moment())
                )

    def sighted(self, path, by_write):
        """Somebody got a 2xx or 3xx that proves nothing, since a shell would give it too."""
        story, now = self._stories[path], self._clock()
        refuted = any(
            each.moment > story.first_sighted and now - each.at < FRESH_S
            for each in story.confirmations
        )
        story.first_sighted = min(story.first_sighted, self._moment())
        if by_write or self.store_is_down:
            story.answered.clear()
        if by_write:
            self._found(path, "a write")
        elif not (refuted or self.store_is_down):
            story.sighted = self._moment()
            self.reached["entry in doubt"] += bool(story.answered)

    def delivered(self, call):
        """The origin's headers, or the end of its body, reached a worker."""
        now, path = self._clock(), call.asked.path
        story, is_head = self._stories[path], not call.delivered_at
        call.delivered_at.append(now)
        call.met_a_listing |= is_head and path in self.listed
        if self.store_is_down or call.word or path in self.listed:
            self.may_forget(path, history=self.store_is_down)
        if call.is_late(now):
            self.reached["late re-check"] += 1
        elif call.status in DEAD and not call.snapshot:
            story.confirmations.append(Confirmation(call, self._moment(), now))
            story.first_dead_at = min(story.first_dead_at, now)
            moment, why = story.barrier
            if call.began < moment:
                self.reached[f"{'re-check' if call.is_recheck else '404'} overtaken by {why}"] += 1
        elif 200 <= call.status < 400 and is_head:
            if call.is_recheck or call.method == "GET":
                self._dispute(story, call)
                self._found(path, "a 200", drops=not call.was_predicted)
            else:
                self.sighted(path, by_write=False)
                story.answered.clear()

    def _dispute(self, story, call):
        if call.had_entry and not (call.was_predicted or self.store_is_down):
            story.disputed = self._moment(), self._clock()
            self.reached["dispute"] += 1
        elif call.began < story.disputed[0]:
            # A live page costs one round trip, so it writes the history that it read.
            story.disputed = 0, -inf

    def _found(self, path, why, drops=False):
        if self.store_is_down:
            # No other worker can know of it until this one reaches the store again.
            self._unwritten.append((path, (self._moment(), why.replace("a ", "an unwritten "))))
            self.reached["200 during an outage"] += 1
        else:
            self.bar(path, why, drops)

    def check_stored(self, path, began):
        """A dispute would keep a stale write from being answered, so the store is looked at too."""
        assert began > self._stories[path].dropped, "a stale write won"

    def check_answer(self, asked, reply):
        """Returns the answer's age."""
        now, age = self._clock(), int(reply.headers["Age"])
        source, story = self.calls[int(reply.headers["X-Call"])], self._stories[asked.path]
        barrier, why = story.barrier

        assert asked.path not in self.listed, "a listed URL was answered"
        assert not source.met_a_listing, "a listed URL was stored"
        assert not self.guard_is_down, "answered without the guard"
        assert source.asked[:2] == asked[:2], "another page's answer"
        assert asked.altered or not source.asked.altered, "an ignored parameter's 404 was answered"
        assert source.status in DEAD and not source.snapshot, "that was no dead page's response"
        assert source.method == "GET" and reply.status == source.status
        assert source.began > barrier, f"an answer from before {why}"
        assert age < LIFE_S, "an answer past its life"
        assert now - source.delivered_at[-1] < 2 * LIFE_S, "a body past twice its life"
        assert now - story.disputed[1] >= DAY_S, "a disputed page was answered"
        assert age < FRESH_S or self._blind_until["GET"] < inf, "a stale answer, though blind"
        _check_private(reply.headers)

        heard = [x for x in story.confirmations if x.call.asked.variant == source.asked.variant]
        self._check_confirmed(asked, source, age, [x for x in heard if x.at == now - age])
        self.reached["hit for another release"] += source.asked.release != asked.release
        # Bans and doubts clear witnesses.
        told = [x for x in heard if x.call.began > barrier and x.moment > story.sighted]
        if not any(x.call.asked.crawler == asked.crawler and now - x.at < DAY_S for x in told):
            assert any(now - x.at < HOUR_S and self._may_be_first(x.call) for x in heard), (
                "past its first hour, an entry answered a crawler that the origin had not told"
            )
            self.reached["hit for another crawler"] += 1
        story.answered.add(source.asked.variant)
        return age

    def _check_confirmed(self, asked, source, age, confirmations):
        """One of the 404s at the time that Age gives has to pass every test."""
        story = self._stories[asked.path]
        tests = {
            "the origin confirmed nothing at the time that Age gives": lambda x: True,
            f"confirmed from before {story.barrier[1]}": lambda x: x.call.began > story.barrier[0],
            "confirmed before somebody saw the page": lambda x: x.moment > story.sighted,
            "confirmed by another release, in its first day dead": lambda x: (
                x.call.asked.release == asked.release or x.at - story.first_dead_at >= DAY_S
            ),
            "confirmed by a blind request": lambda x: not self._was_blind(x),
            "confirmed in a bad deploy": lambda x: not self._in_a_bad_deploy(x.at),
            "kept for longer than the origin allowed": lambda x: (
                age < min(WORDS[x.call.word][1], WORDS[source.word][1])
            ),
        }
        for fault, test in tests.items():
            confirmations = list(filter(test, confirmations))
            assert confirmations, fault

    def _may_be_first(self, call):
        """Time dead that began in what looked like a bad deploy starts again."""
        return not call.had_entry or bool(self._bad_deploys)

    def _was_blind(self, confirmation):
        call = confirmation.call
        is_a_crawlers_get = call.method == "GET" and not call.is_recheck
        return not is_a_crawlers_get and confirmation.moment < self._blind_until[call.method]

    def _in_a_bad_deploy(self, at):
        return any(since <= at <= until for since, until in self._bad_deploys)

    def _moment(self):
        return next(self._moments)


def _check_private(headers):
    assert headers.getlist("Cache-Control") == ["private"], "a shared cache may keep the hit"
    assert not {"Surrogate-Control", "CDN-Cache-Control", "Expires"} & set(headers.keys())
    assert headers["ETag"].startswith("W/"), "a strong ETag for bytes that may be encoded anew"
