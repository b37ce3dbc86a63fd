"""`sitemaps sync`."""

import click

from .loading import Source, pass_source
from .output import json_option, print_json, progress_line


@click.group()
def sitemaps() -> None:
    """Work with the sitemaps that guard live pages."""


@sitemaps.command()
@json_option
@pass_source
def sync(source: Source, as_json: bool) -> None:
    """Walk the sitemaps now."""
    if source.load().settings.sitemaps is None:
        raise click.ClickException("'sitemaps' is not set, so there is nothing to walk.")
    cache = source.load_with_database(may_create=True)
    with progress_line() as show:
        report = cache.sync_sitemaps(lambda so_far: show(str(so_far)))
    if as_json:
        print_json({"files": report.files, "changed": report.changed, "urls": report.urls})
    else:
        click.echo(report)
