"""Every setting, with its default and the values that it takes."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

DEFAULT_DATABASE = "negative-cache.sqlite3"

# A description completes the sentence "'key' must be ...".
Flag = Annotated[bool, Meta(description="true or false")]
Count = Annotated[int, Meta(ge=1, le=2**53, description="a whole number, 1 or more")]
CountOrZero = Annotated[int, Meta(ge=0, le=2**53, description="a whole number, 0 or more")]
Connections = Annotated[int, Meta(ge=1, le=256, description="a whole number from 1 to 256")]
Duration = Annotated[int, Meta(ge=1, le=2**42, description="whole milliseconds, 1 or more")]
DurationOrZero = Annotated[int, Meta(ge=0, le=2**42, description="whole milliseconds, 0 or more")]
Share = Annotated[float, Meta(ge=0, le=10, description="a number from 0 to 10, such as 0.5")]
Chance = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1, such as 0.02")]
Text = Annotated[str, Meta(min_length=1, description="text that is not empty")]
Texts = Annotated[tuple[Text, ...], Meta(description="a list of strings, none of them empty")]
_HEADER = r"^[A-Za-z0-9][A-Za-z0-9_-]*\Z"
Header = Annotated[str, Meta(pattern=_HEADER, description="a header name, such as 'X-Staging'")]
HeaderList = Annotated[tuple[Header, ...], Meta(description="a list of header names")]
Statuses = Annotated[
    tuple[Annotated[int, Meta(ge=400, le=499)], ...],
    Meta(min_length=1, description="a list of 4xx statuses other than 429, such as [404, 410]"),
]
SkipTargets = Annotated[Literal["listed", "any"], Meta(description="'listed' or 'any'")]
MetricPrefix = Annotated[
    str,
    Meta(
        pattern=r"^([A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*)?\Z",
        description="ASCII letters, digits, '_' and '-', in parts joined by dots",
    ),
]


class Route(Struct, frozen=True, kw_only=True):
    exact: Text | None = None
    prefix: Text | None = None
    contains: Text | None = None
    negative_cache: Flag = False
    answer_unseen: Flag = False
    discover_targets: Flag = False
    ignore_params: Texts = ()


class Reopen(Struct, frozen=True, kw_only=True):
    enabled: Flag = True
    dry_run: Flag = True
    dedupe_ms: DurationOrZero = 6 * HOUR_MS
    max_per_minute: CountOrZero = 60


class Schedule(Struct, frozen=True, kw_only=True):
    """When a target is due again after each verdict, and when it is given up."""

    indexable_ms: Duration = DAY_MS
    gone_ms: Duration = 14 * DAY_MS
    suppressed_ms: Duration = 7 * DAY_MS
    error_ms: Duration = MINUTE_MS
    gone_strikes: Count = 2
    other_strikes: Count = 4


class Home(Struct, frozen=True):
    """Where relative paths start."""

    sitemaps: Path = Path()
    database: Path = Path()
    is_working_directory: bool = True


class Settings(Struct, frozen=True, kw_only=True):
    enabled: Flag = False
    dry_run: Flag = True
    routes: tuple[Route, ...] = ()
    fresh_ms: DurationOrZero = HOUR_MS
    life_ms: Duration = 6 * HOUR_MS
    max_fresh_ms: Duration | None = None
    fresh_growth: Share = 1 / 24
    audit_share: Chance = 0.02
    exists: Callable[[str], Any] | None = None
    exists_url: Text | None = None
    exists_timeout_ms: Duration = 250
    release: Text | None = None
    statuses: Statuses = (404, 410)
    exclude_bots: Texts = ()
    all_clients: Flag = False
    skip_targets: SkipTargets = "listed"
    assume_shared: Flag = False
    ignore_no_store: Flag = False
    device_independent: Flag = False
    max_bytes: Count = 1 << 20
    max_concurrent_checks: Count | None = None
    max_concurrent_captures: Count = 16
    check_timeout_ms: Duration = 30_000
    max_wait_ms: DurationOrZero | None = None
    staging_header: Header | None = "X-Staging"
    vary_headers: HeaderList = ()
    page_url: str | Callable[[Any], str | None] | None = None
    purge_token: bytes | None = None  # only its digest, so that nothing can print it
    sitemaps: Texts | None = None
    sitemap_refresh_ms: DurationOrZero = HOUR_MS
    memcached: Texts | None = None
    redis: Text | None = None
    namespace: Text = "negative-cache"
    database: Text = DEFAULT_DATABASE
    max_database_connections: Connections = 2
    max_store_bytes: Count = 256 << 20
    store_timeout_ms: Duration = 250
    statsd: Any | None = None
    statsd_prefix: MetricPrefix = "prerender"
    counter_retention_ms: Duration = 35 * DAY_MS
    discovery_bots: Texts | None = None
    reopen: Reopen = Reopen()
    schedule: Schedule = Schedule()
    render: Callable[[str], Any] | None = None
    render_url: Text | None = None
    home: Home = Home()
