"""Apache's and nginx's combined format, with the fields that sites add to it."""

import re
from functools import lru_cache
from itertools import pairwise

from .edge import hit_among
from .hosts import NAME, host_among, host_before_time
from .line import Line, respell_escapes, split_request
from .times import to_ms
from .wrappers import match_prefix

_ADDRESS = r"(?:[0-9.]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f.:]*)"
_CLIENT = rf"{_ADDRESS}(?:,? {_ADDRESS})*?"
_TIME = r"\[([^]]{10,40})\]"
_REQUEST = r' "([^"]*)" ([0-9]{3}) [0-9-]+'
# Added fields that are only times and addresses say nothing, and are not captured.
_NUMBERS = r'[-0-9.,: "]*'
_AGENT = rf' "[^"]*" "([^"]*)"(?:{_NUMBERS}(?:[a-z_]+={_NUMBERS})*$|(.*))'
# Nearly every line is of this shape, in which nothing before the User-Agent needs a second look.
_USUAL = re.compile(
    rf'(?:{_CLIENT}|({NAME}) {_CLIENT}) - - {_TIME}{_REQUEST}(?! "{NAME}"){_AGENT}'
).match
# A line without a User-Agent is in the common format. Envoy's has four fields after the size.
_ANY = re.compile(
    rf"(?!\{{)(.*?){_TIME}((?: \S+){{0,3}}?){_REQUEST}"
    rf'((?: [^\s"]+| "{NAME}"(?= "(?:-?"|http))){{0,2}})(?:{_AGENT}|\s*$)'
).match
_without_addresses = re.compile(r"(?<![\w.:-])\d+\.\d+\.\d+\.\d+(?![\w.-])").sub
_REMEMBERED_LENGTH = 300


def parse_combined(text: str) -> Line:
    """Raises ValueError for a line in another format."""
    if "\\" in text:
        text = respell_escapes(text)
    if match := _USUAL(text):
        host, time, request, status, agent, added = match.groups("")
        anonymous = True
    elif not match_prefix(text) and (match := _ANY(text)):
        start, time, early, request, status, late, agent, added = match.groups("")
        read = _remembered_start if len(start) < _REMEMBERED_LENGTH else _read_start
        host, anonymous = read(_without_addresses("::", start))
        added = early + late + added
    else:
        raise ValueError("not in the combined format")
    method, target = split_request(request)
    line = Line(to_ms(time), method, target, int(status), agent, host, anonymous)
    if added:
        line.host = host or host_among(added)
        line.from_edge = hit_among(added)
    return line


def _read_start(start: str) -> tuple[str, bool]:
    """The host, and whether there is no user, in "client identity user" and what is around it."""
    words = start.replace(",", " ").replace('"', " ").split()
    # What follows "client - -" was added after the user.
    if len(words) < 3 or words[-1] == "-" or ("-", "-") in pairwise(words[1:]):
        return host_before_time(words), True
    return host_before_time(words[:-1]), False


_remembered_start = lru_cache(maxsize=1024)(_read_start)
