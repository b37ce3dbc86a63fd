"""Makes a Line of named values, whether they are JSON's, W3C's or a template's."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import unquote

from .formats import NAMES
from .line import Line, Parse, split_request, to_ms
from .shapes import answered_at_edge, host_and_agent, is_address

_UNMARKED = str.maketrans("", "", "_-:@")
_NEEDED = {"time": {"time"}, "status": {"status"}, "URL": {"request", "target", "path"}}
# In "Googlebot/2.1;++http://", the second plus is the crawler's own.
_plus_to_space = partial(re.compile(r"(?<![+(])\+").sub, " ")
_columns = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)').findall


def plain(name: str) -> str:
    return name.lower().translate(_UNMARKED)


FIELD_OF = {plain(name): field for field, names in NAMES.items() for name in names.split()}
_RANKS = {name: rank for rank, name in enumerate(FIELD_OF)}


class Incomplete(ValueError):
    """Its text is what a format lacks, such as "time and no status"."""


def fields_among(names: Iterable[str]) -> set[str]:
    """Takes plain names. Raises Incomplete unless they can hold a request."""
    has = {FIELD_OF.get(name, "") for name in names}
    if missing := [what for what, fields in _NEEDED.items() if not fields & has]:
        raise Incomplete(" and no ".join(missing))
    return has


def line_of(named: dict[str, str]) -> Line:
    """Takes values by their plain names. Raises ValueError unless they hold a request."""
    names = sorted(named.keys() & FIELD_OF.keys(), key=_RANKS.__getitem__)
    it = dict.fromkeys(NAMES, "")
    logs_origin = "origin" in fields_among(names)
    is_cloudfront = any(name.startswith(("xedge", "xhostheader")) for name in named)
    decoders = _CLOUDFRONT_DECODERS if is_cloudfront else _DECODERS
    for name in reversed(names):
        if (value := decoders.get(name, str)(named[name])) not in ("", "-"):
            it[FIELD_OF[name]] = value
    verb, requested = split_request(it["request"] or "GET")
    target = it["target"] or requested or it["path"]
    if it["query"] and "?" not in target:
        target += "?" + it["query"].removeprefix("?")
    status = int(it["status"].removesuffix(".0"))
    # A server that could not read the request logs a 400 without one.
    if not 0 <= status < 1000 or not (target or status == 400):
        raise ValueError("no request")
    host, agent = host_and_agent(it["captured"]) if it["captured"] else (it["host"], it["agent"])
    scheme, time = it["scheme"] or ("https" if it["tls"] else ""), it["time"]
    return Line(
        to_ms(f"{named.get('date')}T{time}" if time[2:3] == ":" else time),
        (it["method"] or verb).strip().upper(),
        target,
        status,
        agent,
        f"{scheme}://{host}" if scheme else host,
        anonymous=not it["credentials"],
        from_edge=(logs_origin and (it["origin"] in ("", "0") or it["origin"][0] == "<"))
        or (it["revalidated"] != "True" and answered_at_edge(it["cache"])),
        from_shield=it["outer"].lower() in ("false", "0"),
        request_id=it["id"],
    )


def compile_fields(fields: str) -> Parse:
    """For the `#Fields` line of IIS or CloudFront. Raises Incomplete if it holds no request."""
    names = plain(fields).split()
    fields_among(names)

    def parse(text: str) -> Line:
        if "\t" in text:
            values = text.strip(" ").split("\t")
        else:
            values = list(map("".join, _columns(text))) if '"' in text else text.split()
        return line_of(dict(zip(names, values, strict=True)))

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
