"""Takes off what Docker, Kubernetes or syslog put before a line."""

import re

from .formats import PREFIXES
from .line import Line, Parse

match_prefix = re.compile("|".join(PREFIXES.values())).match


def parse_prefixed(parse_rest: Parse, text: str) -> Line:
    prefix = match_prefix(text)
    if prefix is None:
        raise ValueError("no prefix")
    return parse_rest(text[prefix.end() :])
