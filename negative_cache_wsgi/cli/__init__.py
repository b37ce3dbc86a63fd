"""The `negative-cache` command."""

import logging
import pkgutil
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..errors import SettingsError, SitemapError, StoreError
from ..support.background import log
from .loading import Source

# Each is imported when it is called, so that no command waits for another's libraries.
_COMMANDS = {
    "check": "check:check",
    "demo": "demo:demo",
    "explain": "entries:explain",
    "invalidate": "entries:invalidate",
    "pages": "pages:pages",
    "purge": "entries:purge",
    "replay": "replay:replay",
    "report": "report:report",
    "serve": "serve:serve",
    "sitemaps": "sitemaps:sitemaps",
    "targets": "targets:targets",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        where = _COMMANDS.get(cmd_name)
        return where and pkgutil.resolve_name(f"{__name__}.{where}")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (SettingsError, SitemapError, StoreError, OSError) as error:
            raise click.ClickException(" ".join(str(error).split())) from error


@click.group(cls=_Commands)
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
