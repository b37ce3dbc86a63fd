"""`serve`: the cache in front of an HTTP origin, on waitress."""

import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from werkzeug import Response

from ..settings.loading import bad_value, parse_address
from ..wsgi.protocol import Application
from .config_file import PREFIX, cache_from_config, has_origin
from .loading import Source, pass_source
from .output import log_to_stderr


def _option(name: str, **details: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = PREFIX + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **details)


@click.command()
@_option("--origin", metavar="URL", help="The server to ask. Overrides the file's 'origin'.")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"A TOML file of settings. Variables such as {PREFIX}DRY_RUN override it.",
)
@_option("--bind", default="127.0.0.1:8080", metavar="HOST:PORT")
@_option(
    "--threads",
    type=click.IntRange(min=1),
    default=32,
    help="Requests served at once. Each render under way holds one.",
)
@_option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    help="Seconds to wait for the origin.",
)
@_option("--health-path", metavar="PATH", help="A path to answer with 200, without the origin.")
@pass_source
def serve(
    source: Source,
    origin: str | None,
    config: Path | None,
    bind: str,
    threads: int,
    timeout: float,
    health_path: str | None,
) -> None:
    """Put the cache in front of any HTTP origin."""
    from waitress.server import create_server

    cache = cache_from_config(config or source.config, origin, timeout=timeout)
    if not has_origin(cache):
        raise click.ClickException(
            f"Give --origin URL, set {PREFIX}ORIGIN, or set 'origin' in the file of --config."
        )
    app = _with_health_path(cache, health_path) if health_path else cache
    host, port = parse_address("--bind", bind, 8080)
    log_to_stderr()
    try:
        server = create_server(
            app,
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


def _with_health_path(app: Application, path: str) -> Application:
    """Asks neither the origin nor a store: restarting this process would mend neither."""
    if not re.fullmatch(r"(/[A-Za-z0-9._~-]+)+/?", path):
        raise bad_value("--health-path", path, "a plain path that is no page, such as '/healthz'")

    healthy = Response("ok\n", headers={"Cache-Control": "no-store"}, content_type="text/plain")
    return lambda environ, start: (healthy if environ["PATH_INFO"] == path else app)(environ, start)
