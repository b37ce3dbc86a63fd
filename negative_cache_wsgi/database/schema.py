"""The tables. Times are milliseconds since 1970, and `site` stands for a namespace.

A change here needs a higher `migrations.VERSION`.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    exists,
    text,
)
from sqlalchemy.schema import SchemaItem

IS_GONE = text("reason = 'http-gone'")

metadata = MetaData()
# SQLite numbers rows by itself only in a column spelt INTEGER.
_RowId = BigInteger().with_variant(Integer, "sqlite")


def _zero(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default=text("0"))


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=text("false"))


def _table(name: str, *parts: SchemaItem, with_rowid: bool = True) -> Table:
    return Table(f"negative_cache_{name}", metadata, *parts, sqlite_with_rowid=with_rowid)


def _site_table(name: str, *parts: SchemaItem, with_rowid: bool = False) -> Table:
    """Its primary key starts with the site."""
    site = Column("site", BigInteger, primary_key=True, autoincrement=False)
    return _table(name, site, *parts, with_rowid=with_rowid)


versions = _table(
    "schema",
    Column("version", Integer, nullable=False),
    Column("scrub_at", BigInteger),  # when to wipe what a migration deleted; null once that is done
)

sites = _table(
    "sites",
    Column("id", _RowId, primary_key=True, autoincrement=False),
    _zero("loaded"),  # fingerprint of the sitemap settings whose files have all been read
    _zero("attempted"),  # fingerprint of the last walk, whatever came of it
    _zero("walks"),
    _zero("failed_walks"),  # in a row
    _zero("walked_at"),
    _zero("walk_token"),  # of the walk that holds the lease
    _zero("lease_until"),  # by the database's clock; with no token, when the last lease ended
    _zero("refreshed_at"),  # when every file was last known to be as the listing has it
    _zero("takeovers"),  # walks in a row whose fingerprint was not that of the walk before
    _zero("resume_from"),  # the first walk of a look at the files that is not finished
    _flag("second_look"),
    _zero("false_starts"),  # walks in a row that have saved no file
    _zero("swept_in"),  # the last walk that unlisted what it missed
    _zero("held_urls"),
    _zero("held_since"),
    _zero("copy_token"),  # see sitemaps/memory.py
)

sitemap_files = _table(
    "sitemap_files",
    Column("id", _RowId, primary_key=True),
    Column("site", BigInteger, nullable=False),
    Column("location_key", BigInteger, nullable=False),
    Column("etag", Text),
    Column("modified", Text),
    Column("digest", Text),  # null while the listing is not that of one whole reading
    Column("child_files", Text, nullable=False, server_default="[]"),  # JSON
    _zero("keyed_for"),  # fingerprint of the ignore_params that it was read under
    _zero("pages"),
    _zero("read_in"),  # the last walk that read it whole
    _zero("swept_in"),  # equals read_in once the URLs that left it are unlisted
    _zero("checked_in"),  # the last walk that read it, or found it unchanged
    _zero("checked_at"),
    Column("warning", Text),
)

hosts = _site_table(
    "hosts",
    Column("host_key", BigInteger, primary_key=True),
    Column("file_id", BigInteger, primary_key=True),
    _zero("walk"),
    _flag("is_local"),  # its URLs guard their paths on every host
    Index("negative_cache_hosts_file", "file_id"),
)

targets = _table(
    "targets",
    Column("id", _RowId, primary_key=True),
    Column("site", BigInteger, nullable=False),
    Column("path_key", BigInteger, nullable=False),
    Column("host_key", BigInteger, nullable=False),
    Column("url_key", BigInteger, nullable=False),
    Column("url", Text, nullable=False),
    Column("reason", Text),  # the verdict that suppresses it; null when active
    Column("due_at", BigInteger, nullable=False),
    Column("verdict_at", BigInteger),
    _zero("strikes"),
    _zero("errors"),  # in a row
    _flag("reopened"),
    Column("reopened_at", BigInteger),
    Column("left_at", BigInteger),  # when its last sitemap stopped listing it
    _zero("lease_token"),
    _zero("lease_until"),
    Index("negative_cache_targets_key", "path_key", "host_key", "url_key", unique=True),
    Index("negative_cache_targets_due", "site", "reopened", "due_at"),
    # Small enough to stay in memory, since every crawler's 200 is looked up in it.
    Index(
        "negative_cache_targets_gone",
        "path_key",
        "reason",
        sqlite_where=IS_GONE,
        postgresql_where=IS_GONE,
    ),
    Index(
        "negative_cache_targets_left",
        "left_at",
        sqlite_where=text("left_at IS NOT NULL"),
        postgresql_where=text("left_at IS NOT NULL"),
    ),
)

listings = _table(
    "listings",
    Column("target_id", BigInteger, primary_key=True),
    Column("file_id", BigInteger, primary_key=True),
    _zero("walk"),  # the last one that found the URL in the file
    _zero("added_in"),  # the first one
    Column("missed_at", BigInteger),  # since when its unlisting has been held back
    Index("negative_cache_listings_file", "file_id"),
    with_rowid=False,
)

is_listed = exists().where(listings.c.target_id == targets.c.id).correlate(targets)

counters = _site_table(
    "counters",
    Column("hour", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    _zero("value"),
)

dead_pages = _site_table(
    "dead_pages",
    Column("page_key", BigInteger, primary_key=True),
    Column("url", Text, nullable=False),  # without its query
    _zero("weight"),  # the lightest pages make room
    _zero("status"),  # the last that a crawler or a re-check got
    _zero("seen_at"),
    _zero("answered_at"),  # the first answer from storage, given or predicted
    _zero("found_at"),  # when it was last found alive or moved after being dead
    _zero("confirmed_at"),  # when the origin last said that it was dead
    _zero("unconfirmed"),  # the answers from storage since then
    _zero("maybe_wrong"),  # such answers after which it was found alive
    with_rowid=True,  # Its rows are long.
)

page_days = _site_table(
    "page_days",
    Column("page_key", BigInteger, primary_key=True),  # -1 is all pages, with or without a row
    Column("day", BigInteger, primary_key=True),
    _zero("requests"),
    _zero("saved"),
    _zero("would_save"),
    _zero("wrong"),
    _zero("renders"),
    _zero("render_ms"),
    Index("negative_cache_page_days_day", "day"),
)

clocks = _site_table(
    "clocks",
    _zero("agreed"),  # a time that has passed on every worker's clock
    _zero("slowest"),  # the earliest that any of them has shown since
)

samples = _site_table(
    "samples",
    Column("last_key", BigInteger, nullable=False),  # pages with a higher key are not sampled
)

sampled_requests = _table(
    "sampled_requests",
    Column("id", _RowId, primary_key=True),
    Column("site", BigInteger, nullable=False),
    Column("page_key", BigInteger, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("status", Integer, nullable=False),
    Column("method", Text, nullable=False),
    Column("crawler", Text),  # null for anybody else
    _flag("mobile"),
    _flag("is_excluded"),
    _flag("altered"),
    _zero("carrier_key"),  # a hash of its page's `rest_of_line`
    Index("negative_cache_sampled_requests_page", "site", "page_key"),
)

unsent_drops = _site_table(
    "unsent_drops",
    Column("node", BigInteger, primary_key=True),
    Column("key", Text, primary_key=True),  # the epoch's stands for every entry
    Column("token", BigInteger, nullable=False),  # random, and new each time that the key is saved
)

serials = _site_table(
    "serials",
    Column("node", BigInteger, primary_key=True),
    _zero("serial"),  # the highest that its epoch has had
)

histories = _site_table(
    "histories",
    Column("page_key", BigInteger, primary_key=True),  # a hash of its record's key
    *map(_zero, ("dead_since", "dead_at", "found_at", "predicted")),
)

# What predictions rest on. `rules.predictions` has the meaning of the keys.
marks = _site_table(
    "marks",
    Column("key", BigInteger, primary_key=True),
)

runs = _site_table(
    "runs",
    Column("key", BigInteger, primary_key=True),
    Column("origin_key", BigInteger, primary_key=True),
    _zero("length"),
    _flag("is_apps"),  # of `exists`, and not of a section
    Column("run", Text, nullable=False),  # JSON
    with_rowid=True,  # Its rows are long.
)

items = _table(
    "items",
    Column("id", _RowId, primary_key=True, autoincrement=False),  # a hash of the key
    Column("key", LargeBinary, nullable=False),
    Column("position", BigInteger),  # bytes written before it; null is never evicted
    Column("value", LargeBinary, nullable=False),
    Index("negative_cache_items_position", "position"),
)
