"""`serve`: the cache in front of an HTTP origin, on waitress."""

import signal
import sys
from pathlib import Path

import click

from ..settings.loading import parse_address
from .loading import Source, pass_source
from .output import log_to_stderr


@click.command()
@click.option("--origin", metavar="URL", help="The server to ask. Overrides the file's 'origin'.")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The TOML file of settings.",
)
@click.option("--bind", default="127.0.0.1:8080", show_default=True, metavar="HOST:PORT")
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    default=32,
    show_default=True,
    help="Requests served at once. Each render under way holds one.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    help="Seconds to wait for the origin.",
)
@pass_source
def serve(
    source: Source, origin: str | None, config: Path | None, bind: str, threads: int, timeout: float
) -> None:
    """Put the cache in front of any HTTP origin."""
    from waitress.server import create_server

    from .config_file import cache_from_file, has_origin

    config = config or source.config
    if config is None:
        raise click.ClickException("Give the settings with --config FILE, a TOML file.")
    cache = cache_from_file(config, origin, timeout=timeout)
    if not has_origin(cache):
        raise click.ClickException(f"Give --origin URL, or set 'origin' in {config}.")
    host, port = parse_address("--bind", bind, 8080)
    log_to_stderr()
    try:
        server = create_server(
            cache,
            host=host,
            port=port,
            threads=threads,
            connection_limit=1000,
            asyncore_use_poll=True,
            # The origin needs them, and entries vary on them.
            clear_untrusted_proxy_headers=False,
        )
    except (OSError, ValueError) as error:
        raise click.ClickException(f"Could not listen on {bind}: {error}") from error
    settings = cache.settings
    mode = "off" if not settings.enabled else "in a dry run" if settings.dry_run else "armed"
    click.echo(f"Listening on http://{bind}. The cache is {mode}.", err=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    cache.runtime.start(walk=settings.enabled)
    try:
        server.run()
    finally:
        cache.close()
