"""`sitemaps sync`."""

import click

from .loading import Source, pass_source
from .output import json_option, print_json, progress_line


@click.group()
def sitemaps() -> None:
    """Work with the sitemaps that guard live pages."""


@sitemaps.command()
@click.option("--accept", is_flag=True, help="Unlist what has gone, even if that is most URLs.")
@json_option
@pass_source
def sync(source: Source, accept: bool, as_json: bool) -> None:
    """Walk the sitemaps now."""
    if source.load().settings.sitemaps is None:
        raise click.ClickException("'sitemaps' is not set, so there is nothing to walk.")
    cache = source.load_with_database(may_create=True)
    with progress_line() as show:
        report = cache.sync_sitemaps(lambda so_far: show(str(so_far)), accept)
    if as_json:
        counts = {"files": report.files, "changed": report.changed, "urls": report.urls}
        print_json({**counts, "held": report.held, "warnings": report.warnings})
    else:
        for line in filter(None, (report, report.held, *report.warnings)):
            click.echo(line)
