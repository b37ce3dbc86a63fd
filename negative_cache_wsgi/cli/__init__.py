"""The `negative-cache` command."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..errors import SitemapError, StoreError
from ..support.background import log
from ..support.redaction import printable
from .check import check
from .demo import demo
from .entries import explain, invalidate, purge
from .loading import Source
from .replay import replay
from .report import pages, report
from .serve import serve
from .sitemaps import sitemaps
from .targets import targets

# Each imports its slow libraries when it runs, so that no command waits for another's.
_COMMANDS = check, demo, explain, invalidate, pages, purge, replay, report, serve, sitemaps, targets


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (
            ValueError,
            SitemapError,
            StoreError,
            OSError,
        ) as error:  # Bad input is a ValueError.
            raise click.ClickException(printable(" ".join(str(error).split()))) from error


@click.group(cls=_Commands, commands=_COMMANDS)
@click.option(
    "--app",
    envvar="NEGATIVE_CACHE_APP",
    metavar="MODULE:ATTR",
    show_envvar=True,
    help="The WSGI, Flask or Django app whose settings to use.",
)
@click.option(
    "--config",
    envvar="NEGATIVE_CACHE_CONFIG",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    show_envvar=True,
    help="A TOML file of settings, as `serve` takes, in place of --app.",
)
@click.version_option(package_name="negative-cache-wsgi")
@click.pass_context
def main(context: click.Context, app: str | None, config: Path | None) -> None:
    """Measure, run and inspect a negative cache."""
    # A command reports its own failure, in one line.
    context.call_on_close(partial(log.setLevel, log.level))
    log.setLevel(logging.ERROR)
    context.obj = Source(app, config)
    # The target worker is a service, which runs as the app's user.
    if context.invoked_subcommand != "targets":
        context.call_on_close(context.obj.tell_of_new_database)
    context.call_on_close(context.obj.close)
