"""`targets list`, `targets show` and `targets retry`."""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timezone
from itertools import islice

import click

from ..rules.verdicts import REASONS
from ..settings.durations import parse_duration
from .loading import Source, pass_source
from .output import json_option, print_json, refusing_bad_urls
from .worker import run


@click.group(commands=[run])
def targets() -> None:
    """List, show, render and retry the URLs that the site renders."""


@targets.command("list")
@click.option("--state", type=click.Choice(["active", "suppressed"]))
@click.option("--due", is_flag=True, help="Only those that are due now.")
@click.option("--limit", type=click.IntRange(min=1))
@json_option
@pass_source
def list_(source: Source, state: str | None, due: bool, limit: int | None, as_json: bool) -> None:
    """Print each target's state, when it is due, and its URL."""
    registry = source.load_with_database().targets
    found = islice(registry.all(state, due), limit)
    if not as_json:
        for target in found:
            listed = "listed" if target.listed else "unlisted"
            click.echo(
                f"{target.reason or 'active':<18} {listed:<8} {_time(target.due_at)} {target.url}"
            )
        return
    # A row at a time, since there may be millions.
    click.echo("[", nl=False)
    for index, target in enumerate(found):
        click.echo(f"{',' if index else ''}\n  {json.dumps(vars(target))}", nl=False)
    click.echo("\n]")


@targets.command()
@click.argument("url")
@json_option
@pass_source
def show(source: Source, url: str, as_json: bool) -> None:
    """Print all that is known about the target at URL."""
    registry = source.load_with_database().targets
    with refusing_bad_urls():
        target = registry.get(url)
    if target is None:
        raise click.ClickException(f"{url} is not a target.")
    if as_json:
        print_json(asdict(target))
        return
    for name, value in asdict(target).items():
        shown = "-" if value is None else _time(value) if name.endswith("_at") else value
        click.echo(f"{name:<11}{shown}")


def _moment(text: str) -> float:
    """An option's type: how long ago, or a time as `targets show` prints it."""
    with suppress(ValueError):
        return max(0, time.time() - parse_duration(text) / 1000)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    raise click.BadParameter(
        f"{text!r} is not a time. Say how long ago, as in 6h, or when, as in 2026-03-01T14:00Z."
    )


@targets.command()
@click.option("--reason", type=click.Choice(REASONS), help="Only those with this verdict.")
@click.option(
    "--since",
    type=_moment,
    metavar="TIME",
    help="Only verdicts from then on: 6h (ago), or 2026-03-01T14:00 (UTC unless it has a zone).",
)
@click.option("--until", type=_moment, metavar="TIME", help="Only verdicts up to then.")
@json_option
@pass_source
def retry(
    source: Source, reason: str | None, since: float | None, until: float | None, as_json: bool
) -> None:
    """Make suppressed targets due now. Their next render adds no strike."""
    registry = source.load_with_database().targets
    try:
        count = registry.retry(reason, since, until)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    if as_json:
        print_json({"retried": count})
    else:
        click.echo(f"{count:,} {'target is' if count == 1 else 'targets are'} due again.")


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
