"""`report`."""

from pathlib import Path

import click
import msgspec

from .documents import duration, html_option, publish
from .loading import Source, pass_source
from .output import json_option


@click.command()
@click.option("--since", type=duration, help="Only the counts of the last 24h or 7d, say.")
@html_option
@json_option
@pass_source
def report(source: Source, since: int | None, html: Path | None, as_json: bool) -> None:
    """Show the saving and the risk that the workers have counted."""
    from ..report.presentation import present
    from ..report.summary import summarise

    runtime = source.load_with_database().runtime
    totals = runtime.counters.totals(0 if since is None else runtime.now() - since)
    summary = summarise(runtime.settings, totals, [alarm.message for alarm in runtime.alarms()])
    publish(msgspec.to_builtins(summary), present(summary), as_json, html)
