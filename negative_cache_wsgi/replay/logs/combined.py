"""Apache's and nginx's combined format, with the fields that sites add to it."""

import re
from itertools import pairwise

from .formats import match_prefix
from .line import Line, respell_escapes, split_request, to_ms
from .shapes import NAME, has_hit, host_among, host_before_time

# A line without a User-Agent is in the common format. Envoy's has four fields after the size, and
# HAProxy's has two blanks and then fields of its own.
_match = re.compile(
    r'(?!\{)(.*?)\[([^]]{10,40})\]((?: \S+){0,3}?) "([^"]*)" ([0-9]{3}) [0-9-]+'
    rf'(?! "" "" \d+ \d+ ")((?: [^\s"]+| "{NAME}"(?= "(?:-?"|http))){{0,2}})'
    r'(?: "[^"]*" "([^"]*)"(.*)|\s*$)'
).match


def parse_combined(text: str) -> Line:
    """Raises ValueError for a line in another format."""
    match = _match(respell_escapes(text))
    if match is None or match_prefix(text):
        raise ValueError("not in the combined format")
    start, time, early, request, status, late, agent, added = match.groups("")
    host, anonymous = _read_start(start)
    method, target = split_request(request)
    line = Line(to_ms(time), method, target, int(status), agent, host, anonymous)
    if added := early + late + added:
        line.host = host or host_among(added)
        line.from_edge = bool(has_hit(added))
    return line


def _read_start(start: str) -> tuple[str, bool]:
    """The host, and whether there is no user, in "client identity user" and what is around it."""
    words = start.replace(",", " ").replace('"', " ").split()
    # What follows "client - -" was added after the user.
    if len(words) < 3 or words[-1] == "-" or ("-", "-") in pairwise(words[1:]):
        return host_before_time(words), True
    return host_before_time(words[:-1]), False
