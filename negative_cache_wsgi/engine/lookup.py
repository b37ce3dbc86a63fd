"""One crawler's request, with what the store and the guard had to say about it."""

from msgspec import Struct

from ..request.crawlers import Crawler
from ..request.page import Page
from ..request.variables import Environ
from ..rules import policy
from ..rules.entry import Entry
from ..stores.records import Reading


class Lookup(Struct, gc=False):
    environ: Environ
    page: Page
    crawler: Crawler
    # None where the store has no part in the request: it is off, or failed, or not for this route.
    reading: Reading | None = None
    entry: Entry | None = None
    decision: policy.Decision = policy.MISS
    now: int = 0
