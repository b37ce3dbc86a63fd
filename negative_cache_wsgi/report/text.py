"""A document for a terminal."""

import textwrap
from collections.abc import Iterator

from ..support.redaction import printable
from .document import Document, Table

_WIDTH = 100


def as_text(document: Document) -> str:
    return "\n".join(map(printable, _lines(document)))


def _lines(document: Document) -> Iterator[str]:
    yield from (document.title, *_wrapped(document.subtitle), "")
    width = max((len(figure.value) for figure in document.figures), default=0)
    yield from (f"  {value:>{width}}  {label}" for value, label in document.figures)
    for section in document.sections:
        yield from ("", section.heading, *_wrapped(section.text))
        if section.table:
            yield ""
            yield from _table(section.table)
    if document.notes:
        yield from ("", "Notes")
        for note in document.notes:
            yield from _wrapped(note, "- ")
    conclusion = document.conclusion
    yield from ("", conclusion.headline, *_wrapped(conclusion.reason))
    for place, settings in conclusion.to_paste().items():
        yield from (f"{place}:", *(f"    {line}" for line in settings.splitlines()))
    yield from _wrapped(conclusion.rule)


def _wrapped(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(table: Table) -> Iterator[str]:
    rows = [[str(cell) for cell in row] for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    indent = " " * (sum(widths[:-1]) + 2 * len(widths))
    for number, row in enumerate(rows, start=-1):
        cells = (
            cell.ljust(width) if column in table.prose else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        line = f"  {'  '.join(cells)}{'  recommended' if number == table.chosen else ''}".rstrip()
        if len(row) - 1 in table.prose:
            yield from _wrapped(line[len(indent) :], line[: len(indent)])
        else:
            yield line
