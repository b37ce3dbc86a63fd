"""`check`: tries each part, and says what to fix."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import click

from ..errors import SitemapError, StoreError
from ..middleware import NegativeCache
from ..report.audits import armed_conclusion, armed_risk
from ..settings import DAY_MS
from ..support.redaction import printable
from .loading import Source, missing_database, pass_source
from .output import json_option, print_json, progress_line

if TYPE_CHECKING:
    from ..runtime import Runtime


class Finding(NamedTuple):
    part: str
    status: str  # "ok", "note" or "failed"
    message: str


@click.command()
@json_option
@pass_source
def check(source: Source, as_json: bool) -> None:
    """Try the settings, the store, the database and the sitemaps."""
    findings = []
    for finding in _findings(source.load()):
        findings.append(finding)
        if not as_json:
            click.echo(f"{finding.status:<7}{finding.part}: {finding.message}")
    failed = list(dict.fromkeys(finding.part for finding in findings if finding.status == "failed"))
    if as_json:
        print_json({"ok": not failed, "checks": [finding._asdict() for finding in findings]})
    if failed:
        raise click.ClickException(f"These need fixing: {', '.join(failed)}.")


def _findings(cache: NegativeCache) -> Iterator[Finding]:
    yield from _settings(cache)
    runtime = cache.runtime
    if cache.settings.memcached or cache.settings.redis:
        fix = f"Start it, or correct {'redis' if cache.settings.redis else 'memcached'!r}."
        for node in runtime.nodes.all:
            yield (store := _attempt(node.name, node.try_out, fix))
            if cache.settings.redis and store.status == "ok":
                yield _attempt("room", partial(_room, cache), "Raise Redis's maxmemory.")
    if cache.settings.statsd:
        yield _attempt("statsd", runtime.metrics.sink.try_out, "Correct 'statsd'.")
    if problem := missing_database(cache, may_create=True):
        database = Finding("database", "failed", problem)
    else:
        database = _attempt(
            "database", runtime.database.try_out, "Correct 'database', or its permissions."
        )
    yield database
    if cache.settings.sitemaps:
        if database.status == "ok":
            warnings: list[str] = []
            fix = "Repair the file, or correct 'sitemaps'."
            yield _attempt("sitemaps", partial(_walk, cache, warnings), fix)
            yield from (Finding("sitemaps", "note", warning) for warning in warnings)
        else:
            yield Finding("sitemaps", "note", "Not tried, as they need the database.")
    if runtime.engine.exists and database.status == "ok":
        yield _attempt("exists", partial(_exists, runtime), "Correct 'exists' or 'exists_url'.")
    if cache.settings.enabled and database.status == "ok":
        for alarm in runtime.alarms():
            yield Finding(alarm.part, "failed" if alarm.urgent else "note", alarm.message)
        if not cache.settings.dry_run:
            yield from _wrong_answers(runtime)


def _wrong_answers(runtime: "Runtime") -> Iterator[Finding]:
    """Only counts under the present window are judged, so a shorter one passes at once."""
    totals = runtime.counters.totals(runtime.now() - 7 * DAY_MS)
    if totals.changed_ms:
        totals = runtime.counters.totals(totals.changed_ms)
    found = armed_conclusion(runtime.settings, armed_risk(runtime.settings, totals), totals.gaps)
    if found.state != "armed":
        shorter = ", ".join(f"{name} = {value!r}" for name, value in found.settings.items())
        message = f"{found.headline} This is of the last week at most. {found.reason} {shorter}"
        yield Finding("audits", "failed" if found.state == "too-risky" else "note", message.strip())


def _settings(cache: NegativeCache) -> Iterator[Finding]:
    settings = cache.settings
    mode = "This is a dry run." if settings.dry_run else "The cache is armed."
    yield Finding("settings", "ok", f"They are valid. {mode if settings.enabled else ''}".strip())
    if not settings.enabled:
        yield Finding("settings", "note", "Nothing is stored or counted. Set 'enabled' to true.")
    if not any(route.negative_cache for route in settings.routes):
        yield Finding("settings", "note", "No route is cached. Set 'negative_cache' on one.")
    if settings.sitemaps is None:
        yield Finding("settings", "note", "Nothing guards live pages. Set 'sitemaps'.")


def _room(cache: NegativeCache) -> str:
    if not (room := cache.runtime.fit_store()):
        raise StoreError("Redis has no memory to spare, so nothing is stored")
    is_ours = room == cache.settings.max_store_bytes
    limit = "'max_store_bytes' allows" if is_ours else "Redis can spare under its maxmemory"
    return f"About {room / 2**20:,.1f} MB, which is what {limit}."


def _exists(runtime: "Runtime") -> str:
    """Listed pages should be there, but a sitemap may hold a dead one."""
    from ..sitemaps.listing import some_listed

    exists, pages = runtime.engine.exists, map(runtime.pages.of_url, some_listed(runtime.database))
    urls = [page.url for page in pages if page.route.negative_cache][:5]
    if not (exists and urls):
        return "Not tried, as no listed page was found on a cached route."
    words = [exists.word_on(url) for url in urls]
    if True not in words and any(word is not None for word in words):
        cause = next((it for it in words if isinstance(it, str)), "it says that it is not there")
        raise OSError(f"It knows no listed page, such as {printable(urls[0])}: {cause}")
    return f"It knows {words.count(True)} of {len(urls)} listed pages that were tried."


def _walk(cache: NegativeCache, warnings: list[str]) -> str:
    with progress_line() as show:
        report = cache.sync_sitemaps(lambda so_far: show(str(so_far)))
    warnings += report.warnings
    return str(report)


def _attempt(part: str, trial: Callable[[], str], fix: str) -> Finding:
    try:
        return Finding(part, "ok", trial())
    except (StoreError, SitemapError, OSError) as error:
        return Finding(part, "failed", f"{str(error).rstrip('.')}. {fix}")
