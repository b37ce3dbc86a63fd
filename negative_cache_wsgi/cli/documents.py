"""What `replay` and `report` share: durations, and the three forms of their output."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..report.document import Document
from ..report.text import as_text
from ..settings.loading import parse_duration
from .output import print_json

if TYPE_CHECKING:
    from ..runtime import Runtime


def duration(text: str) -> int:
    """An option's type."""
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.ClickException(str(error)) from None


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the result as one self-contained page.",
)


def only_host(runtime: "Runtime") -> str | None:
    """The one host whose workers the database can know of, if it is a file."""
    return socket.gethostname() if runtime.database.backend.path else None


def publish(data: Any, document: Document, as_json: bool, html: Path | None) -> None:
    if as_json:
        print_json(data)
    else:
        click.echo(as_text(document))
    if html:
        from ..report.html import as_html

        html.write_text(as_html(document), encoding="utf-8")
