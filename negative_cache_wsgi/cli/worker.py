"""`targets run`: the worker."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from .loading import Source, pass_source
from .output import json_option, log_to_stderr, print_json, progress_line

_ABOVE_ZERO = click.FloatRange(min=0, min_open=True)


@click.command(context_settings={"show_default": True})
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
    from ..support.background import log
    from ..targets.worker import Worker
    from .config_file import has_origin

    cache = source.load_with_database(may_create=True)
    if not has_origin(cache) and cache.settings.render is None:
        raise click.ClickException(
            f"Set 'origin' or 'render' in {source.config}."
            if source.config
            else "Set NEGATIVE_CACHE_ORIGIN or NEGATIVE_CACHE_RENDER."
        )
    try:
        worker = Worker(cache, rate=rate, concurrency=concurrency, timeout_s=timeout, lease_s=lease)
    except ValueError as error:
        raise click.ClickException(str(error)) from error

    def stop() -> None:
        worker.stop()
        cache.runtime.walker.stopping.set()

    log_to_stderr()
    try:
        with _on_stop_signals(stop), progress_line() as show:
            if not once:
                log.info(
                    "Rendering due targets: up to %g a second, %d at a time.", rate, concurrency
                )
            work = worker.run_once if once else worker.run
            counts = work(lambda so_far: show(_summary(so_far)))
    finally:
        # Closing would report a database fault a second time.
        log.setLevel(logging.ERROR)
    if as_json:
        print_json(counts)
    else:
        click.echo(_summary(counts))


def _summary(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())


@contextmanager
def _on_stop_signals(stop: Callable[[], None]) -> Iterator[None]:
    numbers = (signal.SIGTERM, signal.SIGINT)
    before = [signal.signal(number, lambda *_: stop()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
