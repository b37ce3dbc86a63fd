"""`replay`."""

import sys
from pathlib import Path

import click
import msgspec

from ..replay.candidates import Choices
from ..replay.presentation import present
from ..replay.run import replay_logs
from ..replay.site import site_settings
from ..settings import Share
from .loading import Source, pass_source
from .output import duration, html_option, json_option, progress_line, publish


def _growth(text: str) -> float:
    part, _, whole = text.partition("/")
    try:
        return msgspec.convert(float(part) / float(whole or 1), Share)
    except (ValueError, ZeroDivisionError, msgspec.ValidationError):
        raise click.ClickException(
            f"--growth must be a number from 0 to 10, such as 0.5 or 1/24, not {text!r}."
        ) from None


@click.command()
@click.argument("logs", nargs=-1, metavar="LOG...")
@click.option(
    "--fresh",
    type=duration,
    multiple=True,
    help="A fresh window to try, such as 1h. Repeatable. Without it, a sweep is tried.",
)
@click.option("--life", type=duration, help="How long an entry may answer. The default is 6h.")
@click.option("--max-fresh", type=duration, help="Let windows grow with the time dead, up to this.")
@click.option(
    "--growth",
    type=_growth,
    metavar="SHARE",
    help="The share of the time dead that is added to each --fresh, such as 0.5 or 1/24.",
)
@click.option(
    "--answer-unseen",
    is_flag=True,
    help="In place of the sweep, try the app's window, or each --fresh, without and with it.",
)
@click.option(
    "--sitemap",
    multiple=True,
    metavar="PATH_OR_URL",
    help="Never answer for the URLs that it lists. Repeatable.",
)
@click.option(
    "--exclude-bot", multiple=True, metavar="NAME", help="Never answer this crawler. Repeatable."
)
@click.option("--all-clients", is_flag=True, help="Treat every client as a crawler.")
@click.option("--device-independent", is_flag=True, help="One entry for desktop and mobile.")
@click.option(
    "--log-format",
    multiple=True,
    metavar="FORMAT",
    help="nginx's log_format, for a log that is not read without it. Repeatable.",
)
@html_option
@json_option
@pass_source
def replay(
    source: Source,
    logs: tuple[str, ...],
    fresh: tuple[int, ...],
    life: int | None,
    max_fresh: int | None,
    growth: float | None,
    answer_unseen: bool,
    sitemap: tuple[str, ...],
    exclude_bot: tuple[str, ...],
    all_clients: bool,
    device_independent: bool,
    log_format: tuple[str, ...],
    html: Path | None,
    as_json: bool,
) -> None:
    """Work out the saving and the risk from access logs.

    A LOG is the access log of a web server, load balancer or CDN, as text or JSON. It may be
    compressed with gzip, bzip2 or xz; - is standard input.
    """
    if not logs and sys.stdin.isatty():
        raise click.ClickException("Name an access log, or pipe one in.")
    app = source.load().settings if source.app or source.config else None
    site = site_settings(app, sitemap, exclude_bot, all_clients, device_independent)
    choices = Choices(fresh, life, max_fresh, growth, answer_unseen)
    with progress_line() as show:
        result = replay_logs(logs or ["-"], site, choices, show, log_format, pages_only=not app)
    publish(result, present(result), as_json, html)
