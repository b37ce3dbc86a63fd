"""The site's own users, whose views need the PostgreSQL and the Redis that the cache shares."""

import itertools
import random
import time

from tests.support.site import BROWSER

from .fleet import send

# The sessions grow to a third of Redis's memory, again and again, while junk fills the rest.
MOST_SESSIONS = 300
# A server that returns first works off the connections that queued for it.
_SETTLING_S = 1


class Customers:
    def __init__(self, fleet, oracle, seed):
        self._fleet, self._oracle, self._chance = fleet, oracle, random.Random(seed)
        self._sessions = []

    def run(self, finished):
        for number in itertools.count():
            if finished.wait(0.04):
                break
            if self._visit(f"/account/login/{number}"):
                self._sessions.append(number)
            if "redis" in self._fleet.settings:
                self._crawl_junk(number)
            if len(self._sessions) == MOST_SESSIONS:
                self._log_out()
        self._log_out()

    def _log_out(self):
        """Which finds out whether each session was kept."""
        while self._sessions:
            self._fleet.all_up.wait()
            if self._visit(f"/account/logout/{self._sessions.pop()}"):
                self._oracle.count("sessions that lasted")

    def _visit(self, path):
        fleet, oracle, began = self._fleet, self._oracle, time.monotonic()
        host = fleet.pick_host(self._chance)
        try:
            reply = send(host, "GET", path, BROWSER)
            status, cause = reply.status, reply.body.decode(errors="replace")
        except OSError as error:
            status, cause = None, str(error)
        if status == 200:
            oracle.count("the site's requests")
        elif status == 401:
            oracle.miss("the site lost a key", path)
        elif any(
            fleet.was_away(part, began - _SETTLING_S)
            for part in (host, fleet.database, fleet.redis)
        ):
            oracle.count("the site's requests that failed with a part that they need")
        else:
            oracle.miss("the site lost a request", f"{path}: {cause}")
        return status == 200

    def _crawl_junk(self, number):
        try:
            send(self._fleet.pick_host(self._chance), "GET", f"/products/junk/{number}")
        except OSError:
            return
        self._oracle.count("junk pages with a body of their own")
