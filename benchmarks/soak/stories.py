"""Short stories, each on pages of its own, told across both hosts while the crawl goes on."""

import itertools
import time

from negative_cache_wsgi.request.crawlers import GOOGLEBOT
from tests.support.site import BROWSER

from .fleet import ALIVE, DEAD, REFUSES_AHREFS
from .traffic import HOME

AHREFS = "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)"
PAGES = range(HOME + 1, HOME + 1_000_000)
DOUBT_S = 1


class Stories:
    def __init__(self, fleet, oracle, traffic):
        self._fleet, self._oracle, self._traffic = fleet, oracle, traffic
        self._numbers, self._hosts = iter(PAGES), itertools.cycle(fleet.hosts)

    def tell(self):
        """Call while every part is up: a lost node forgets what it knew of its pages."""
        self._refuse_one_crawler()
        self._come_back_and_die_again()
        self._deploy_badly()

    def _refuse_one_crawler(self):
        pages = self._new_pages(2, REFUSES_AHREFS)
        self._get(pages)
        self._get(pages, AHREFS)
        self._must_reach_the_origin(pages, "another crawler's 404")

    def _come_back_and_die_again(self):
        pages = self._new_pages(4, DEAD)
        self._get([HOME] * 10)  # which closes the breaker
        self._get(pages)
        pages = self._get(pages)
        self._set(pages, ALIVE)
        self._get(pages, BROWSER)
        time.sleep(DOUBT_S)
        self._must_reach_the_origin(pages, "a person's 200")
        self._set(pages, DEAD)
        self._get(pages)
        self._must_reach_the_origin(pages, "a dispute")

    def _deploy_badly(self):
        known, unknown = self._new_pages(8, ALIVE), self._new_pages(4, ALIVE)
        self._get(known)
        with self._fleet.broken_deploy():
            self._oracle.broke_at = time.monotonic()
            self._get(unknown + known)
        self._oracle.drop(None, time.monotonic(), "a bad deploy's fix")
        self._must_reach_the_origin(unknown + known, "a bad deploy")

    def _new_pages(self, count, state):
        pages = list(itertools.islice(self._numbers, count))
        self._set(pages, state)
        return pages

    def _set(self, pages, state):
        for number in pages:
            self._fleet.alive[number] = state

    def _get(self, pages, agent=GOOGLEBOT):
        """Returns the pages that were answered from storage."""
        replies = [self._traffic.get(next(self._hosts), number, agent) for number in pages]
        next(self._hosts)  # so that the other host gets each page's next request
        return [n for n, reply in zip(pages, replies, strict=True) if reply and reply.from_storage]

    def _must_reach_the_origin(self, pages, after):
        for _ in pages:
            self._oracle.count(f"pages asked for after {after}")
        for number in self._get(pages):
            self._oracle.miss("wrong answer", f"page {number} was answered after {after}")
