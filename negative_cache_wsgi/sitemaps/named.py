"""The origins that the sitemaps' URLs are on."""

from sqlalchemy import func, select

from ..database.access import Database
from ..database.schema import hosts, listings, targets
from ..request.urls import split_url


def listed_origins(database: Database, limit: int) -> list[str]:
    """One for each host. Hosts are stored as numbers, so each is read from one of its URLs."""
    in_a_file = (
        select(hosts.c.host_key, func.min(hosts.c.file_id))
        .where(hosts.c.site == database.site)
        .group_by(hosts.c.host_key)
    )
    listed = select(targets.c.url).join(listings, listings.c.target_id == targets.c.id).limit(1)
    with database.read() as connection:
        urls = [
            connection.scalar(listed.where(listings.c.file_id == file, targets.c.host_key == host))
            for host, file in connection.execute(in_a_file.limit(limit)).all()
        ]
    return [split_url(url)[0] for url in urls if url]
