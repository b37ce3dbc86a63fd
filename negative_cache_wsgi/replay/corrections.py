"""Takes out of the spool the lines that were not the origin's answer for their page."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from sqlite3 import Connection

from ..report.units import count
from ..rules.history import is_live
from .spool import Spool

_EDGE_TO_SHIELD_MS = 2000
# So many crawls must be redirected, of live and of dead pages each, to show a rule of the site.
_LEAST_DETOURS, _LEAST_SHARE = 3, 0.01
_REDIRECT = "role = 'page' AND is_vague AND status BETWEEN 300 AND 399 AND status != 304"


def correct(spool: Spool, statuses: tuple[int, ...]) -> list[str]:
    """Call once all rows are in. Returns notes on what was taken out."""
    return [*_drop_edge_lines(spool.sql), *_drop_detours(spool.sql, statuses)]


def _drop_edge_lines(sql: Connection) -> Iterator[str]:
    """Where a CDN's edge asked its shield, only the shield knows whether the origin was asked."""
    if dropped := sql.executemany("DELETE FROM requests WHERE rowid = ?", _shielded(sql)).rowcount:
        yield f"A CDN logged {count(dropped, 'request')} at its edge and again at its shield."


def _shielded(sql: Connection) -> Iterator[tuple[int]]:
    """Not every edge line has a shield's: the shield is itself the edge for clients near it."""
    rows = sql.execute("""
        SELECT url, status, dead_for, rowid, at, from_shield FROM requests
        WHERE url IN (SELECT url FROM requests WHERE from_shield)
        ORDER BY url, status, dead_for, at DESC, from_shield DESC""")
    for _, alike in groupby(rows, itemgetter(0, 1, 2)):
        unpaired = shield_at = 0
        for *_, rowid, at, from_shield in alike:
            if shield_at - at > _EDGE_TO_SHIELD_MS:
                unpaired = 0
            if from_shield:
                unpaired, shield_at = unpaired + 1, at
            elif unpaired:
                unpaired -= 1
                yield (rowid,)


def _drop_detours(sql: Connection, statuses: tuple[int, ...]) -> Iterator[str]:
    """A detour is a redirect to another scheme or host, which has entries of its own.

    A log that lacks those shows one as a redirect after which the page is still dead. If live and
    dead pages alike get them, a redirect that is a page's last line is no sign of a move either.
    """
    sql.execute("CREATE TABLE redirects (id INTEGER PRIMARY KEY, status, is_crawl, followed_by)")
    sql.executemany("INSERT INTO redirects VALUES (?, ?, ?, ?)", _redirects(sql, statuses))
    drop = "DELETE FROM requests WHERE rowid IN (SELECT id FROM redirects WHERE {})"
    if dropped := sql.execute(drop.format("followed_by = 'dead'")).rowcount:
        yield (
            f"No figure includes {count(dropped, 'redirect')} after which the page was still dead. "
            "The log lacks the scheme or the host, so that looks like http on its way to https."
        )
    live, dead = sql.execute("""
        SELECT total(is_crawl AND (status BETWEEN 200 AND 299 OR status = 304)), count(dead_for)
        FROM requests WHERE role = 'page' AND is_vague""").fetchone()
    site_wide = """
        SELECT status FROM redirects WHERE is_crawl GROUP BY status
        HAVING total(followed_by = 'live') >= ? AND total(followed_by = 'dead') >= ?"""
    enough = [max(_LEAST_DETOURS, _LEAST_SHARE * crawls) for crawls in (live, dead)]
    for (status,) in sql.execute(site_wide, enough).fetchall():
        if dropped := sql.execute(drop.format("status = ?"), [status]).rowcount:
            yield (
                f"Live and dead pages alike get a {status} and then answer as before, so no figure "
                f"includes {count(dropped, 'other redirect')} with that status. A real move among "
                "them could cost wrong answers: log the scheme and the host to see those."
            )


def _redirects(sql: Connection, statuses: tuple[int, ...]) -> Iterator[tuple[int, int, bool, str]]:
    """Each with what its page next turned out to be, if anything."""
    rows = sql.execute(f"""
        SELECT url, rowid, status, is_crawl, {_REDIRECT} FROM requests
        WHERE role = 'page' AND url IN (SELECT url FROM requests WHERE {_REDIRECT})
        ORDER BY url, at DESC, rowid DESC""")
    for _, latest_first in groupby(rows, itemgetter(0)):
        followed_by = ""
        for _, rowid, status, is_crawl, is_redirect in latest_first:
            if status in statuses:
                followed_by = "dead"
            elif is_redirect:
                yield rowid, status, is_crawl, followed_by
            elif is_crawl and is_live(status):
                followed_by = "live"
