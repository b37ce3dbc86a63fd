"""`report` and `pages`: what the workers have counted."""

import csv
import io
from pathlib import Path

import click
import msgspec

from ..replay.dry_run import estimate, windows_section, with_advice, with_predictions
from ..report import page_tables
from ..report.pages import Cost, Ranking, rank
from ..report.presentation import present
from ..report.summary import summarise
from ..report.text import as_text
from ..report.units import timestamp
from ..rules.bans import prefix_of
from .loading import Source, pass_source
from .output import duration, html_option, json_option, print_json, progress_line, publish

_PAGES_SHOWN, _ROWS_SHOWN = 10, 25  # by `report`, and by `pages`


@click.command()
@click.option("--since", type=duration, help="Only the counts of the last 24h or 7d, say.")
@click.option(
    "--restart-sample",
    is_flag=True,
    help="Afterwards, forget the dry run's sample of requests, from which windows are judged.",
)
@html_option
@json_option
@pass_source
def report(
    source: Source, since: int | None, restart_sample: bool, html: Path | None, as_json: bool
) -> None:
    """Show the saving, the risk and the dead pages, and in a dry run which window to use."""
    runtime = source.load_with_database().runtime
    settings, since_ms = runtime.settings, 0 if since is None else runtime.now() - since
    alarms = [alarm.message for alarm in runtime.alarms()]
    pages = rank(runtime.dead_pages.read(since_ms), limit=_PAGES_SHOWN)
    totals = runtime.counters.totals(since_ms)
    summary = summarise(settings, totals, alarms, pages, source.only_host())
    if "exists-disagreed" in summary.outcomes:
        urls = ", ".join(runtime.books.disagreements()[:_PAGES_SHOWN])
        summary.alarms.append(f"It was last wrong about {urls}, and its run began again.")
    windows = section = None
    if settings.dry_run and (sample := runtime.sample.draw()):
        with progress_line() as show:
            windows = estimate(settings, sample, show)
        if not summary.blocking_header:
            judged = with_predictions(summary.conclusion, settings, windows, summary.outcomes)
            summary.conclusion = with_advice(judged, windows)
        section = windows_section(windows)
    data = msgspec.to_builtins(summary) | {"windows": windows}
    publish(data, present(summary, section), as_json, html)
    if restart_sample:
        runtime.sample.restart()


@click.command()
@click.option("--since", type=duration, help="Only the days that overlap the last 24h or 7d, say.")
@click.option("--prefix", default="/", metavar="PATH", help="Only the paths that start with this.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    help=f"The rows in each list. The default is {_ROWS_SHOWN}, or all with --json and --csv.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a row for each page.")
@json_option
@pass_source
def pages(
    source: Source, since: int | None, prefix: str, limit: int | None, as_csv: bool, as_json: bool
) -> None:
    """List the dead pages that crawlers ask for most, and those found alive again."""
    if as_csv and as_json:
        raise click.ClickException("Give --csv or --json, not both.")
    path = prefix_of(prefix)
    if "?" in path:
        raise click.ClickException("Queries are not stored. Give --prefix a path alone.")
    runtime = source.load_with_database().runtime
    stored = runtime.dead_pages.read(0 if since is None else runtime.now() - since)
    ranked = rank(stored, path, limit or (None if as_csv or as_json else _ROWS_SHOWN))
    if as_json:
        print_json(ranked)
    elif as_csv:
        click.echo(_as_csv(ranked).encode(), nl=False)
    else:
        click.echo(as_text(page_tables.present(ranked, source.only_host())))


def _as_csv(ranked: Ranking) -> str:
    """No cell can be taken for a formula: the only free text is a URL, which starts with "http".

    Text is quoted, or a spreadsheet that splits at ";" would start a cell inside a URL.
    """
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    counts = Cost.__struct_fields__
    writer.writerow(["url", "status", *counts, "last_seen", "found_alive", "wrong_at_most"])
    for page in {page.url: page for page in (*ranked.pages, *ranked.found_alive)}.values():
        numbers = (getattr(page, name) for name in counts)
        times = (timestamp(ms / 1000) if ms else "" for ms in (page.seen_ms, page.found_ms))
        writer.writerow([page.url, page.status, *numbers, *times, page.wrong_at_most])
    return text.getvalue()
