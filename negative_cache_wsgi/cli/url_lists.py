"""The URLs that `purge` is given: as arguments, or as a list on standard input."""

import json
import re
import sys
from collections.abc import Iterable, Iterator

from ..request.urls import split_url
from ..support.redaction import redact

# A comment, or the heading of a single column.
_NO_URL = re.compile(r"#.*|[^/,;\t]*")
# Another column or another URL. Taken as part of this one, it would make the purge miss.
_MORE_THAN_A_URL = re.compile(r'(?i)[\t"]|\s(?:#|https?://)|[,;](?:\Z|https?://)|^[^/]*[,;]')


def urls_to_purge(arguments: Iterable[str]) -> list[str]:
    """Each URL once. Raises ValueError if any is bad, so that a list is purged whole or not."""
    urls: list[str] = []
    for argument in arguments:
        urls += _standard_input() if argument == "-" else [_checked(argument)]
    return list(dict.fromkeys(urls))


def _checked(url: str) -> str:
    if "*" in url:
        raise ValueError(
            f"{redact(url)!r} has a '*', but purge takes no wildcards. For a whole section, run "
            "`invalidate --prefix /products/`. For a '*' that is part of the URL, write %2A."
        )
    split_url(url)
    return url


def _standard_input() -> list[str]:
    data = sys.stdin.buffer.read()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ValueError("Standard input is not UTF-8. Save the list as UTF-8.") from None
    urls = list(_listed(text))
    if not urls and text.strip():
        raise ValueError("Standard input has no URL. Give one full URL on each line.")
    return urls


def _listed(text: str) -> Iterator[str]:
    # Files that were joined together keep their byte order marks.
    for number, line in enumerate(text.replace("\ufeff", "").splitlines(), start=1):
        url = line.strip()
        if url[:1] == url[-1:] and url[:1] in "\"'":
            url = url[1:-1]
        if _NO_URL.fullmatch(url):
            continue
        try:
            if _MORE_THAN_A_URL.search(url):
                raise ValueError("Give one URL on each line, and no other column.")
            yield _checked(url)
        except ValueError as error:
            raise ValueError(f"Line {number}: {error}") from None
