"""`report`."""

from pathlib import Path

import click
import msgspec

from .documents import duration, html_option, only_host, publish
from .loading import Source, pass_source
from .output import json_option, progress_line

_PAGES_SHOWN = 10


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
    from ..replay.dry_run import estimate, windows_section, with_advice, with_predictions
    from ..report.pages import rank
    from ..report.presentation import present
    from ..report.summary import summarise

    runtime = source.load_with_database().runtime
    settings, since_ms = runtime.settings, 0 if since is None else runtime.now() - since
    alarms = [alarm.message for alarm in runtime.alarms()]
    pages = rank(runtime.dead_pages.read(since_ms), limit=_PAGES_SHOWN)
    totals = runtime.counters.totals(since_ms)
    summary = summarise(settings, totals, alarms, pages, only_host(runtime))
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
    data = msgspec.to_builtins(summary) | {"windows": msgspec.to_builtins(windows)}
    publish(data, present(summary, section), as_json, html)
    if restart_sample:
        runtime.sample.restart()
