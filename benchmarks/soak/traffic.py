"""The crawlers, and an operator who changes the shop under them."""

import itertools
import random
import time
from urllib.parse import urlencode

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from tests.support.site import BROWSER, GOOGLEBOT_MOBILE

from .fleet import ALIVE, send, url_of

# Most requests, and every change, go to a few pages, so that they meet. A page that has come back
# is not answered for a day, so the few keep moving on to new pages.
BUSY_PAGES, CRAWLED_PAGES = 300, 20_000
# Always dead and never listed. There are enough for every node to hold some.
PROBES = range(CRAWLED_PAGES, CRAWLED_PAGES + 24)
# Always alive. A site where no page answers would hold the breaker open.
HOME = PROBES.stop
_AGENTS = [GOOGLEBOT] * 7 + [GOOGLEBOT_MOBILE] * 2 + [BROWSER]
_NEW_BUSY_PAGES_A_SECOND = 8
_started = time.monotonic()


def busy_pages():
    moved = int((time.monotonic() - _started) * _NEW_BUSY_PAGES_A_SECOND)
    first = moved % (CRAWLED_PAGES - BUSY_PAGES)
    return range(first, first + BUSY_PAGES)


class Traffic:
    def __init__(self, fleet, oracle):
        self._fleet, self._oracle = fleet, oracle
        for number in (*range(0, CRAWLED_PAGES, 3), HOME):
            fleet.alive[number] = ALIVE

    def crawl(self, seed, count, at_least_s):
        """Goes on until `count` requests have been answered."""
        chance, started = random.Random(seed), time.monotonic()
        for done in range(count):
            if (early := started + at_least_s * done / count - time.monotonic()) > 0:
                time.sleep(early)
            number = chance.choice(busy_pages() if chance.random() < 0.9 else range(CRAWLED_PAGES))
            while self.get(self._fleet.pick_host(chance), number, chance.choice(_AGENTS)) is None:
                pass

    def seconds_until_hits(self, limit_s):
        """Until each host has answered every probe from storage."""
        started, asked = time.monotonic(), list(itertools.product(self._fleet.hosts, PROBES))
        while asked and time.monotonic() - started < limit_s:
            for host in self._fleet.hosts * 5:
                send(host, "GET", f"/products/{HOME}")
            asked = [(h, n) for h, n in asked if not send(h, "GET", f"/products/{n}").from_storage]
            time.sleep(0.1 if asked else 0)
        return time.monotonic() - started

    def get(self, host, number, agent):
        """The judged reply. False if it was broken, and None if it was lost with its host."""
        oracle = self._oracle
        known, began = oracle.known(number), time.monotonic()
        try:
            reply = send(host, "GET", f"/products/{number}", agent)
            if not reply.is_whole and reply.status < 500:
                raise ConnectionError("cut short")
        except OSError as error:
            if self._fleet.was_away(host, began):
                oracle.count("requests lost with their host, and sent again")
                return None
            oracle.count("requests answered")
            oracle.miss("5xx or broken response", f"page {number}: {error}")
            return False
        oracle.judge(number, known, began, agent is not BROWSER, reply)
        return reply


class Operator:
    """Acts through the hosts, and tells the oracle only what they acknowledged."""

    def __init__(self, fleet, oracle, seed):
        self._fleet, self._oracle, self._chance = fleet, oracle, random.Random(seed)
        self._serial = itertools.count()

    def run(self, finished):
        weights = {
            self._kill_or_revive: 100,
            self._purge: 50,
            self._record: 50,
            self._list: 4,
            self._invalidate: 1,
        }
        while not finished.wait(0.02):
            (action,) = self._chance.choices(list(weights), list(weights.values()))
            action(self._chance.choice(busy_pages()))

    def _kill_or_revive(self, number):
        self._oracle.alive_since.pop(number, None)
        was_alive, is_alive = self._fleet.alive[number], self._chance.random() < 0.2
        self._fleet.alive[number] = is_alive
        if is_alive:
            self._oracle.alive_since[number] = time.monotonic()
        if is_alive != was_alive:
            self._oracle.count("pages that came back" if is_alive else "pages that died")

    def _purge(self, number):
        began = time.monotonic()
        if self._ask("purge", url=url_of(number)):
            self._oracle.drop(number, began, "a purge")

    def _invalidate(self, _):
        began = time.monotonic()
        if self._ask("invalidate"):
            self._oracle.drop(None, began, "an invalidation")

    def _list(self, _):
        listings, wanted = self._oracle.listings, self._chance.sample(busy_pages(), 10)
        for number in listings.keys() - set(wanted):
            del listings[number]
        self._fleet.publish(wanted)
        if self._ask("sync", accept=True):
            for number in wanted:
                listings.setdefault(number, object())

    def _record(self, _):
        # A URL of its own, so that no later verdict hides the loss of this one.
        url = url_of(f"rendered-{next(self._serial)}")
        verdict = self._chance.choice(["indexable", "http-gone", "noindex", "redirect"])
        if self._ask("record", url=url, verdict=verdict):
            self._oracle.verdicts[url] = verdict

    def _ask(self, operation, **arguments):
        host, began = self._fleet.pick_host(self._chance), time.monotonic()
        try:
            status = send(host, "POST", f"/{operation}?{urlencode(arguments)}").status
        except OSError:
            status = None
        if status not in (204, 409) and (status or not self._fleet.was_away(host, began)):
            self._oracle.miss("5xx or broken response", f"{operation}: status {status}")
        self._oracle.count(f"{operation}: {'acknowledged' if status == 204 else 'failed openly'}")
        return status == 204
