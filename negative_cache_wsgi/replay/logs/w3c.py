"""The W3C extended format of IIS and CloudFront, in which a `#Fields` line names the columns."""

import re

from .layout import Layout
from .line import Line, Parse

# Files that were joined may each start with a byte order mark.
match_directive = re.compile(r"[\s\ufeff]*#([A-Za-z-]+):(.*)").match
_columns = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)').findall


def compile_fields(fields: str) -> Parse:
    """Raises Incomplete unless the columns can hold a request."""
    names = fields.split()
    line = Layout(names).line

    def parse(text: str) -> Line:
        if "\t" in text:
            values = text.strip(" ").split("\t")
        else:
            values = list(map("".join, _columns(text))) if '"' in text else text.split()
        if len(values) != len(names):
            raise ValueError("not the columns of #Fields")
        return line(values)

    return parse
