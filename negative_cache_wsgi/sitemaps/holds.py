"""A mass unlisting is more often a broken deploy than the truth, so it is held back for a day."""

from dataclasses import dataclass
from datetime import datetime, timezone

from sqlalchemy import select

from ..database.access import Database
from ..database.schema import sites
from ..settings import DAY_MS

HOLD_MS = DAY_MS
MIN_URLS = 20


@dataclass(frozen=True)
class Held:
    """URLs that the sitemaps have stopped listing, and that are still guarded."""

    count: int
    since: float  # seconds since 1970, as from `time.time()`

    def __str__(self) -> str:
        since = datetime.fromtimestamp(self.since, timezone.utc)
        return (
            f"The sitemaps have lost most of their URLs ({self.count:,}) since "
            f"{since:%Y-%m-%d %H:%M} UTC. Those stay guarded until walks have agreed for a day. "
            "If they are really gone, run `sitemaps sync --accept`."
        )


def is_mass_unlisting(leaving: int, listed: int) -> bool:
    return leaving > 0 and (leaving == listed or (2 * leaving > listed and leaving >= MIN_URLS))


def held_unlisting(database: Database) -> Held | None:
    """What the last walk held back. Raises StoreError if the database fails."""
    query = select(sites.c.held_urls, sites.c.held_since).where(sites.c.id == database.site)
    with database.read() as connection:
        count, since_ms = connection.execute(query).one()
    return Held(count, since_ms / 1000) if count else None
