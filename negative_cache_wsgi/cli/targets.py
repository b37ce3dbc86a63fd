"""`targets list`, `show`, `retry` and `run`."""

import json
import logging
import signal
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timezone
from functools import partial
from itertools import islice

import click

from ..report.units import timestamp
from ..rules.verdicts import REASONS
from ..settings.loading import parse_duration
from ..support.background import log
from .config_file import has_origin
from .loading import Source, pass_source
from .output import json_option, log_to_stderr, print_json, progress_line

_ABOVE_ZERO = click.FloatRange(min=0, min_open=True)


@click.group()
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
            due_at = timestamp(target.due_at)
            click.echo(f"{target.reason or 'active':<18} {listed:<8} {due_at} {target.url}")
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
    target = registry.get(url)
    if target is None:
        raise click.ClickException(f"{url} is not a target.")
    if as_json:
        print_json(target)
        return
    for name, value in asdict(target).items():
        shown = "-" if value is None else timestamp(value) if name.endswith("_at") else value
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


@targets.command(context_settings={"show_default": True})
@click.option("--once", is_flag=True, help="Render what is due now, then exit.")
@click.option("--rate", type=_ABOVE_ZERO, default=5, help="Renders started a second, at most.")
@click.option("--concurrency", type=click.IntRange(min=1), default=2, help="Renders at a time.")
@click.option(
    "--timeout", type=_ABOVE_ZERO, default=60, help="Seconds after which a render is an error."
)
@click.option(
    "--lease",
    type=click.FloatRange(min=1),
    default=20,
    help="Seconds after which a killed worker's targets are due again.",
)
@json_option
@pass_source
def run(
    source: Source,
    once: bool,
    rate: float,
    concurrency: int,
    timeout: float,
    lease: float,
    as_json: bool,
) -> None:
    """Render due targets and record their verdicts."""
    from ..targets.worker import Worker

    cache = source.load_with_database(may_create=True)
    if not has_origin(cache) and cache.settings.render is None:
        raise click.ClickException(
            f"Set 'origin' or 'render' in {source.config}."
            if source.config
            else "Set NEGATIVE_CACHE_ORIGIN or NEGATIVE_CACHE_RENDER."
        )
    worker = Worker(cache, rate=rate, concurrency=concurrency, timeout_s=timeout, lease_s=lease)

    def stop(*_: object) -> None:
        worker.stop()
        cache.runtime.walker.stopping.set()

    context = click.get_current_context()
    for number in (signal.SIGTERM, signal.SIGINT):
        context.call_on_close(partial(signal.signal, number, signal.signal(number, stop)))
    log_to_stderr()
    # Closing the cache would report a database fault a second time.
    context.call_on_close(partial(log.setLevel, logging.ERROR))
    if not once:
        log.info("Rendering due targets: up to %g a second, %d at a time.", rate, concurrency)
    with progress_line() as show:
        work = worker.run_once if once else worker.run
        counts = work(lambda so_far: show(_summary(so_far)))
    if as_json:
        print_json(counts)
    else:
        click.echo(_summary(counts))


def _summary(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
