"""How commands print, and the options that they share."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec

from ..report.document import Document
from ..report.text import as_text
from ..settings.loading import parse_duration

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the result as one self-contained page.",
)

_REDRAW_S = 0.1


def duration(text: str) -> int:
    """An option's type."""
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.ClickException(str(error)) from None


def print_json(data: Any) -> None:
    click.echo(json.dumps(msgspec.to_builtins(data), indent=2))


def publish(data: Any, document: Document, as_json: bool, html: Path | None) -> None:
    if as_json:
        print_json(data)
    else:
        click.echo(as_text(document))
    if html:
        from ..report.html import as_html

        html.write_text(as_html(document), encoding="utf-8")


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
