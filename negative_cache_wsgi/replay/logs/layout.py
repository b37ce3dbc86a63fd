"""Makes a Line of named values, whether they are JSON's, W3C's or a template's."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from urllib.parse import unquote

from .formats import NAMES
from .line import Line, Parse, split_request, to_ms
from .shapes import answered_at_edge, host_and_agent, is_address

_ABSENT = ("", "-")
_UNMARKED = str.maketrans("", "", "_-:@")
_NEEDED = {"time": {"time"}, "status": {"status"}, "URL": {"request", "target", "path"}}
# In "Googlebot/2.1;++http://", the second plus is the crawler's own.
_plus_to_space = partial(re.compile(r"(?<![+(])\+").sub, " ")
_columns = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)').findall


def plain(name: str) -> str:
    return name.lower().translate(_UNMARKED)


_PLAIN_NAMES = {field: list(map(plain, names.split())) for field, names in NAMES.items()}
KNOWN_NAMES = {name for names in _PLAIN_NAMES.values() for name in names}


class Incomplete(ValueError):
    """Its text is what a format lacks, such as "time and no status"."""


class Layout:
    """Works out once which column holds which field, so that a line costs little."""

    def __init__(self, names: Sequence[str]) -> None:
        plain_names = list(map(plain, names))
        columns = {
            field: [at for name in known for at, each in enumerate(plain_names) if each == name]
            for field, known in _PLAIN_NAMES.items()
        }
        has = {field for field in columns if columns[field]}
        if missing := [what for what, fields in _NEEDED.items() if not fields & has]:
            raise Incomplete(" and no ".join(missing))
        self._pick = itemgetter(*(places[0] if places else -1 for places in columns.values()))
        self._fallbacks = [(places[0], at) for places in columns.values() for at in places[1:]]
        is_cloudfront = any(name.startswith(("xedge", "xhostheader")) for name in plain_names)
        decoders = _CLOUDFRONT_DECODERS if is_cloudfront else _DECODERS
        self._decoders = [(at, decoders[n]) for at, n in enumerate(plain_names) if n in decoders]
        self._logs_origin = "origin" in has

    def line(self, values: list[str]) -> Line:
        """Changes `values`. Raises ValueError unless they hold a time, a status and a request."""
        values.append("")  # for the fields that have no column
        for at, decode in self._decoders:
            values[at] = decode(values[at])
        for best, other in self._fallbacks:
            if values[best] in _ABSENT:
                values[best] = values[other]
        (
            time, day, code, request, method, target, path, query, agent, host, captured, scheme,
            tls, credentials, cache, revalidated, origin, outer, request_id,
        ) = self._pick(values)  # fmt: skip
        verb, requested = ("GET", "") if request in _ABSENT else split_request(request)
        method = (verb if method in _ABSENT else method).strip().upper()
        if target in _ABSENT:
            target = requested or ("" if path == "-" else path)
        if query and query != "-" and "?" not in target:
            target += "?" + query.removeprefix("?")
        status = int(code.removesuffix(".0"))
        # A server that could not read the request logs a 400 without one.
        if not 0 <= status < 1000 or not (target or status == 400):
            raise ValueError("no request")
        if captured:
            host, agent = host_and_agent(captured)
        if host == "-":
            host = ""
        if scheme and scheme != "-":
            host = f"{scheme}://{host}"
        elif tls:
            host = f"https://{host}"
        return Line(
            to_ms(f"{day}T{time}" if day and time[2:3] == ":" else time),
            method,
            target,
            status,
            agent,
            host,
            credentials in _ABSENT,
            (self._logs_origin and (origin in ("", "-", "0") or origin[0] == "<"))
            or (cache != "" and revalidated != "True" and answered_at_edge(cache)),
            outer.lower() in ("false", "0"),
            "" if request_id in _ABSENT else request_id,
        )


def compile_fields(fields: str) -> Parse:
    """For the `#Fields` line of IIS or CloudFront. Raises Incomplete if it holds no request."""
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


def _w3c_agent(agent: str) -> str:
    """A column has no spaces: CloudFront writes %20 or %2520, and IIS a plus."""
    if "%2" in agent:
        return unquote(_escaped_once(agent))
    return agent if " " in agent else _plus_to_space(agent)


def _escaped_once(text: str) -> str:
    return text.replace("%25", "%")


def _unless_address(host: str) -> str:
    return "" if is_address(host) else host


_DECODERS: dict[str, Callable[[str], str]] = {
    plain("cs(User-Agent)"): _w3c_agent,
    plain("cs-user-agent"): _w3c_agent,
    "host": _unless_address,  # Apache and Fluentd call the client so.
}
# CloudFront escapes a URL's escapes again.
_CLOUDFRONT_DECODERS = _DECODERS | dict.fromkeys(("csuristem", "csuriquery"), _escaped_once)
