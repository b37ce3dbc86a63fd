"""How commands print."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_REDRAW_S = 0.1


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Gives a function that rewrites one line on a terminal, and is silent elsewhere."""
    on_terminal, drawn_at = sys.stderr.isatty(), 0.0

    def show(text: str) -> None:
        nonlocal drawn_at
        if on_terminal and time.monotonic() - drawn_at > _REDRAW_S:
            drawn_at = time.monotonic()
            click.echo(f"\r\x1b[K{text}", err=True, nl=False)

    try:
        yield show
    finally:
        if drawn_at:
            click.echo("\r\x1b[K", err=True, nl=False)


def log_to_stderr() -> None:
    """For commands that run for a long time."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("negative_cache_wsgi").setLevel(logging.INFO)
