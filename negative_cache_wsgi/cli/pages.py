"""`pages`."""

import csv
import io

import click
import msgspec

from ..report.page_tables import present
from ..report.pages import Cost, Ranking, rank
from ..report.text import as_text
from ..report.units import timestamp
from ..rules.bans import prefix_of
from .documents import duration, only_host
from .loading import Source, pass_source
from .output import json_option, print_json

_SHOWN = 25


@click.command()
@click.option("--since", type=duration, help="Only the days that overlap the last 24h or 7d, say.")
@click.option("--prefix", default="/", metavar="PATH", help="Only the paths that start with this.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    help=f"The rows in each list. The default is {_SHOWN}, or all with --json and --csv.",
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
    ranked = rank(stored, path, limit or (None if as_csv or as_json else _SHOWN))
    if as_json:
        print_json(msgspec.to_builtins(ranked))
    elif as_csv:
        click.echo(_as_csv(ranked).encode(), nl=False)
    else:
        click.echo(as_text(present(ranked, only_host(runtime))))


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
