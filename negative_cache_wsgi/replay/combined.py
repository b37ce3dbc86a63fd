"""Apache's and nginx's combined format."""

import re

from .line import Line, respell_escapes, split_request
from .times import to_ms

# Anything may follow the User-Agent. A line that ends at the size is in the common format.
_COMBINED = re.compile(
    r'([^"]*) \[([^]]{10,40})\] "([^"]*)" ([0-9]{3}) [0-9-]+(?: "[^"]*" "([^"]*)"|\s*$)'
).match


def parse_combined(text: str) -> Line:
    """Raises ValueError for a line in another format."""
    match = _COMBINED(respell_escapes(text) if "\\" in text else text)
    if match is None:
        raise ValueError("not in the combined format")
    start, time, request, status, agent = match.groups("")
    host = _host_in(start) if start.count(" ") > 2 else ""
    method, target = split_request(request)
    return Line(to_ms(time), method, target, int(status), agent, host, start[-2:] == " -")


def _host_in(start: str) -> str:
    """Of "host client identity user", where the client may be a list of addresses."""
    fields = start.replace(", ", ",").split()
    return fields[0] if len(fields) == 4 else ""
